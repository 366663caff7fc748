"""Bringing a pack into a data folder. All is fetched, checked and unpacked before anything there changes."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mboe.packs.archive import size_of
from mboe.packs.layout import Pack, UnsoundPackError, read_pack
from mboe.packs.sources import Source
from mboe.packs.unpacking import unpack
from mboe_annotate.entity_types.learning import TABLE
from mboe_annotate.fits.saved import is_fitted, kind_of, manifest_of
from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import progress, say
from mboe_core.saving.artifacts import TooNewError
from mboe_core.saving.files import fingerprint, link, locked, replacing
from mboe_core.tables.catalog import BUILD
from mboe_dictionaries.entities.indexing import INDEX, INDEX_FOLDER
from mboe_dictionaries.entities.translations import ENGLISH_TITLES, ENGLISH_TITLES_FOLDER
from mboe_pipeline import publishing
from mboe_pipeline.sources.mirror import checksum

FITS = ("types", "wifi")


def _own_work(folder: DataFolder, lang: str) -> str | None:
    """What a pull would replace that did not come from a pack."""
    if folder.is_built(lang) and not folder.is_pulled(lang):
        return "build"
    if not folder.is_built(lang) and folder.store(lang).exists():
        return "store"
    for name in FITS:
        with suppress(MboeError):
            if is_fitted(folder, lang, name) and "pulled" not in manifest_of(folder, lang, name):
                return f"fit of {name}"
    return None


def _check_replaceable(folder: DataFolder, pack: Pack) -> None:
    lang = pack.lang
    insist = "To replace it, add --force. To keep both, pull into another folder with --data."
    if own := _own_work(folder, lang):
        raise MboeError(f"{folder.root} has a {own} of your own for '{lang}'. {insist}")
    if folder.has_tables(lang) and not pack.has_tables:
        raise MboeError(f"'{lang}' in {folder.root} has its tables, and this pack has none. {insist}")


def _is_there(folder: DataFolder, lang: str, pulled: dict[str, object]) -> bool:
    manifest = publishing.current_manifest(folder.builds(lang), BUILD)
    if not manifest or manifest.get("pulled") != pulled or not BUILD.is_whole(folder.current(lang)):
        return False
    parts = {folder.annotator(lang, name): kind_of(name) for name in FITS}
    parts |= {folder.current(lang) / INDEX_FOLDER: INDEX, folder.current(lang) / ENGLISH_TITLES_FOLDER: ENGLISH_TITLES}
    are_whole = all(kind.is_whole(path) for path, kind in parts.items())
    return are_whole and all(manifest_of(folder, lang, name).get("pulled") == pulled for name in FITS)


def _check_space(folder: DataFolder, pack: Pack, with_tables: bool) -> None:
    """A store is on the disk twice while it is written, and a download may be on this disk too."""
    stores = (part for name, part in pack.parts.items() if name.endswith("store"))
    needed = pack.unpacked_bytes + sum(size_of(array) for part in stores for array in part.arrays.values())
    needed += 2 * sum(file.size for _, file in pack.wanted(with_tables))
    if needed > (free := shutil.disk_usage(next(filter(Path.exists, (folder.root, *folder.root.parents)))).free):
        raise MboeError(
            f"This pack needs about {needed / 1e9:,.1f} GB, and the disk that holds {folder.root} has "
            f"{free / 1e9:,.1f} GB free. Free some space, then run the same command again."
        )


def _fetched(source: Source, pack: Pack, with_tables: bool) -> dict[str, Path]:
    wanted = dict(pack.wanted(with_tables))
    files = {name: source.fetch(name, file) for name, file in wanted.items()}
    with progress(f"{pack.lang}: checking", sum(file.size for file in wanted.values()), "B") as advance:
        for name, file in wanted.items():
            path = files[name]
            if not path.is_file() or path.stat().st_size != file.size or checksum(path, "sha256") != file.sha256:
                source.discard(path, is_damaged=True)
                raise MboeError(
                    f"{name} of {source.name} is missing, or is not what was packed. Nothing has changed. "
                    "Pull it again, and if that fails too, ask its maker for a new copy."
                )
            advance(file.size)
    return files


@contextmanager
def _leaving_no_folders(folder: DataFolder, lang: str) -> Iterator[None]:
    """If the block fails, remove those that it made."""
    made = [path for path in (folder.builds(lang), folder.builds(lang).parent, folder.root) if not path.exists()]
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for path in made:
                (path / ".lock").unlink(missing_ok=True)
                path.rmdir()
        raise


def _install(folder: DataFolder, pack: Pack, files: dict[str, Path], pulled: dict[str, object]) -> None:
    """A fit answers from the store that it keeps, so the language works between any two of the last steps."""
    lang = pack.lang
    with publishing.drafting(folder.builds(lang)) as (build, scratch):
        unpack(pack, files, build, scratch, pulled, shutil.copyfile)
        fields = {key: value for key, value in pack.build.items() if key not in BUILD.stamp({"arrays": 0, "shapes": 0})}
        publishing.finish(build, BUILD, fields | {"pulled": pulled})
        for name in FITS:
            with replacing(folder.annotator(lang, name)) as draft:
                (scratch / name).rename(draft)
        link(folder.current(lang), build)


def pull_pack(folder: DataFolder, source: Source, expected: str | None, with_tables: bool, force: bool) -> None:
    pack = read_pack(text := source.manifest(), source.name)
    lang = pack.lang
    if expected and expected != lang:
        raise MboeError(f"{source.name} is a pack of '{lang}', and not of '{expected}'. Name another pack.")
    if with_tables and not pack.has_tables:
        raise MboeError(f"{source.name} was packed without its tables. Leave out --tables, or build '{lang}' yourself.")
    with_tables |= pack.has_tables and folder.is_pulled(lang) and folder.has_tables(lang)
    pulled: dict[str, object] = {"pack": fingerprint(text.hex()), "tables": with_tables}
    if not force:
        _check_replaceable(folder, pack)
    is_there = not force and _is_there(folder, lang, pulled)
    if not is_there:
        _check_space(folder, pack, with_tables)
    files = {} if is_there else _fetched(source, pack, with_tables)
    busy = f"'{lang}' is being built or pulled in this data folder. Wait for that to end, or use another --data."
    with writing_to(folder.root), _leaving_no_folders(folder, lang), locked(folder.builds(lang), busy):
        if not force:
            _check_replaceable(folder, pack)
        try:
            if not is_there:
                _install(folder, pack, files, pulled)
        except TooNewError:
            raise
        except ValueError as error:
            raise UnsoundPackError(source.name, str(error)) from error
        if (folder.annotator(lang, "types") / TABLE).exists():
            link(folder.table("types", lang), folder.annotator(lang, "types") / TABLE)
        publishing.expose(folder, lang)
        publishing.tidy(folder.builds(lang), publishing.SHARDS)
    for path in files.values():
        source.discard(path, is_damaged=False)
    about = f"{pack.build['wiki']}{f' of {date}' if (date := pack.build['date']) else ''}"
    say(
        f"{lang}: up to date."
        if is_there
        else f"{lang}: pulled {about}. Try {folder.command(f'annotate --lang {lang}')}."
    )
