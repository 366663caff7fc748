"""What a data folder holds."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from mboe_core.artifacts import MANIFEST
from mboe_core.catalog import BUILD, RULES, SITELINKS, damaged_files
from mboe_core.folder import DataFolder
from mboe_core.progress import warn
from mboe_dictionaries.entities.language_links import language_links
from mboe_dictionaries.store import open_store
from mboe_train.model.settings import Settings


def _megabytes(folder: Path) -> float:
    return round(sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6, 1)


def _recorded_megabytes(version: Path, manifest: dict[str, Any]) -> float:
    """The size of a build or a load, with that of its index if it has one."""
    manifests = [manifest, *(json.loads(path.read_bytes()) for path in version.glob(f"index/{MANIFEST}"))]
    return round(sum(sum(own["sizes"].values()) for own in manifests) / 1e6, 1)


def _warn_of_damage(version: Path, manifest: dict[str, Any], command: str) -> None:
    for path in damaged_files(version, manifest):
        warn(f"{path} is missing or damaged. Run `{command}` again.")


def _note_on_rules(lang: str, manifest: dict[str, Any]) -> str | None:
    gains = [gain for rules, gain in RULES.items() if rules > manifest["settings"]["rules"]]
    return f"built under older rules; `mboe build {lang}` adds {'; '.join(gains)}" if gains else None


def _rows(folder: DataFolder) -> Iterator[dict[str, Any]]:
    langs = folder.languages()
    for lang in langs:
        manifest = BUILD.read(folder.current(lang))
        _warn_of_damage(folder.current(lang), manifest, f"mboe build {lang}")
        totals = {
            name: manifest["totals"][name]
            for name in ("articles", "articles_with_qid", "redirects", "links", "mentions")
        }
        about = {"wiki": manifest["wiki"], "date": manifest["date"], **totals}
        megabytes = _recorded_megabytes(folder.current(lang), manifest)
        yield {
            "kind": "language",
            "name": lang,
            **about,
            "megabytes": megabytes,
            "note": _note_on_rules(lang, manifest),
        }
    for lang in sorted(set(folder.stores()) - set(langs)):
        megabytes = round(folder.store(lang).stat().st_size / 1e6, 1)
        note = _note_on_rules(lang, open_store(folder.store(lang)).manifest)
        yield {"kind": "store", "name": lang, "megabytes": megabytes, "note": note}
    if (folder.wikidata / "current").exists():
        manifest = SITELINKS.read(folder.wikidata / "current")
        _warn_of_damage(folder.wikidata / "current", manifest, "mboe wikidata")
        megabytes = _recorded_megabytes(folder.wikidata / "current", manifest)
        about = {"date": manifest["date"], **manifest["totals"], "megabytes": megabytes}
        yield {"kind": "wikidata", "name": manifest["inputs"][0]["name"], **about}
    yield from ({"kind": "language links", **pair} for pair in language_links(folder))
    for manifest_file in sorted(folder.root.glob(f"annotators/*/[!.]*/{MANIFEST}")):
        path, manifest = manifest_file.parent, json.loads(manifest_file.read_bytes())
        about = {"method": path.name, "pool": " ".join(manifest.get("pool", ())) or None, "date": manifest.get("date")}
        yield {"kind": "annotator", "name": path.parent.name, **about, "megabytes": _megabytes(path)}
    for kind, plural, shown in (
        ("embeddings", "embeddings", ("method", "encoder")),
        ("model", "models", ("recipe", "encoder", "embeddings")),
    ):
        for name in folder.names(plural):
            path = folder.root / plural / name
            manifest = json.loads((path / MANIFEST).read_bytes())
            settings = manifest["settings"] | {"embeddings": (manifest.get("embeddings") or {}).get("name")}
            if kind == "model":
                settings["encoder"] = Settings(**manifest["settings"]).text_encoder
            yield {
                "kind": kind,
                "name": name,
                **{key: settings.get(key) for key in shown},
                "megabytes": _megabytes(path),
            }


def inventory(folder: DataFolder) -> pl.DataFrame:
    if rows := list(_rows(folder)):
        return pl.DataFrame(rows, infer_schema_length=None)
    raise folder.nothing_built()
