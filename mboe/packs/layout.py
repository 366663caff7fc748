"""What a pack's manifest says. Names that become paths are held to patterns, and sizes to limits."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, PARAGRAPHS
from mboe_core.languages import wiki_code
from mboe_core.saving.artifacts import Kind

PACK = Kind("pack", 1)
ARCHIVE, CARD = "language.bin", "README.md"
# These are small, and are what gives items to other languages. So every pack has them.
ITEM_TABLES = ("interlanguage", "langlinks")
# English's manifest has under 1 MB.
MAX_MANIFEST_BYTES, BLOCK_BYTES = 16 << 20, 32 << 20

PartName = Literal["store", "index", "english titles", "types", "wifi", "wifi store"]
Size = Annotated[int, Meta(ge=0, le=1 << 42)]
ArrayName = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_]{0,63}\Z")]
FileName = Annotated[
    str,
    Meta(
        pattern=r"\A(language\.bin|paragraphs\.parquet|tables/[a-z_]{1,32}/lang=[a-z-]{1,32}/part-[0-9-]{1,32}\.parquet)\Z"
    ),
]


class PackedArray(Struct):
    dtype: Annotated[str, Meta(pattern=r"\A(\|[biu]1|<[iu][248]|<f[248])\Z")]
    shape: Annotated[list[Size], Meta(min_length=1, max_length=2)]
    offset: Size  # in the archive
    blocks: list[Annotated[int, Meta(ge=1, le=2 * BLOCK_BYTES)]]  # the packed size of each


class Part(Struct):
    """An artifact, or a store."""

    manifest: dict[str, Any]
    arrays: dict[ArrayName, PackedArray]


class File(Struct):
    size: Size
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Pack(Struct):
    lang: str
    build: dict[str, Any]
    parts: dict[PartName, Part]
    files: dict[FileName, File]
    unpacked_bytes: Size  # of the parts

    @property
    def has_tables(self) -> bool:
        return any(name.startswith("tables/pages/") for name in self.files)

    def wanted(self, with_tables: bool) -> Iterator[tuple[str, File]]:
        for name, file in self.files.items():
            if with_tables or not name.startswith("tables/") or name.split("/")[1] in ITEM_TABLES:
                yield name, file


def damaged(source: str, cause: object) -> MboeError:
    return MboeError(f"{source} is not a sound pack: {cause}. Nothing has changed. Ask its maker to pack it again.")


def read_pack(text: bytes, source: str) -> Pack:
    if len(text) > MAX_MANIFEST_BYTES:
        raise damaged(source, f"its {MANIFEST} is over {MAX_MANIFEST_BYTES >> 20} MiB")
    try:
        pack = msgspec.convert(PACK.parse(text, source), Pack)
    except (msgspec.ValidationError, RecursionError) as error:
        raise damaged(source, f"its {MANIFEST} is wrong ({str(error)[:300]})") from error
    needed = {"store", "index", "english titles", "types", "wifi"} - pack.parts.keys()
    if needed := needed | {ARCHIVE, PARAGRAPHS} - pack.files.keys():
        raise damaged(source, f"it lacks its {min(needed)}")
    if wiki_code(pack.lang) != pack.lang or any(
        "/lang=" in name and f"={pack.lang}/" not in name for name in pack.files
    ):
        raise damaged(source, "it names more than one language")
    return pack
