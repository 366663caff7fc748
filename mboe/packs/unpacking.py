"""Turning a pack's files into the folders that mboe works from, and validating all that they hold.

A *pack* is one language as someone else has built and trained it (see `layout.py`). Its files have already matched
their checksums, but its maker is not trusted, so `checking.py` examines the contents. A pack has Parquet files, and
*parts* whose arrays are compressed in an *archive*. They become:

- A *build*: a folder with the *store* (the compiled dictionary, as one LMDB file), the *index* of entities, their
  English titles and link contexts, and the tables.
- Two *fits*, which are trained models: `types` (the entity types) and `wifi` (the wikifier, or entity linker).

Each part but a store is saved as an *artifact*: a folder with a manifest and a file for each array. A `Draft` is an
artifact that is still being written, and a `Kind` parses and opens the artifacts of one type.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe.packs import checking
from mboe.packs.archive import ArchiveReader, unpacked_size
from mboe.packs.layout import Pack, PartName, table_of
from mboe_annotate.entity_types.learning import TABLE
from mboe_annotate.fits.saved import kind_of
from mboe_core.arrays import Array
from mboe_core.runtime.progress import progress
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.drafts import Draft, manifest_text
from mboe_core.saving.files import share
from mboe_core.saving.store_checks import check_store
from mboe_core.tables.catalog import STORE_FILE
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER
from mboe_dictionaries.entities.translations import ENGLISH_TITLES, ENGLISH_TITLES_FOLDER
from mboe_dictionaries.store import STORE, write_store
from mboe_train.embeddings import link_contexts


@dataclass(frozen=True)
class _Unpacker:
    """Decompresses a pack's parts. `advance` is called with the size of each block, for a progress bar."""

    pack: Pack
    archive: ArchiveReader
    advance: Callable[[float], None]

    def _extract(self, name: PartName, kind: Kind, path: Path) -> Draft:
        """Decompress a part's arrays into the folder `path`, and return them as an unfinished artifact."""
        part = self.pack.parts[name]
        # Parsing the manifest, as if from a file, refuses one of the wrong kind or of too new a format.
        manifest = kind.parse(manifest_text(part.manifest).encode(), f"its {name}")
        # The pack's own lists of arrays and shapes are not trusted. `start` fills them in again.
        draft = Draft(path, manifest | {"arrays": {}, "shapes": {}})
        for array_name, array in part.arrays.items():
            draft.start(array_name, array.dtype, tuple(array.shape))
            for block in self.archive.read_blocks(array):
                draft.append(array_name, block)
                self.advance(block.nbytes)
        return draft

    def artifact(self, name: PartName, kind: Kind, path: Path, fields: Mapping[str, Any] | None = None) -> Artifact:
        """Save a part at `path`, with any extra `fields` in its manifest, and open it. The caller checks its arrays."""
        self._extract(name, kind, path).finish(fields)
        return kind.open(path, fix="Pull it again.")  # `fix` is the advice in an error about damage.

    def store(self, name: PartName, path: Path, scratch: Path) -> Mapping[str, Array]:
        """Decompress a store's arrays into `scratch`, check them, and write them to `path`. Return the arrays.

        The LMDB file is written on this machine, so that LMDB never opens a file from the pack's maker.
        """
        draft = self._extract(name, STORE, scratch / name)
        manifest = self.pack.parts[name].manifest
        checking.check_fields(name, manifest, checking.StoreManifest)
        if manifest["format"] != STORE.version or manifest["lang"] != self.pack.lang:
            raise ValueError(f"its {name} is of another language or format")
        arrays = {array_name: draft[array_name] for array_name in draft.manifest["arrays"]}
        check_store(arrays)  # raises a ValueError that names the first unsound array
        write_store(path, manifest, arrays)
        return arrays


def _folder_for(file_name: str, build: Path, scratch: Path) -> Path:
    """Return the folder that one of a pack's Parquet files goes to."""
    table = table_of(file_name)
    if table is None:  # the pack's sample of the wiki's paragraphs
        return build
    # The table of entity types is kept in the subfolder TABLE of the fit `types`, and not in the build.
    if table == "types":
        return scratch / "types" / TABLE
    return build / "tables" / table


def unpack(
    pack: Pack,
    files: Mapping[str, Path],
    build: Path,
    scratch: Path,
    pulled: dict[str, Any],
    copy: Callable[[Path, Path], object],
) -> None:
    """Fill the folder `build` with all but its manifest, and make the fits in `scratch/types` and `scratch/wifi`.

    `files` has the local path of each fetched file, by its name in the pack. `pulled` identifies the pack, and goes
    into the fits' manifests. `copy(source, target)` puts a Parquet file in its place. A fault in the pack raises
    ValueError.
    """
    array_bytes = sum(unpacked_size(array) for part in pack.parts.values() for array in part.arrays.values())
    if array_bytes > pack.unpacked_bytes:
        raise ValueError("it unpacks to more than it states")
    checking.check_fields("build", pack.build, checking.BuildManifest)
    if pack.build["lang"] != pack.lang:
        raise ValueError("its build is of another language")

    parquet_names = sorted(files.keys() - set(pack.archive))  # `pack.archive` names the archive's files
    with progress(f"{pack.lang}: checking tables", len(parquet_names), "files") as advance:
        for name in parquet_names:
            path = _folder_for(name, build, scratch) / Path(name).name
            path.parent.mkdir(parents=True, exist_ok=True)
            copy(files[name], path)
            checking.check_table(path, name)
            advance(1)

    with progress(f"{pack.lang}: unpacking", pack.unpacked_bytes, "B") as advance:
        unpacker = _Unpacker(pack, ArchiveReader([files[name] for name in pack.archive]), advance)
        store = unpacker.store("store", build / STORE_FILE, scratch)
        index = unpacker.artifact("index", INDEX, build / INDEX_FOLDER)
        # Each `..._checks` gives a part's checks, and `require` raises ValueError at the first that fails.
        checking.require("index", checking.index_checks(index, store))
        titles = unpacker.artifact("english titles", ENGLISH_TITLES, build / ENGLISH_TITLES_FOLDER)
        checking.require("English titles", checking.title_checks(titles))
        if "contexts" in pack.parts:
            contexts = unpacker.artifact("contexts", link_contexts.LINK_CONTEXTS, build / link_contexts.FOLDER)
            checking.require("link contexts", checking.context_checks(contexts, len(index["page_id"])))
        types = unpacker.artifact("types", kind_of("types"), scratch / "types", {"pulled": pulled})
        checking.require("types", checking.types_checks(types))

        # The wikifier keeps the store that it was trained with. That is the build's, unless the pack has another.
        wikifier_folder = scratch / "wifi"
        wikifier_folder.mkdir()
        if "wifi store" in pack.parts:
            wikifier_store = unpacker.store("wifi store", wikifier_folder / STORE_FILE, scratch)
        else:
            share(build / STORE_FILE, wikifier_folder / STORE_FILE)  # a hard link, or else a copy
            wikifier_store = store
        wikifier = unpacker.artifact("wifi", kind_of("wifi"), wikifier_folder, {"pulled": pulled})
        checking.require("wikifier", checking.wikifier_checks(wikifier, wikifier_store))
