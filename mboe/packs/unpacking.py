"""Turning a pack's files, whose checksums hold, into a build and its fits, and checking all that they hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe.packs import checking
from mboe.packs.archive import ArchiveReader, size_of
from mboe.packs.layout import Pack, PartName
from mboe_annotate.entity_types.learning import TABLE
from mboe_annotate.fits.saved import kind_of
from mboe_core.arrays import Array
from mboe_core.folder import PARAGRAPHS
from mboe_core.runtime.progress import progress
from mboe_core.saving.artifacts import Artifact, Kind
from mboe_core.saving.drafts import Draft, manifest_text
from mboe_core.saving.files import share
from mboe_core.saving.store_checks import check_store
from mboe_core.tables.catalog import STORE_FILE
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER
from mboe_dictionaries.entities.translations import ENGLISH_TITLES, ENGLISH_TITLES_FOLDER
from mboe_dictionaries.store import STORE, write_store


@dataclass(frozen=True)
class _Unpacker:
    pack: Pack
    archive: ArchiveReader
    advance: Callable[[float], None]

    def _draft(self, name: PartName, kind: Kind, path: Path) -> Draft:
        part = self.pack.parts[name]
        manifest = kind.parse(manifest_text(part.manifest).encode(), f"its {name}")
        draft = Draft(path, manifest | {"arrays": {}, "shapes": {}})
        for key, array in part.arrays.items():
            draft.start(key, array.dtype, tuple(array.shape))
            for block in self.archive.read_blocks(array):
                draft.append(key, block)
                self.advance(block.nbytes)
        return draft

    def artifact(self, name: PartName, kind: Kind, path: Path, fields: Mapping[str, Any] | None = None) -> Artifact:
        self._draft(name, kind, path).finish(fields)
        return kind.open(path, "Pull it again.")

    def store(self, name: PartName, path: Path, scratch: Path) -> Mapping[str, Array]:
        """The arrays are checked, and the LMDB file is then written here."""
        draft = self._draft(name, STORE, scratch / name)
        manifest = self.pack.parts[name].manifest
        checking.check_fields(name, manifest, checking.Store)
        if manifest["format"] != STORE.version or manifest["lang"] != self.pack.lang:
            raise ValueError(f"its {name} is of another language or format")
        arrays = {key: draft[key] for key in draft.manifest["arrays"]}
        check_store(arrays)
        write_store(path, manifest, arrays)
        return arrays


def unpack(
    pack: Pack,
    files: Mapping[str, Path],
    build: Path,
    scratch: Path,
    pulled: dict[str, Any],
    copy: Callable[[Path, Path], object],
) -> None:
    """Fill `build`, but for its manifest, and make the fits `types` and `wifi` in `scratch`.

    `copy` puts a Parquet file in its place. A fault in the pack raises ValueError.
    """
    if sum(size_of(array) for part in pack.parts.values() for array in part.arrays.values()) > pack.unpacked_bytes:
        raise ValueError("it unpacks to more than it states")
    checking.check_fields("build", pack.build, checking.Build)
    if pack.build["lang"] != pack.lang:
        raise ValueError("its build is of another language")
    parquet_files = sorted(files.keys() - set(pack.archive))
    with progress(f"{pack.lang}: checking tables", len(parquet_files), "files") as advance:
        for name in parquet_files:
            table = None if name == PARAGRAPHS else name.split("/")[1]
            home = (
                build if table is None else scratch / "types" / TABLE if table == "types" else build / "tables" / table
            )
            home.mkdir(parents=True, exist_ok=True)
            path = home / Path(name).name
            copy(files[name], path)
            checking.check_table(path, name)
            advance(1)
    with progress(f"{pack.lang}: unpacking", pack.unpacked_bytes, "B") as advance:
        parts = _Unpacker(pack, ArchiveReader([files[name] for name in pack.archive]), advance)
        mark = {"pulled": pulled}
        store = fitted = parts.store("store", build / STORE_FILE, scratch)
        checking.require("index", checking.index_checks(parts.artifact("index", INDEX, build / INDEX_FOLDER), store))
        titles = parts.artifact("english titles", ENGLISH_TITLES, build / ENGLISH_TITLES_FOLDER)
        checking.require("English titles", checking.title_checks(titles))
        types = parts.artifact("types", kind_of("types"), scratch / "types", mark)
        checking.require("types", checking.types_checks(types))
        (scratch / "wifi").mkdir()
        if "wifi store" in pack.parts:
            fitted = parts.store("wifi store", scratch / "wifi" / STORE_FILE, scratch)
        else:
            share(build / STORE_FILE, scratch / "wifi" / STORE_FILE)
        wikifier = parts.artifact("wifi", kind_of("wifi"), scratch / "wifi", mark)
        checking.require("wikifier", checking.wikifier_checks(wikifier, fitted))
