"""`mboe pack`: writing one language of a data folder as a *pack*, which others can install with `mboe pull`.

A pack is a folder with a manifest, a README (its *card*), some Parquet tables, and an *archive* of compressed arrays
(see `layout.py`). The arrays belong to its *parts*, each of which also has a manifest of its own:

- From the language's *build*: the *store* (the compiled dictionary) and the *index* of entities, with their English
  titles and their link contexts.
- Two *fits*, which are what `mboe fit` trains: `types` (the entity types) and `wifi` (the wikifier, or entity linker).
  The wikifier keeps the store that it was trained with. If that differs from the build's, it is the part `wifi store`.

A pack is written to a temporary folder, the *draft*, which is renamed once it is complete.
"""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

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
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.drafts import write_manifest
from mboe_core.saving.files import claiming, locked, replacing, share
from mboe_core.saving.migrations.fits import what_a_refit_adds
from mboe_core.tables.catalog import BUILD, STORE_FILE
from mboe_dictionaries.entities.opening import open_index
from mboe_dictionaries.entities.translations import write_english_titles
from mboe_dictionaries.store import open_store
from mboe_pipeline.sources.mirror import checksum
from mboe_train.embeddings.link_contexts import open_link_contexts
from mboe_train.wiki_statistics import sampled_paragraphs

# The fields of a manifest that describe this copy's files, and where this copy came from. A pull writes its own.
_LOCAL_FIELDS = ("arrays", "shapes", "sizes", "checksums", "pulled")


class _PartContents(NamedTuple):
    manifest: Mapping[str, Any]
    arrays: Mapping[str, Array]


def _without_local_fields(manifest: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in manifest.items() if key not in _LOCAL_FIELDS}


def _files_of_earlier_pack(target: Path) -> set[str]:
    """Return the relative paths of the files of the pack in the folder `target`, or none if it has no manifest.

    Raise MboeError if the manifest is not that of a pack.
    """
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


def _check_target(target: Path, force: bool) -> None:
    """Raise MboeError unless a pack may be written at `target`: it is new or empty, or is a pack and `force` is set.

    A folder that holds any file which is not part of a pack is refused even with `force`.
    """
    if target.is_file():
        raise MboeError(f"{target} is a file. Give a new or empty folder as --to.")
    pack_files = _files_of_earlier_pack(target)
    pack_folders = {parent.as_posix() for name in pack_files for parent in Path(name).parents}
    for path in sorted(target.rglob("*")):
        name = path.relative_to(target).as_posix()
        expected = pack_folders if path.is_dir() else pack_files
        if name not in expected:
            raise MboeError(
                f"{target} holds something that is not a pack: {name}. "
                "Move that elsewhere, or give a new or empty folder as --to."
            )
    if pack_files and not force:
        raise MboeError(f"There is already a pack in {target}. Give another folder, or replace it with --force.")


def _fits_are_ready(folder: DataFolder, lang: str) -> bool:
    """Return whether a language has a wikifier that was trained on its current build, and complete entity types."""
    # `is_current` says that the fit's store was built from the same data as the language's current one.
    if not is_fitted(folder, lang, "wifi") or not open_fitted(folder, lang, "wifi").is_current:
        return False
    # A fit that was upgraded from an older format may lack something, which `what_a_refit_adds` then names.
    fits = ("types", "wifi")
    return is_fitted(folder, lang, "types") and not any(
        what_a_refit_adds(manifest_of(folder, lang, fit)) for fit in fits
    )


def _fit_if_needed(folder: DataFolder, lang: str, resources: Resources) -> None:
    """Train the wikifier, which fits the entity types too, unless both are ready to be packed."""
    if not _fits_are_ready(folder, lang):
        inform(f"{lang}: a pack has a wikifier that is fitted on its build, so that comes first.")
        fitting.fit(folder, "wifi", lang, FitOptions(resources=resources))


def _open_parts(folder: DataFolder, lang: str, scratch: Path) -> dict[PartName, _PartContents]:
    """Open each part of a language's pack, in the order of the archive. The English titles are made in `scratch`."""
    index = open_index(folder, lang)
    store = open_store(folder.store(lang))
    wikifier = open_saved(folder, lang, "wifi")
    # `placed_item` has every Wikidata item that has a title in this wiki.
    titles = write_english_titles(folder, np.unique(index.arrays["placed_item"]), scratch)
    types = open_saved(folder, lang, "types")
    contexts = open_link_contexts(folder, lang)
    # `index.arrays` is a saved folder like the others, with its own `manifest` and `arrays`.
    parts: dict[PartName, _PartContents] = {
        "index": _PartContents(index.arrays.manifest, index.arrays.arrays),
        "english titles": _PartContents(titles.manifest, titles.arrays),
        "contexts": _PartContents(contexts.manifest, contexts.arrays),
        "types": _PartContents(types.manifest, types.arrays),
        "wifi": _PartContents(wikifier.manifest, wikifier.arrays),
        "store": _PartContents(store.manifest, store.arrays),
    }
    # The build gets a new store when its Wikidata items are updated, which may have been after the fit. A store's
    # `identity` tells the two apart.
    wikifier_store = open_store(wikifier.path / STORE_FILE)
    if wikifier_store.identity != store.identity:
        parts["wifi store"] = _PartContents(wikifier_store.manifest, wikifier_store.arrays)
    return parts


def _write_archive(
    archive: ArchiveWriter, lang: str, contents: dict[PartName, _PartContents], workers: int
) -> tuple[dict[PartName, PackedArtifact], int]:
    """Compress every part's arrays into the archive. Return the manifest's `parts`, and their total size unpacked.

    An array that has the same checksum in both stores is written once, and both parts refer to it.
    """
    total_bytes = sum(array.nbytes for part in contents.values() for array in part.arrays.values())
    parts: dict[PartName, PackedArtifact] = {}
    with progress(f"{lang}: compressing", total_bytes, "B") as advance:
        for name, (manifest, arrays) in contents.items():
            parts[name] = PackedArtifact(_without_local_fields(manifest), arrays={})
            for array_name, array in arrays.items():
                crc = manifest.get("checksums", {}).get(array_name)  # the array's checksum, if the part has one
                if name == "wifi store" and crc and crc == contents["store"].manifest["checksums"].get(array_name):
                    parts[name].arrays[array_name] = parts["store"].arrays[array_name]
                    advance(array.nbytes)
                else:
                    parts[name].arrays[array_name] = archive.write_array(array, workers, advance)
    return parts, total_bytes


def _copy_tables(folder: DataFolder, lang: str, with_tables: bool, draft: Path) -> None:
    """Copy Parquet tables into the draft: all of the language's if `with_tables`, and otherwise the ITEM_TABLES.

    The ITEM_TABLES are `interlanguage` and `langlinks`, from which other languages' builds take Wikidata items.
    """
    tables = [path for path in (folder.current(lang) / "tables").iterdir() if with_tables or path.name in ITEM_TABLES]
    files = [(table.name, path) for table in tables for path in sorted(table.glob("*.parquet"))]
    if with_tables:
        # The table `types` belongs to a fit, so it is not among the build's.
        files += [("types", path) for path in folder.table("types", lang).glob("*.parquet")]
    total_bytes = sum(path.stat().st_size for _, path in files)
    with progress(f"{lang}: copying tables", total_bytes, "B") as advance:
        for table, path in files:
            copy = draft / "tables" / table / f"lang={lang}" / path.name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
            advance(copy.stat().st_size)


def _write_pack(folder: DataFolder, lang: str, draft: Path, with_tables: bool, workers: int) -> Pack:
    """Fill `draft` with the files of a pack, and return what its manifest says."""
    # The string is the advice that an error gives if the build is damaged.
    build_manifest = BUILD.open(folder.current(lang), f"Run {folder.command(f'build {lang}')} again.").manifest
    scratch = draft / "scratch"
    scratch.mkdir(parents=True)
    archive = ArchiveWriter(draft)  # its `names` will list the files that it has written
    parts, unpacked_bytes = _write_archive(archive, lang, _open_parts(folder, lang, scratch), workers)
    shutil.rmtree(scratch)
    # A sample of the wiki's prose, from which a classifier weighs words when the texts themselves are not there.
    sampled_paragraphs(folder, lang).write_parquet(draft / PARAGRAPHS, compression_level=9)
    _copy_tables(folder, lang, with_tables, draft)
    files = {
        path.relative_to(draft).as_posix(): File(path.stat().st_size, checksum(path, "sha256"))
        for path in sorted(filter(Path.is_file, draft.rglob("*")))
    }
    # `items_from` names other builds in this data folder, which mean nothing in another.
    build: dict[str, Any] = _without_local_fields(build_manifest) | {"items_from": {}}
    pack = Pack(lang, build, parts, files, archive=archive.names, unpacked_bytes=unpacked_bytes)
    # `stamp` adds the fields `kind` and `format`.
    write_manifest(draft, PACK.stamp(msgspec.to_builtins(pack)))
    (draft / CARD).write_text(pack_card(pack), "utf-8")
    return pack


def _check_as_pull_does(folder: DataFolder, lang: str, draft: Path) -> None:
    """Read and unpack a new pack with the code that `mboe pull` runs, and raise MboeError if a pull would refuse it."""
    scratch = draft / "scratch"
    try:
        pack = read_pack((draft / MANIFEST).read_bytes(), str(draft))
        files = {name: draft / name for name in pack.files}
        # The result is thrown away, so it needs no record of its origin, and hard links (`share`) serve for copies.
        unpack(pack, files, scratch / "build", scratch, pulled={}, copy=share)
    except ValueError as error:
        # An UnsoundPackError is a ValueError too. Its `cause` omits the advice meant for someone who pulls.
        cause = error.cause if isinstance(error, UnsoundPackError) else str(error).rstrip(".")
        raise MboeError(
            f"The pack of '{lang}' fails the checks of `mboe pull`, so it was not saved: {cause}. "
            f"Run {folder.command('info --verify')} to look for damage, or build and fit '{lang}' again."
        ) from error
    shutil.rmtree(scratch)


def pack_language(
    folder: DataFolder, lang: str, target: Path, with_tables: bool, force: bool, resources: Resources
) -> None:
    """Write a language's pack to the folder `target`, where it appears only once it has passed the checks of a pull.

    `with_tables` includes all the Parquet tables, and `force` allows an earlier pack at `target` to be replaced.
    The wikifier and the entity types are fitted first, if they are missing or out of date.
    """
    if not folder.is_built(lang):
        raise folder.not_built(lang, missing="build")
    if with_tables:
        folder.tables(lang)  # This raises an error if the language was pulled without its tables.
    busy = f"Another pack is being written to {target}. Wait for it to end, or give another folder as --to."
    # `writing_to` turns a full disk into a clear error. `claiming` raises `busy` if `target` has another writer.
    with writing_to(target), claiming(target, busy):
        _check_target(target, force)
        _fit_if_needed(folder, lang, resources)
        with replacing(target) as draft:
            # Without the lock, a build in another process could remove the files while they are read.
            with locked(folder.builds(lang)):
                pack = _write_pack(folder, lang, draft, with_tables, resources.workers)
            _check_as_pull_does(folder, lang, draft)
            # Packing takes minutes, in which the user may have put something there.
            _check_target(target, force)
    size = sum(file.size for file in pack.files.values())
    inform(f"Packed '{lang}' in {target}: {size / 1e6:,.1f} MB. Its {CARD} says what it holds.")
