"""What a data folder holds."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from mboe_annotate.fits.saved import kind_of, manifest_of
from mboe_annotate.methods import fitting_names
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
_KINDS = {"language": BUILD, "wikidata": SITELINKS, "embeddings": EMBEDDINGS, "model": MODEL}


def _megabytes(folder: Path) -> float:
    return round(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6, 1)


def _recorded_megabytes(folder: DataFolder, kind: Kind, version: Path, command: str) -> float:
    """The size of a build or a load, with that of its index if it has one."""
    if cut := kind.damaged_files(version):
        in_all = f" ({len(cut):,} files in all)" if len(cut) > 1 else ""
        warn(f"{cut[0]} is missing or damaged{in_all}. Run {folder.command(command)} again.")
    return round(sum(kind.read(version)["sizes"].values()) / 1e6 + _megabytes(version / "index"), 1)


def _note_on_rules(folder: DataFolder, lang: str, manifest: dict[str, Any]) -> str | None:
    gains = [gain for rules, gain in RULES.items() if rules > manifest["settings"]["rules"]]
    return f"built under older rules; {folder.command(f'build {lang}')} adds {'; '.join(gains)}" if gains else None


def _language(folder: DataFolder, path: Path) -> Row:
    manifest = BUILD.read(path)
    totals = {
        name: manifest["totals"][name] for name in ("articles", "articles_with_qid", "redirects", "links", "mentions")
    }
    megabytes = _recorded_megabytes(folder, BUILD, path, f"build {manifest['lang']}")
    note = _note_on_rules(folder, manifest["lang"], manifest)
    if "pulled" in manifest:
        note = f"pulled, {'with' if manifest['pulled']['tables'] else 'without'} its tables"
    return {"wiki": manifest["wiki"], "date": manifest["date"], **totals, "megabytes": megabytes, "note": note}


def _store(folder: DataFolder, path: Path) -> Row:
    return {
        "megabytes": round(path.stat().st_size / 1e6, 1),
        "note": _note_on_rules(folder, path.stem, open_store(path).manifest),
    }


def _wikidata(folder: DataFolder, path: Path) -> Row:
    manifest = SITELINKS.read(path)
    about = {"name": manifest["inputs"][0]["name"], "date": manifest["date"], **manifest["totals"]}
    return about | {"megabytes": _recorded_megabytes(folder, SITELINKS, path, "wikidata")}


def _annotator(folder: DataFolder, path: Path) -> Row:
    lang = path.parent.name
    manifest = manifest_of(folder, lang, path.name)
    about = {"method": path.name, "pool": " ".join(manifest.get("pool", ())) or None, "date": manifest.get("date")}
    command = folder.command(f"fit {path.name} --lang {lang}")
    gain = what_a_refit_adds(manifest)
    note = f"{command} adds {gain}" if gain else None
    return about | {"megabytes": _megabytes(path), "note": note}


def _embeddings(folder: DataFolder, path: Path) -> Row:
    settings = EMBEDDINGS.read(path)["settings"]
    return {"method": settings["method"], "encoder": settings.get("encoder"), "megabytes": _megabytes(path)}


def _model(folder: DataFolder, path: Path) -> Row:
    manifest = MODEL.read(path)
    settings = Settings(**manifest["settings"])
    embeddings = (manifest.get("embeddings") or {}).get("name")
    return {
        "recipe": settings.recipe,
        "encoder": settings.text_encoder,
        "embeddings": embeddings,
        "megabytes": _megabytes(path),
        "note": f"adapted to {', '.join(manifest['adapted'])}" if manifest.get("adapted") else None,
    }


def _artifacts(folder: DataFolder) -> Iterator[tuple[str, str, Path, Callable[[DataFolder, Path], Row]]]:
    """The kind, the name and the place of each, and what describes it."""
    yield from (("language", lang, folder.current(lang), _language) for lang in folder.languages())
    yield from (("store", lang, folder.store(lang), _store) for lang in folder.stores() if not folder.is_built(lang))
    if (folder.wikidata / "current").exists():
        yield "wikidata", "wikidata", folder.wikidata / "current", _wikidata
    fits = (path.parent for path in sorted(folder.root.glob(f"annotators/*/[!.]*/{MANIFEST}")))
    yield from (("annotator", path.parent.name, path, _annotator) for path in fits if path.name in fitting_names())
    yield from (("embeddings", name, folder.embeddings(name), _embeddings) for name in folder.names("embeddings"))
    yield from (("model", name, folder.model(name), _model) for name in folder.names("models"))
    if folder.is_export:
        yield "model", folder.root.name, folder.root, _model


def _verdict(kind: str, path: Path) -> str:
    """Read all of an artifact, and of those inside it, such as a build's index or an export's names."""
    if kind == "store":
        store = open_store(path)
        return DAMAGED if store.changed_arrays() else "intact" if store.manifest["checksums"] else "no checksums"
    saved = kind_of(path.name) if kind == "annotator" else _KINDS[kind]
    changed = saved.damaged_files(path, trusts_stamps=False)
    for inner in artifacts_inside(path):
        changed += changed_files(inner, EMBEDDINGS.growing, trusts_stamps=False)
    for file in changed:
        warn(f"{file} is not what was written. Copy it again, or delete it and run the command that made it.")
    return DAMAGED if changed else "intact"


def _rows(folder: DataFolder, verify: bool) -> Iterator[Row]:
    for kind, name, path, describe in _artifacts(folder):
        row = {"kind": kind, "name": name}
        try:
            row |= describe(folder, path) | ({"files": _verdict(kind, path)} if verify else {})
        except TooNewError:
            raise
        except (MboeError, KeyError, TypeError) as error:
            note = str(error) if isinstance(error, MboeError) else f"The manifest of {path} is damaged. Copy it again."
            warn(note)
            row |= {"note": note} | ({"files": DAMAGED} if verify else {})
        yield row


def inventory(folder: DataFolder, verify: bool = False) -> pl.DataFrame:
    if not (rows := list(_rows(folder, verify))):
        raise folder.nothing_built()
    if fault := catalog_fault(folder):
        refresh = folder.command("info --refresh")
        warn(f"{folder.catalog} {fault}. {refresh} mends it, as does any command that writes there.")
    at = sum(row["kind"] in ("language", "store", "wikidata") for row in rows)
    try:
        rows[at:at] = [{"kind": "language links", **pair} for pair in language_links(folder)]
    except (MboeError, KeyError, duckdb.IOException, duckdb.InvalidInputException):
        verify_command = folder.command("info --verify")
        warn(f"The language links are not counted, as a build cannot be read. {verify_command} says which.")
    return pl.DataFrame(rows, infer_schema_length=None)
