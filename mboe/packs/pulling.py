"""`mboe pull`: installing a pack in a data folder. All of it is fetched, verified and unpacked before anything changes.

A *pack* is one language as someone else has built and trained it (see `layout.py`), and a `Source` fetches its files.
Once it is installed, the data folder has the same things as if the user had made them:

- A *build*: a folder with the *store* (the compiled dictionary), the *index* of entities, their English titles, and
  Parquet tables. The link `current` points to the build in use.
- Two *fits*, which are trained models: `types` (the entity types) and `wifi` (the wikifier, or entity linker).

Each has a *manifest*, and what came from a pack has the field `pulled` in it: a hash of the pack's manifest, and
whether all the tables were fetched. That tells a pulled language from the user's own work, and one pack from another.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mboe.packs.archive import unpacked_size
from mboe.packs.layout import Pack, UnsoundPackError, read_pack
from mboe.packs.sources import Source
from mboe.packs.unpacking import unpack
from mboe_annotate.entity_types.learning import TABLE
from mboe_annotate.fits.saved import is_fitted, kind_of, manifest_of
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import inform, progress
from mboe_core.saving.artifacts import TooNewError
from mboe_core.saving.files import fingerprint, link, locked, replacing
from mboe_core.tables.catalog import BUILD
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER
from mboe_dictionaries.entities.translations import ENGLISH_TITLES, ENGLISH_TITLES_FOLDER
from mboe_pipeline import publishing
from mboe_pipeline.sources.mirror import checksum

FITS = ("types", "wifi")


def _own_work(folder: DataFolder, lang: str) -> str | None:
    """Return a description of something of the user's own that a pull would replace, or None if there is nothing."""
    if folder.is_built(lang) and not folder.is_pulled(lang):
        return "build"
    # A compiled dictionary that is there without a build.
    if not folder.is_built(lang) and folder.store(lang).exists():
        return "store"
    for name in FITS:
        # A fit whose manifest cannot be read is not protected.
        with suppress(MboeError):
            if is_fitted(folder, lang, name) and "pulled" not in manifest_of(folder, lang, name):
                return f"fit of {name}"
    return None


def _check_replaceable(folder: DataFolder, pack: Pack) -> None:
    """Raise MboeError if installing the pack would lose the user's own work, or tables that the pack lacks."""
    lang = pack.lang
    advice = "To replace it, add --force. To keep both, pull into another folder with --data."
    if own := _own_work(folder, lang):
        raise MboeError(f"{folder.root} has a {own} of your own for '{lang}'. {advice}")
    if folder.has_tables(lang) and not pack.has_tables:
        raise MboeError(f"'{lang}' in {folder.root} has its tables, and this pack has none. {advice}")


def _is_installed(folder: DataFolder, lang: str, pulled: dict[str, object]) -> bool:
    """Return whether the language's build and fits are all intact, and have this value of `pulled`."""
    build = folder.current(lang)
    manifest = publishing.current_manifest(folder.builds(lang), BUILD)
    if not manifest or manifest.get("pulled") != pulled or not BUILD.is_whole(build):
        return False
    # A `Kind` knows how to check one type of saved folder.
    kind_by_path = {folder.annotator(lang, name): kind_of(name) for name in FITS}
    kind_by_path |= {build / INDEX_FOLDER: INDEX, build / ENGLISH_TITLES_FOLDER: ENGLISH_TITLES}
    are_intact = all(kind.is_whole(path) for path, kind in kind_by_path.items())
    return are_intact and all(manifest_of(folder, lang, name).get("pulled") == pulled for name in FITS)


def _check_space(folder: DataFolder, pack: Pack, with_tables: bool) -> None:
    """Raise MboeError if the data folder's disk has too little free space to download and unpack the pack."""
    # The parts "store" and, if the wikifier was trained with another, "wifi store".
    stores = [part for name, part in pack.parts.items() if name.endswith("store")]
    store_bytes = sum(unpacked_size(array) for store in stores for array in store.arrays.values())
    download_bytes = sum(file.size for _, file in pack.files_to_fetch(with_tables))
    # A store is on the disk twice while it is written: as loose arrays, and as one file. A downloaded file may be on
    # this disk as well as its copy in the data folder.
    needed_bytes = pack.unpacked_bytes + store_bytes + 2 * download_bytes
    nearest_existing = next(path for path in (folder.root, *folder.root.parents) if path.exists())
    free_bytes = shutil.disk_usage(nearest_existing).free
    if needed_bytes > free_bytes:
        raise MboeError(
            f"This pack needs about {needed_bytes / 1e9:,.1f} GB, and the disk that holds {folder.root} has "
            f"{free_bytes / 1e9:,.1f} GB free. Free some space, then run the same command again."
        )


def _fetch_and_verify(source: Source, pack: Pack, with_tables: bool) -> dict[str, Path]:
    """Fetch the pack's files and check their sizes and checksums. Return each one's local path, by its name."""
    wanted = dict(pack.files_to_fetch(with_tables))
    paths = {name: source.fetch(name, file) for name, file in wanted.items()}
    with progress(f"{pack.lang}: checking", sum(file.size for file in wanted.values()), "B") as advance:
        for name, file in wanted.items():
            path = paths[name]
            if not path.is_file() or path.stat().st_size != file.size or checksum(path, "sha256") != file.sha256:
                source.discard(path, is_damaged=True)  # deletes a download, so that the next pull fetches it again
                raise MboeError(
                    f"{name} of {source.name} is missing, or is not what was packed. Nothing has changed. "
                    "Pull it again, and if that fails too, ask its maker for a new copy."
                )
            advance(file.size)
    return paths


@contextmanager
def _removing_new_folders_on_failure(folder: DataFolder, lang: str) -> Iterator[None]:
    """If the block fails, remove `builds/<lang>`, `builds` and the data folder, where they are new and still empty."""
    innermost_first = (folder.builds(lang), folder.builds(lang).parent, folder.root)
    new_folders = [path for path in innermost_first if not path.exists()]
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for path in new_folders:
                (path / ".lock").unlink(missing_ok=True)  # left by `locked`
                path.rmdir()
        raise


def _install(folder: DataFolder, pack: Pack, files: dict[str, Path], pulled: dict[str, object]) -> None:
    """Unpack and check the verified `files`, then move the fits into place and make the new build the current one.

    Those last steps are not one atomic change. But the wikifier uses its own copy of the store, and not the build's,
    so the language works between any two steps.
    """
    lang = pack.lang
    # `drafting` makes two empty folders. Afterwards it removes `scratch`, and every build but the current one.
    with publishing.drafting(folder.builds(lang)) as (build, scratch):
        # This fills `build`, and leaves each fit in `scratch/<name>`.
        unpack(pack, files, build, scratch, pulled, copy=shutil.copyfile)
        # The new manifest gets these fields from the code that writes it, and not from the pack.
        reserved = {*BUILD.stamp({}), "arrays", "shapes"}
        fields = {key: value for key, value in pack.build.items() if key not in reserved}
        # Write the build's manifest and checksums. It is not yet the current one.
        publishing.finish(build, BUILD, fields | {"pulled": pulled})
        for name in FITS:
            # What is moved to `draft` takes the place of the fit's folder in one step.
            with replacing(folder.annotator(lang, name)) as draft:
                (scratch / name).rename(draft)
        link(folder.current(lang), build)


def pull_pack(folder: DataFolder, source: Source, expected: str | None, with_tables: bool, force: bool) -> None:
    """Install the pack at `source` in the data folder, unless it is there already.

    If `expected` is given, the pack must be of that language. `with_tables` also fetches all the Parquet tables.
    `force` installs the pack even if it is there, or if it replaces the user's own work.
    """
    manifest_text = source.manifest()
    pack = read_pack(manifest_text, source.name)
    lang = pack.lang
    if expected and expected != lang:
        raise MboeError(f"{source.name} is a pack of '{lang}', and not of '{expected}'. Name another pack.")
    if with_tables and not pack.has_tables:
        raise MboeError(f"{source.name} was packed without its tables. Leave out --tables, or build '{lang}' yourself.")
    # A language that was pulled with its tables keeps getting them.
    if pack.has_tables and folder.is_pulled(lang) and folder.has_tables(lang):
        with_tables = True
    # `fingerprint` hashes only what JSON can hold, so the bytes go in as hexadecimal.
    pulled: dict[str, object] = {"pack": fingerprint(manifest_text.hex()), "tables": with_tables}
    if not force:
        _check_replaceable(folder, pack)
    is_up_to_date = not force and _is_installed(folder, lang, pulled)
    files: dict[str, Path] = {}
    if not is_up_to_date:
        _check_space(folder, pack, with_tables)
        files = _fetch_and_verify(source, pack, with_tables)

    busy = f"'{lang}' is being built or pulled in this data folder. Wait for that to end, or use another --data."
    # `writing_to` turns a full disk into a clear error. `locked` raises `busy` if another process has the lock.
    with writing_to(folder.root), _removing_new_folders_on_failure(folder, lang), locked(folder.builds(lang), busy):
        # Check again under the lock, since the user may have built the language during the download.
        if not force:
            _check_replaceable(folder, pack)
        try:
            if not is_up_to_date:
                _install(folder, pack, files, pulled)
        except TooNewError:
            raise  # The pack is from a later release of mboe, and this error says so.
        except ValueError as error:  # The pack's contents failed a check as they were unpacked.
            raise UnsoundPackError(source.name, str(error)) from error
        # The table of entity types, if it was fetched, is in the fit's folder, so it needs a link of its own.
        types_table = folder.annotator(lang, "types") / TABLE
        if types_table.exists():
            link(folder.table("types", lang), types_table)
        publishing.link_current_build(folder, lang)  # into the data folder's `tables/` and `stores/`
        # Remove the earlier build, but keep the scanned pieces (shards) from which an interrupted build would resume.
        publishing.tidy(folder.builds(lang), publishing.SHARDS)
    # Delete the downloads, now that they are installed. A local pack's files stay, and so does Hugging Face's cache.
    for path in files.values():
        source.discard(path, is_damaged=False)

    wiki = pack.build["wiki"]
    of_date = f" of {pack.build['date']}" if pack.build["date"] else ""
    if is_up_to_date:
        inform(f"{lang}: up to date.")
    else:
        inform(f"{lang}: pulled {wiki}{of_date}. Try {folder.command(f'annotate --lang {lang}')}.")
