"""The format of a pack, and the validation of its manifest.

A *pack* is one language's dictionary and entity linker, as `mboe pack` writes them for others to download:

    manifest.json                       a `Pack`, as JSON
    language-00000.bin, …               the *archive*: one stream of compressed arrays, cut into files (`archive.py`)
    paragraphs.parquet                  a sample of the wiki's prose
    tables/<table>/lang=<code>/*.parquet
    README.md                           the *card*, which describes the pack to people

A pack is untrusted input. So the types here, which msgspec enforces, restrict names that become paths to patterns, and
sizes to limits. The names of the structs' fields are the manifest's keys.
"""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, PARAGRAPHS
from mboe_core.languages import wiki_code
from mboe_core.saving.artifacts import Kind
from mboe_core.saving.migrations.dictionaries import upgraded_pack

PACK = Kind("pack", 2)  # the name and the format version that a pack's manifest carries
CARD = "README.md"
# Every pack has these tables. They are small, and other languages' builds take Wikidata items from them.
ITEM_TABLES = ("interlanguage", "langlinks")
# English's manifest has under 1 MB.
MAX_MANIFEST_BYTES = 16 << 20
BLOCK_BYTES = 32 << 20  # an array is compressed in blocks of this size

# The *parts*, each of which is a manifest and some arrays:
#   store            the compiled dictionary of mentions and their candidates
#   index            the look-up of entities by title, id or search
#   english titles   the English title of each entity
#   contexts         the terms around the links to each entity, which make entity vectors. An older pack has none
#   types            the entity types, such as person and place
#   wifi             the wikifier, which is the entity linker
#   wifi store       the store that the wikifier was trained with. It is there only if it differs from `store`
PartName = Literal["store", "index", "english titles", "contexts", "types", "wifi", "wifi store"]
_REQUIRED_PARTS = {"store", "index", "english titles", "types", "wifi"}

Size = Annotated[int, Meta(ge=0, le=1 << 42)]
ArrayName = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_]{0,63}\Z")]
_STEM = "[a-z0-9][a-z0-9-]{0,63}"
_TABLE_FILE = rf"tables/[a-z_]{{1,32}}/lang=[a-z-]{{1,32}}/{_STEM}\.parquet"
FileName = Annotated[str, Meta(pattern=rf"\A({_STEM}\.bin|paragraphs\.parquet|{_TABLE_FILE})\Z")]


class PackedArray(Struct):
    """An array's type and shape, and its place in the archive."""

    # numpy's code for a Boolean, an integer or a float, little-endian. An object type is not allowed.
    dtype: Annotated[str, Meta(pattern=r"\A(\|[biu]1|<[iu][248]|<f[248])\Z")]
    shape: Annotated[list[Size], Meta(min_length=1, max_length=2)]
    offset: Size  # of the first block, in bytes from the start of the archive's first file
    blocks: list[Annotated[int, Meta(ge=1, le=2 * BLOCK_BYTES)]]  # the compressed size of each


class PackedArtifact(Struct):
    """One part of a pack."""

    manifest: dict[str, Any]
    arrays: dict[ArrayName, PackedArray]


class File(Struct):
    """What a downloaded file is checked against."""

    size: Size
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Pack(Struct):
    """The contents of a pack's manifest."""

    lang: str
    build: dict[str, Any]  # the manifest of the language's build: its dump, its settings and its totals
    parts: dict[PartName, PackedArtifact]
    files: dict[FileName, File]  # all but the manifest and the card
    archive: list[FileName]  # the files that hold the parts' arrays, in order
    unpacked_bytes: Size  # the total size of the parts' arrays

    @property
    def has_tables(self) -> bool:
        """Whether the pack has all the build's tables, and not only the ITEM_TABLES."""
        # `pages` is not one of the ITEM_TABLES, so it is there only if all the tables are.
        return any(name.startswith("tables/pages/") for name in self.files)

    def files_to_fetch(self, with_tables: bool) -> Iterator[tuple[str, File]]:
        """Yield the name and the `File` of each file that a pull needs.

        Without `with_tables`, the only tables among them are the ITEM_TABLES.
        """
        for name, file in self.files.items():
            table = table_of(name)
            if with_tables or table is None or table in ITEM_TABLES:
                yield name, file


def table_of(file_name: str) -> str | None:
    """Return the table that a pack's file belongs to, or None if the file is not under `tables/`."""
    return file_name.split("/")[1] if file_name.startswith("tables/") else None


class UnsoundPackError(MboeError):
    """A pack fails one of the checks that it must pass before it is used. `source` names the pack."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source} is not a sound pack: {self.cause}. Nothing has changed. Ask its maker to pack it again."


def read_pack(text: bytes, source: str) -> Pack:
    """Parse and validate a pack's manifest, upgrading an older format. `source` names the pack in errors."""
    if len(text) > MAX_MANIFEST_BYTES:
        raise UnsoundPackError(source, f"its {MANIFEST} is over {MAX_MANIFEST_BYTES >> 20} MiB")
    try:
        # `parse` reads the JSON, and refuses a manifest that is damaged, edited, too new or not a pack's.
        manifest = PACK.parse(text, source)
        pack = msgspec.convert(upgraded_pack(manifest), Pack)
    except (msgspec.ValidationError, RecursionError) as error:
        raise UnsoundPackError(source, f"its {MANIFEST} is wrong ({str(error)[:300]})") from error
    missing_parts = _REQUIRED_PARTS - pack.parts.keys()
    missing_files = {*pack.archive, PARAGRAPHS} - pack.files.keys()
    missing = missing_parts | missing_files
    if missing:
        raise UnsoundPackError(source, f"it lacks its {min(missing)}")
    if sorted(pack.archive) != sorted(name for name in pack.files if name.endswith(".bin")):
        raise UnsoundPackError(source, "it does not list each file of its archive once")
    # `wiki_code` maps an alias or a tag to the wiki's own code, as "pt-BR" to "pt".
    is_standard_code = wiki_code(pack.lang) == pack.lang
    has_foreign_table = any("/lang=" in name and f"={pack.lang}/" not in name for name in pack.files)
    if not is_standard_code or has_foreign_table:
        raise UnsoundPackError(source, "it names more than one language")
    return pack
