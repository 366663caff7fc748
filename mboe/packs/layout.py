"""What a pack's manifest says. Names that become paths are held to patterns, and sizes to limits."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, PARAGRAPHS
from mboe_core.languages import wiki_code
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.migrations.dictionaries import upgraded_pack

PACK = Kind("pack", 2)
CARD = "README.md"
# These are small, and are what gives items to other languages. So every pack has them.
ITEM_TABLES = ("interlanguage", "langlinks")
# English's manifest has under 1 MB.
MAX_MANIFEST_BYTES = 16 << 20
BLOCK_BYTES = 32 << 20

PartName = Literal["store", "index", "english titles", "types", "wifi", "wifi store"]
Size = Annotated[int, Meta(ge=0, le=1 << 42)]
ArrayName = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_]{0,63}\Z")]
_STEM = "[a-z0-9][a-z0-9-]{0,63}"
_TABLE_FILE = rf"tables/[a-z_]{{1,32}}/lang=[a-z-]{{1,32}}/{_STEM}\.parquet"
FileName = Annotated[str, Meta(pattern=rf"\A({_STEM}\.bin|paragraphs\.parquet|{_TABLE_FILE})\Z")]


class PackedArray(Struct):
    dtype: Annotated[str, Meta(pattern=r"\A(\|[biu]1|<[iu][248]|<f[248])\Z")]
    shape: Annotated[list[Size], Meta(min_length=1, max_length=2)]
    offset: Size  # in the archive, whose files count as one
    blocks: list[Annotated[int, Meta(ge=1, le=2 * BLOCK_BYTES)]]  # the packed size of each


class PackedArtifact(Struct):
    """An artifact, or a store."""

    manifest: dict[str, Any]
    arrays: dict[ArrayName, PackedArray]


class File(Struct):
    size: Size
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Pack(Struct):
    lang: str
    build: dict[str, Any]
    parts: dict[PartName, PackedArtifact]
    files: dict[FileName, File]
    archive: list[FileName]  # the files that hold the parts' arrays, in order
    unpacked_bytes: Size  # of the parts

    @property
    def has_tables(self) -> bool:
        return any(name.startswith("tables/pages/") for name in self.files)

    def wanted(self, with_tables: bool) -> Iterator[tuple[str, File]]:
        for name, file in self.files.items():
            if with_tables or not name.startswith("tables/") or name.split("/")[1] in ITEM_TABLES:
                yield name, file


class UnsoundPackError(MboeError):
    """A pack fails one of the checks that it must pass before it is used."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source} is not a sound pack: {self.cause}. Nothing has changed. Ask its maker to pack it again."


def read_pack(text: bytes, source: str) -> Pack:
    """Parse and check the text of a pack's manifest. `source` names the pack in errors."""
    if len(text) > MAX_MANIFEST_BYTES:
        raise UnsoundPackError(source, f"its {MANIFEST} is over {MAX_MANIFEST_BYTES >> 20} MiB")
    try:
        pack = msgspec.convert(upgraded_pack(PACK.parse(text, source)), Pack)
    except (msgspec.ValidationError, RecursionError) as error:
        raise UnsoundPackError(source, f"its {MANIFEST} is wrong ({str(error)[:300]})") from error
    needed = {"store", "index", "english titles", "types", "wifi"} - pack.parts.keys()
    if needed := needed | {*pack.archive, PARAGRAPHS} - pack.files.keys():
        raise UnsoundPackError(source, f"it lacks its {min(needed)}")
    if sorted(pack.archive) != sorted(name for name in pack.files if name.endswith(".bin")):
        raise UnsoundPackError(source, "it does not list each file of its archive once")
    if wiki_code(pack.lang) != pack.lang or any(
        "/lang=" in name and f"={pack.lang}/" not in name for name in pack.files
    ):
        raise UnsoundPackError(source, "it names more than one language")
    return pack
