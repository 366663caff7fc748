"""Writing a pack from a data folder."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mboe.packs.archive import write_array
from mboe.packs.card import pack_card
from mboe.packs.layout import ARCHIVE, CARD, ITEM_TABLES, PACK, File, Pack, Part, PartName
from mboe_annotate import fitting
from mboe_annotate.methods import FitOptions
from mboe_annotate.saved_fits import is_fitted, manifest_of, open_fitted, open_saved
from mboe_core.catalog import BUILD, STORE_FILE
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, PARAGRAPHS, DataFolder
from mboe_core.mapped import Array
from mboe_core.progress import progress, say
from mboe_core.resources import Resources
from mboe_core.saving.drafts import write_manifest
from mboe_core.saving.files import locked, replacing
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import write_english_titles
from mboe_dictionaries.store import open_store
from mboe_train.paragraphs import sampled_paragraphs

# What a manifest says of this copy's files, and of where the copy came from.
_LOCAL = ("arrays", "shapes", "sizes", "checksums", "pulled")
Contents = dict[PartName, tuple[Mapping[str, Any], Mapping[str, Array]]]


def _shared(manifest: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in manifest.items() if key not in _LOCAL}


def _check_free(target: Path, force: bool) -> None:
    names = {path.name for path in target.glob("*")}
    if target.is_file() or (names and MANIFEST not in names) or names - {MANIFEST, ARCHIVE, CARD, PARAGRAPHS, "tables"}:
        raise MboeError(f"{target} holds something that is not a pack. Give a new or empty folder as --to.")
    if names:
        PACK.parse((target / MANIFEST).read_bytes(), target)
        if not force:
            raise MboeError(f"There is already a pack in {target}. Give another folder, or replace it with --force.")


def _fit_if_needed(folder: DataFolder, lang: str, resources: Resources) -> None:
    is_ready = is_fitted(folder, lang, "wifi") and open_fitted(folder, lang, "wifi").is_current
    if not is_ready or not is_fitted(folder, lang, "types") or "refit_adds" in manifest_of(folder, lang, "types"):
        say(f"{lang}: a pack has a wikifier that is fitted on its build, so that comes first.")
        fitting.fit(folder, "wifi", lang, FitOptions(resources=resources))


def _contents(folder: DataFolder, lang: str, scratch: Path) -> Contents:
    index, store, wikifier = open_index(folder, lang), open_store(folder.store(lang)), open_saved(folder, lang, "wifi")
    titles = write_english_titles(folder, np.unique(index.arrays["placed_item"]), scratch)
    artifacts = {
        "index": index.arrays,
        "english titles": titles,
        "types": open_saved(folder, lang, "types"),
        "wifi": wikifier,
    }
    contents: dict[Any, Any] = {name: (saved.manifest, saved.arrays) for name, saved in artifacts.items()}
    contents["store"] = store.manifest, store.arrays
    # Items that came after the fit make a new store.
    if (fitted := open_store(wikifier.path / STORE_FILE)).identity != store.identity:
        contents["wifi store"] = fitted.manifest, fitted.arrays
    return contents


def _write_archive(path: Path, lang: str, contents: Contents, workers: int) -> tuple[dict[PartName, Part], int]:
    """The parts, and their size unpacked. An array that two stores have is written once."""
    total = sum(array.nbytes for _, arrays in contents.values() for array in arrays.values())
    parts: dict[PartName, Part] = {}
    with path.open("wb") as archive, progress(f"{lang}: compressing", total, "B") as advance:
        for name, (manifest, arrays) in contents.items():
            parts[name] = Part(_shared(manifest), {})
            for key, array in arrays.items():
                checksum = manifest.get("checksums", {}).get(key)
                if name == "wifi store" and checksum and checksum == contents["store"][0]["checksums"].get(key):
                    parts[name].arrays[key] = parts["store"].arrays[key]
                    advance(array.nbytes)
                else:
                    parts[name].arrays[key] = write_array(archive, array, workers, advance)
    return parts, total


def _copy_tables(folder: DataFolder, lang: str, with_tables: bool, draft: Path) -> None:
    tables = [path for path in (folder.current(lang) / "tables").iterdir() if with_tables or path.name in ITEM_TABLES]
    files = [(table.name, path) for table in tables for path in sorted(table.glob("*.parquet"))]
    files += [("types", path) for path in folder.table("types", lang).glob("*.parquet") if with_tables]
    with progress(f"{lang}: copying tables", sum(path.stat().st_size for _, path in files), "B") as advance:
        for table, path in files:
            (home := draft / "tables" / table / f"lang={lang}").mkdir(parents=True, exist_ok=True)
            advance(Path(shutil.copyfile(path, home / path.name)).stat().st_size)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pack_language(
    folder: DataFolder, lang: str, target: Path, with_tables: bool, force: bool, resources: Resources
) -> None:
    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    if with_tables:
        folder.tables(lang)
    _check_free(target, force)
    _fit_if_needed(folder, lang, resources)
    # A build in another process would remove the files while they are read.
    with locked(folder.builds(lang)), writing_to(target.parent), replacing(target) as draft:
        build = BUILD.open(folder.current(lang), f"Run {folder.command(f'build {lang}')} again.").manifest
        (scratch := draft / "scratch").mkdir(parents=True)
        parts, unpacked = _write_archive(draft / ARCHIVE, lang, _contents(folder, lang, scratch), resources.workers)
        shutil.rmtree(scratch)
        sampled_paragraphs(folder, lang).write_parquet(draft / PARAGRAPHS, compression_level=9)
        _copy_tables(folder, lang, with_tables, draft)
        paths = sorted(filter(Path.is_file, draft.rglob("*")))
        files = {path.relative_to(draft).as_posix(): File(path.stat().st_size, sha256_of(path)) for path in paths}
        pack = Pack(lang, _shared(build) | {"items_from": {}}, parts, files, unpacked)
        write_manifest(draft, PACK.stamp(msgspec.to_builtins(pack)))
        (draft / CARD).write_text(pack_card(pack), "utf-8")
    size = sum(file.size for file in files.values())
    say(f"Packed '{lang}' in {target}: {size / 1e6:,.1f} MB. Its {CARD} says what it holds.")
