"""Writing a pack from a data folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mboe.packs.archive import ArchiveWriter
from mboe.packs.card import pack_card
from mboe.packs.layout import CARD, ITEM_TABLES, PACK, File, Pack, PackedArtifact, PartName, UnsoundPackError, read_pack
from mboe.packs.unpacking import unpack
from mboe_annotate.fits import fitting
from mboe_annotate.fits.saved import is_fitted, manifest_of, open_fitted, open_saved
from mboe_annotate.methods import FitOptions
from mboe_core.arrays import Array
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, PARAGRAPHS, DataFolder
from mboe_core.runtime.machine import Resources
from mboe_core.runtime.progress import progress, say
from mboe_core.saving.drafts import write_manifest
from mboe_core.saving.files import claiming, locked, replacing, share
from mboe_core.saving.migrations.fits import what_a_refit_adds
from mboe_core.tables.catalog import BUILD, STORE_FILE
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import write_english_titles
from mboe_dictionaries.store import open_store
from mboe_pipeline.sources.mirror import checksum
from mboe_train.model.wiki_statistics import sampled_paragraphs

# What a manifest says of this copy's files, and of where the copy came from.
_LOCAL = ("arrays", "shapes", "sizes", "checksums", "pulled")
Contents = dict[PartName, tuple[Mapping[str, Any], Mapping[str, Array]]]


def _shared(manifest: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in manifest.items() if key not in _LOCAL}


def _files_of_earlier_pack(target: Path) -> set[str]:
    """Return the names of all that `mboe pack` wrote in a folder, which is nothing if it has no manifest."""
    if not (target / MANIFEST).is_file():
        return set()
    try:
        manifest = PACK.parse((target / MANIFEST).read_bytes(), target)
    except MboeError as error:
        raise MboeError(
            f"The {MANIFEST} in {target} is not that of an intact pack that this mboe can read, so nothing there is "
            "replaced. Give a new or empty folder as --to."
        ) from error
    return {MANIFEST, CARD, *manifest.get("files", ())}


def _check_free(target: Path, force: bool) -> None:
    """Refuse a target that holds anything but the files of a pack, and one that holds those unless `force` is set."""
    if target.is_file():
        raise MboeError(f"{target} is a file. Give a new or empty folder as --to.")
    files = _files_of_earlier_pack(target)
    folders = {parent.as_posix() for name in files for parent in Path(name).parents}
    for path in sorted(target.rglob("*")):
        name = path.relative_to(target).as_posix()
        if name not in (folders if path.is_dir() else files):
            raise MboeError(
                f"{target} holds something that is not a pack: {name}. "
                "Move that elsewhere, or give a new or empty folder as --to."
            )
    if files and not force:
        raise MboeError(f"There is already a pack in {target}. Give another folder, or replace it with --force.")


def _fit_if_needed(folder: DataFolder, lang: str, resources: Resources) -> None:
    is_ready = is_fitted(folder, lang, "wifi") and open_fitted(folder, lang, "wifi").is_current
    if not is_ready or not is_fitted(folder, lang, "types") or what_a_refit_adds(manifest_of(folder, lang, "types")):
        say(f"{lang}: a pack has a wikifier that is fitted on its build, so that comes first.")
        fitting.fit(folder, "wifi", lang, FitOptions(resources=resources))


def _contents(folder: DataFolder, lang: str, scratch: Path) -> Contents:
    index = open_index(folder, lang)
    store = open_store(folder.store(lang))
    wikifier = open_saved(folder, lang, "wifi")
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


def _write_archive(
    archive: ArchiveWriter, lang: str, contents: Contents, workers: int
) -> tuple[dict[PartName, PackedArtifact], int]:
    """Return the parts, and their size unpacked. An array that two stores have is written once."""
    total = sum(array.nbytes for _, arrays in contents.values() for array in arrays.values())
    parts: dict[PartName, PackedArtifact] = {}
    with progress(f"{lang}: compressing", total, "B") as advance:
        for name, (manifest, arrays) in contents.items():
            parts[name] = PackedArtifact(_shared(manifest), {})
            for key, array in arrays.items():
                crc = manifest.get("checksums", {}).get(key)
                if name == "wifi store" and crc and crc == contents["store"][0]["checksums"].get(key):
                    parts[name].arrays[key] = parts["store"].arrays[key]
                    advance(array.nbytes)
                else:
                    parts[name].arrays[key] = archive.write_array(array, workers, advance)
    return parts, total


def _copy_tables(folder: DataFolder, lang: str, with_tables: bool, draft: Path) -> None:
    tables = [path for path in (folder.current(lang) / "tables").iterdir() if with_tables or path.name in ITEM_TABLES]
    files = [(table.name, path) for table in tables for path in sorted(table.glob("*.parquet"))]
    files += [("types", path) for path in folder.table("types", lang).glob("*.parquet") if with_tables]
    with progress(f"{lang}: copying tables", sum(path.stat().st_size for _, path in files), "B") as advance:
        for table, path in files:
            (home := draft / "tables" / table / f"lang={lang}").mkdir(parents=True, exist_ok=True)
            advance(Path(shutil.copyfile(path, home / path.name)).stat().st_size)


def _write_pack(folder: DataFolder, lang: str, draft: Path, with_tables: bool, workers: int) -> Pack:
    """Fill `draft` with the files of a pack, and return what its manifest says."""
    build = BUILD.open(folder.current(lang), f"Run {folder.command(f'build {lang}')} again.").manifest
    scratch = draft / "scratch"
    scratch.mkdir(parents=True)
    archive = ArchiveWriter(draft)
    parts, unpacked_bytes = _write_archive(archive, lang, _contents(folder, lang, scratch), workers)
    shutil.rmtree(scratch)
    sampled_paragraphs(folder, lang).write_parquet(draft / PARAGRAPHS, compression_level=9)
    _copy_tables(folder, lang, with_tables, draft)
    files = {
        path.relative_to(draft).as_posix(): File(path.stat().st_size, checksum(path, "sha256"))
        for path in sorted(filter(Path.is_file, draft.rglob("*")))
    }
    pack = Pack(lang, _shared(build) | {"items_from": {}}, parts, files, archive.names, unpacked_bytes)
    write_manifest(draft, PACK.stamp(msgspec.to_builtins(pack)))
    (draft / CARD).write_text(pack_card(pack), "utf-8")
    return pack


def _check_as_pull_does(folder: DataFolder, lang: str, draft: Path) -> None:
    """Read and unpack a new pack with the code that `pull` runs, and refuse it if `pull` would."""
    scratch = draft / "scratch"
    try:
        pack = read_pack((draft / MANIFEST).read_bytes(), str(draft))
        files = {name: draft / name for name in pack.files}
        unpack(pack, files, scratch / "build", scratch, {}, share)
    except ValueError as error:
        cause = error.cause if isinstance(error, UnsoundPackError) else str(error).rstrip(".")
        raise MboeError(
            f"The pack of '{lang}' fails the checks of `mboe pull`, so it was not saved: {cause}. "
            f"Run {folder.command('info --verify')} to look for damage, or build and fit '{lang}' again."
        ) from error
    shutil.rmtree(scratch)


def pack_language(
    folder: DataFolder, lang: str, target: Path, with_tables: bool, force: bool, resources: Resources
) -> None:
    """Write a language's pack to the folder `target`, where it appears only once it has passed `pull`'s checks."""
    if not folder.is_built(lang):
        raise folder.not_built(lang, "build")
    if with_tables:
        folder.tables(lang)
    busy = f"Another pack is being written to {target}. Wait for it to end, or give another folder as --to."
    with writing_to(target), claiming(target, busy):
        _check_free(target, force)
        _fit_if_needed(folder, lang, resources)
        with replacing(target) as draft:
            # A build in another process would remove the files while they are read.
            with locked(folder.builds(lang)):
                pack = _write_pack(folder, lang, draft, with_tables, resources.workers)
            _check_as_pull_does(folder, lang, draft)
            # Packing takes minutes, in which the user may have put something there.
            _check_free(target, force)
    size = sum(file.size for file in pack.files.values())
    say(f"Packed '{lang}' in {target}: {size / 1e6:,.1f} MB. Its {CARD} says what it holds.")
