"""List what a data folder holds, for `mboe info` and `KnowledgeBase.info`. `inventory` is the entry point.

An *artifact* is a saved folder with a *manifest*, a JSON file of its settings, counts and files' checksums. A `Kind`
reads the manifests of one kind of artifact. The rows here have these kinds:

- "language": a *build*, which is one Wikipedia's tables and index. A *pulled* one was downloaded ready-made.
- "store": a language's dictionary of mentions, which is a single file. It is listed only if it has no build.
- "wikidata": what `mboe wikidata` has loaded from a Wikidata dump.
- "language links": the number of interlanguage links between two built languages. These are counts, and no artifact.
- "annotator": a *fit*, which is what `mboe fit` has trained for one language and method.
- "embeddings": a table of entity vectors.
- "model": a classifier. An *export* is a self-contained model, whose folder is also a data folder.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import polars as pl

from mboe_annotate.fits.saved import kind_of, manifest_of
from mboe_annotate.methods import NAMED_FIT_PREFIX, fitting_names
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.progress import warn
from mboe_core.saving.artifacts import Kind, TooNewError
from mboe_core.saving.checksums import artifacts_inside, changed_files
from mboe_core.saving.migrations.fits import what_a_refit_adds
from mboe_core.tables.catalog import BUILD, RULES, SITELINKS, catalog_fault
from mboe_dictionaries.entities.language_links import language_links
from mboe_dictionaries.store import open_store
from mboe_dictionaries.vectors import EMBEDDINGS
from mboe_train.model.settings import Settings
from mboe_train.saved.saving import MODEL

Row = dict[str, Any]
DAMAGED = "damaged"
# The `Kind` that reads each kind of row's artifact. A fit's `Kind` depends on its method, and comes from `kind_of`.
_KINDS = {"language": BUILD, "wikidata": SITELINKS, "embeddings": EMBEDDINGS, "model": MODEL}
_BUILD_TOTALS = ("articles", "articles_with_qid", "redirects", "links", "mentions")


class _Entry(NamedTuple):
    """An artifact or a store that gets a row."""

    kind: str
    name: str
    path: Path
    describe: Callable[[DataFolder, Path], Row]  # takes the data folder and `path`, and returns the other columns


def _megabytes(folder: Path) -> float:
    """Return the total size of the files under a folder."""
    return round(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6, 1)


def _recorded_megabytes(folder: DataFolder, kind: Kind, path: Path, command: str) -> float:
    """Return the size of a build or a Wikidata load as its manifest records it, plus that of any index.

    If one of its files is missing or damaged, warn the user to run `mboe <command>` again.
    """
    if damaged := kind.damaged_files(path):
        in_all = f" ({len(damaged):,} files in all)" if len(damaged) > 1 else ""
        warn(f"{damaged[0]} is missing or damaged{in_all}. Run {folder.command(command)} again.")
    recorded_bytes = sum(kind.read(path)["sizes"].values())
    return round(recorded_bytes / 1e6 + _megabytes(path / "index"), 1)


def _note_on_older_rules(folder: DataFolder, lang: str, manifest: dict[str, Any]) -> str | None:
    """Return a note on what a rebuild would add, or None if the build is up to date.

    The rules for turning a dump into tables have a version number, and `RULES` says what each version added.
    """
    additions = [addition for version, addition in RULES.items() if version > manifest["settings"]["rules"]]
    if not additions:
        return None
    return f"built under older rules; {folder.command(f'build {lang}')} adds {'; '.join(additions)}"


def _describe_language(folder: DataFolder, path: Path) -> Row:
    """Return the columns of a build: its wiki, the date of its dump, its counts and its size."""
    manifest = BUILD.read(path)
    totals = {name: manifest["totals"][name] for name in _BUILD_TOTALS}
    megabytes = _recorded_megabytes(folder, BUILD, path, f"build {manifest['lang']}")
    note = _note_on_older_rules(folder, manifest["lang"], manifest)
    if "pulled" in manifest:
        note = f"pulled, {'with' if manifest['pulled']['tables'] else 'without'} its tables"
    return {"wiki": manifest["wiki"], "date": manifest["date"], **totals, "megabytes": megabytes, "note": note}


def _describe_store(folder: DataFolder, path: Path) -> Row:
    """Return the columns of a store, whose file is named after its language."""
    return {
        "megabytes": round(path.stat().st_size / 1e6, 1),
        "note": _note_on_older_rules(folder, path.stem, open_store(path).manifest),
    }


def _describe_wikidata(folder: DataFolder, path: Path) -> Row:
    """Return the columns of a Wikidata load. Its `name` is that of the dump file."""
    manifest = SITELINKS.read(path)
    columns = {"name": manifest["inputs"][0]["name"], "date": manifest["date"], **manifest["totals"]}
    return columns | {"megabytes": _recorded_megabytes(folder, SITELINKS, path, "wikidata")}


def _describe_annotator(folder: DataFolder, path: Path) -> Row:
    """Return the columns of the fit at `annotators/LANG/METHOD`. `pool` lists the other wikis that it uses."""
    lang = path.parent.name
    method = path.name
    manifest = manifest_of(folder, lang, method)
    columns = {"method": method, "pool": " ".join(manifest.get("pool", ())) or None, "date": manifest.get("date")}
    refit_command = folder.command(f"fit {method} --lang {lang}")
    # A fit from an earlier release may lack a later feature.
    addition = what_a_refit_adds(manifest)
    note = f"{refit_command} adds {addition}" if addition else None
    return columns | {"megabytes": _megabytes(path), "note": note}


def _describe_embeddings(folder: DataFolder, path: Path) -> Row:
    """Return the columns of a table of entity vectors. `folder` is unused, but every `_Entry.describe` takes it."""
    settings = EMBEDDINGS.read(path)["settings"]
    return {"method": settings["method"], "encoder": settings.get("encoder"), "megabytes": _megabytes(path)}


def _describe_model(folder: DataFolder, path: Path) -> Row:
    """Return the columns of a classifier. `folder` is unused, but every `_Entry.describe` takes it."""
    manifest = MODEL.read(path)
    settings = Settings(**manifest["settings"])
    embeddings = manifest.get("embeddings") or {}
    return {
        "recipe": settings.recipe,
        "encoder": settings.text_encoder,
        "embeddings": embeddings.get("name"),
        "megabytes": _megabytes(path),
        "note": f"adapted to {', '.join(manifest['adapted'])}" if manifest.get("adapted") else None,
    }


def _entries(folder: DataFolder) -> Iterator[_Entry]:
    """Yield every artifact and store in the data folder, in the order of the result's rows."""
    for lang in folder.languages():
        yield _Entry("language", lang, folder.current(lang), _describe_language)
    for lang in folder.stores():
        if not folder.is_built(lang):
            yield _Entry("store", lang, folder.store(lang), _describe_store)
    if (folder.wikidata / "current").exists():
        yield _Entry("wikidata", "wikidata", folder.wikidata / "current", _describe_wikidata)
    # A fit is in annotators/LANG/METHOD. A folder whose name starts with a dot is unfinished.
    for manifest in sorted(folder.root.glob(f"annotators/*/[!.]*/{MANIFEST}")):
        fit = manifest.parent
        if fit.name in fitting_names() or fit.name.startswith(NAMED_FIT_PREFIX):  # those that `mboe fit` makes
            yield _Entry("annotator", fit.parent.name, fit, _describe_annotator)
    for name in folder.names("embeddings"):
        yield _Entry("embeddings", name, folder.embeddings(name), _describe_embeddings)
    for name in folder.names("models"):
        yield _Entry("model", name, folder.model(name), _describe_model)
    if folder.is_export:
        yield _Entry("model", folder.root.name, folder.root, _describe_model)


def _verify_checksums(kind: str, path: Path) -> str:
    """Compare an entry's files with their checksums, and return "intact", "damaged" or "no checksums".

    The artifacts inside the entry are checked too, such as a build's index or an export's names. Each changed file of
    an artifact gets a warning.
    """
    if kind == "store":
        store = open_store(path)
        if store.changed_arrays():
            return DAMAGED
        return "intact" if store.manifest["checksums"] else "no checksums"
    artifact_kind = kind_of(path.name) if kind == "annotator" else _KINDS[kind]
    # `trusts_stamps=False` reads every file, even one whose size and modification time are unchanged.
    changed = artifact_kind.damaged_files(path, trusts_stamps=False)
    for inner in artifacts_inside(path):
        # `growing` names the files of vectors, which may have been appended to since they were written.
        changed += changed_files(inner, EMBEDDINGS.growing, trusts_stamps=False)
    for file in changed:
        warn(f"{file} is not what was written. Copy it again, or delete it and run the command that made it.")
    return DAMAGED if changed else "intact"


def _rows(folder: DataFolder, verify: bool) -> Iterator[Row]:
    """Yield each entry's row. One that cannot be read gets a warning and a `note`, and does not stop the listing."""
    for entry in _entries(folder):
        try:
            columns = entry.describe(folder, entry.path)
            if verify:
                columns["files"] = _verify_checksums(entry.kind, entry.path)
        except TooNewError:
            # A later release of mboe wrote the entry. That is not damage, so it does stop the listing.
            raise
        except (MboeError, KeyError, TypeError) as error:
            if isinstance(error, MboeError):
                note = str(error)
            else:  # the manifest lacks a field, or has one of the wrong type
                note = f"The manifest of {entry.path} is damaged. Copy it again."
            warn(note)
            columns = {"note": note}
            if verify:
                columns["files"] = DAMAGED
        yield {"kind": entry.kind, "name": entry.name} | columns


def inventory(folder: DataFolder, verify: bool = False) -> pl.DataFrame:
    """Return a row for each thing in the data folder, and warn of any damage.

    With `verify`, every file is read, and the column `files` says whether each row's files are intact.
    """
    rows = list(_rows(folder, verify))
    if not rows:
        raise folder.nothing_built()
    # The catalog is the DuckDB file that has a view for each table.
    if fault := catalog_fault(folder):
        refresh_command = folder.command("info --refresh")
        warn(f"{folder.catalog} {fault}. {refresh_command} mends it, as does any command that writes there.")
    # The language links are listed after the rows about wikis, which come first.
    wiki_row_count = sum(row["kind"] in ("language", "store", "wikidata") for row in rows)
    try:
        link_rows = [{"kind": "language links", **pair} for pair in language_links(folder)]
        rows = rows[:wiki_row_count] + link_rows + rows[wiki_row_count:]
    except (MboeError, KeyError, duckdb.IOException, duckdb.InvalidInputException):
        verify_command = folder.command("info --verify")
        warn(f"The language links are not counted, as a build cannot be read. {verify_command} says which.")
    # Each kind has its own columns, so polars must look at every row to find them all.
    return pl.DataFrame(rows, infer_schema_length=None)
