"""All that compiled code takes from a pack as a position, or reads as UTF-8. A fault raises ValueError."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Meta, Struct

from mboe_annotate.damage import Checks, wikifier_value_checks
from mboe_annotate.entity_types.kinds import CALENDAR, KINDS, SOURCES
from mboe_annotate.entity_types.name_parts import is_sound
from mboe_annotate.wifi.features import OF_LINK, OF_SENSE
from mboe_annotate.wifi.trees import MAX_LEAVES
from mboe_core.arrays import Array
from mboe_core.saving.artifacts import Artifact
from mboe_core.saving.store_checks import are_starts, are_strings, is_sorted, is_within
from mboe_dictionaries.matcher.occurrences import CASES

Count = Annotated[int, Meta(ge=0)]
# Following a redirect doubles the steps taken each time, so this many reach the end of any chain that has one.
_DOUBLINGS = 32


class Origin(Struct):
    wiki: Annotated[str, Meta(pattern=r"\A\w{1,64}\Z")]
    date: Annotated[str, Meta(pattern=r"\A[0-9-]{1,16}\Z")] | None
    inputs: list[dict[str, Any]]


class Totals(Struct):
    articles: Count
    articles_with_qid: Count
    redirects: Count
    texts: Count
    links: Count
    mentions: Count
    candidates: Count


class Settings(Struct):
    rules: Count


class Build(Origin):
    lang: str
    identity: str
    mboe: str
    settings: Settings
    totals: Totals


class Store(Origin):
    lang: str
    settings: Settings


class Wikifier(Origin):
    identity: str
    pool: list[str]
    uses_types: bool
    thresholds: dict[str, Annotated[float, Meta(ge=0, le=1)]]
    scores: list[dict[str, Any]]
    disambiguator_features: list[str]
    detector_features: list[str]


class Types(Struct):
    identity: str
    summary: list[dict[str, Any]]
    short_names: dict[str, dict[str, Annotated[float, Meta(gt=0)]]]


class Index(Struct):
    languages: list[str]
    letters: Annotated[str, Meta(max_length=1000)]


def check_fields(what: str, manifest: Mapping[str, Any], fields: type) -> None:
    try:
        msgspec.convert(manifest, fields)
    except msgspec.ValidationError as error:
        raise ValueError(f"the manifest of its {what} is wrong ({str(error)[:200]})") from error


def require(what: str, checks: Checks) -> None:
    """A check relies on those before it."""
    for name, holds in checks:
        if not holds:
            raise ValueError(f"{name} in its {what} is damaged")


def _have(arrays: Mapping[str, Array], dtype: str, names: str, length: int | None = None) -> Checks:
    for name in names.split():
        yield name, name in arrays and arrays[name].dtype == dtype and arrays[name].ndim == 1
        yield name, length is None or len(arrays[name]) == length


def _strings(arrays: Mapping[str, Array], name: str, count: int) -> Checks:
    yield from _have(arrays, "u1", name)
    yield from _have(arrays, "<i8", f"{name}_offsets")
    yield name, are_strings(arrays[name], arrays[f"{name}_offsets"], count)


def _has_no_circle(next_page: Array) -> bool:
    redirects = np.flatnonzero(next_page >= 0)
    ahead = np.append(next_page, -1)
    for _ in range(_DOUBLINGS):
        if not len(redirects := redirects[ahead[redirects] >= 0]):
            return True
        ahead[redirects] = ahead[ahead[redirects]]
    return False


def _is_row_or_none(rows: Array, count: int) -> bool:
    return not len(rows) or (int(rows.min()) >= -1 and int(rows.max()) < count)


def index_checks(index: Artifact, store: Mapping[str, Array]) -> Checks:
    check_fields("index", index.manifest, Index)
    arrays = index.arrays
    yield from _have(arrays, "<i8", "page_id placed_item outlink term_starts")
    pages = len(arrays["page_id"])
    yield from _have(arrays, "<i8", "item", pages)
    yield from _have(arrays, "<i4", "next_page popularity", pages)
    yield from _have(arrays, "?", "is_broken is_disambiguation", pages)
    yield from _have(arrays, "<i4", "name_starts outlink_starts langlink_starts", pages + 1)
    yield from _have(arrays, "<i4", "name_links posting title_slots")
    yield from _have(arrays, "<i2", "langlink_language")
    of_strings = {"name": "name_links", "placed_title": "placed_item", "langlink_title": "langlink_language"}
    for name, beside in ({"title": "page_id", "lead": "page_id"} | of_strings).items():
        yield from _strings(arrays, name, len(arrays[beside]))
    yield "term_starts", len(arrays["term_starts"]) > 0 and are_starts(arrays["term_starts"], len(arrays["posting"]))
    yield from _strings(arrays, "term", len(arrays["term_starts"]) - 1)
    for what, rows in (("name", "name_links"), ("outlink", "outlink"), ("langlink", "langlink_language")):
        yield f"{what}_starts", are_starts(arrays[f"{what}_starts"], len(arrays[rows]))
    yield "page_id", is_sorted(arrays["page_id"]) and bool(np.isin(store["page_id"], arrays["page_id"]).all())
    # A search goes round the table until it meets an empty slot.
    yield "title_slots", is_within(arrays["title_slots"], pages + 1) and 0 in arrays["title_slots"]
    yield "posting", is_within(arrays["posting"], pages)
    yield "langlink_language", is_within(arrays["langlink_language"], len(index.manifest["languages"]))
    yield "next_page", _is_row_or_none(arrays["next_page"], pages) and _has_no_circle(arrays["next_page"])


def title_checks(titles: Artifact) -> Checks:
    yield from _have(titles.arrays, "<i8", "item")
    yield from _strings(titles.arrays, "title", len(titles["item"]))


def types_checks(types: Artifact) -> Checks:
    check_fields("types", types.manifest, Types)
    arrays = types.arrays
    yield "short_names", is_sound(types.manifest["short_names"])
    yield from _have(arrays, "<i8", "page_ids items bearers")
    entities = len(arrays["page_ids"])
    forms = len(arrays["bearers"])
    for dtype, names in (("i1", "kinds sources"), ("<f4", "confidence"), ("<i4", "links"), ("u1", "describes_people")):
        yield from _have(arrays, dtype, names, entities)
    for dtype, names in (("<u8", "surnames"), ("<f4", "bearer_shares"), ("<i4", "bearer_links")):
        yield from _have(arrays, dtype, names, forms)
    yield from _have(arrays, "<i4", "item_rows", len(arrays["items"]))
    for dtype, names in (
        ("<u8", "given_names honorifics"),
        ("u1", "beside_people"),
        ("i1", "kinds_inside kinds_beside"),
    ):
        yield from _have(arrays, dtype, names)
    for name in ("kinds_inside", "kinds_beside"):
        yield name, len(arrays[name]) > 0 and len(arrays[name]) % CALENDAR == 0
    yield "beside_people", len(arrays["beside_people"]) > 0
    for name, stop in (("kinds", len(KINDS)), ("sources", len(SOURCES)), ("item_rows", entities)):
        yield name, is_within(arrays[name], stop)


def _tree_checks(wikifier: Artifact, model: str, known: tuple[str, ...]) -> Checks:
    names = wikifier.manifest[f"{model}_features"]
    arrays = wikifier.arrays
    yield f"{model}_features", bool(names) and set(names) <= set(known)
    trees = len(arrays.get(f"{model}_value", ()))
    for part, dtype in (("feature", "<i4"), ("threshold", "<f4"), ("remaining", "<u4"), ("value", "<f8")):
        name = f"{model}_{part}"
        width = MAX_LEAVES - (part != "value")
        yield name, name in arrays and arrays[name].dtype == dtype and arrays[name].shape == (trees, width)
    yield f"{model}_feature", is_within(arrays[f"{model}_feature"], len(names))


def wikifier_checks(wikifier: Artifact, store: Mapping[str, Array]) -> Checks:
    check_fields("wikifier", wikifier.manifest, Wikifier)
    arrays = wikifier.arrays
    keys = len(store["forms"])
    candidates = len(store["entity"])
    entities = len(store["page_id"])
    yield "thresholds", wikifier.manifest["thresholds"].keys() >= {"wifi", "most common sense"}
    yield from _have(arrays, "<i4", "seen linked", keys * len(CASES))
    yield from _have(arrays, "<i4", "links capitalised", candidates)
    yield from _have(arrays, "?", "is_name", candidates)
    yield from _have(arrays, "<i4", "degree", entities)
    yield from _have(arrays, "<i8", "inlink_starts", entities + 1)
    yield from _have(arrays, "<i4", "words inlinks")
    yield from _have(arrays, "?", "hidden")
    yield from wikifier_value_checks(wikifier)
    yield "words", len(arrays["words"]) > 1 and len(arrays["words"]).bit_count() == 1
    if "neighbours" in arrays:
        yield from _have(arrays, "<u8", "neighbours")
        yield "neighbours", len(arrays["neighbours"]) > 0
    yield from _tree_checks(wikifier, "disambiguator", OF_SENSE)
    yield from _tree_checks(wikifier, "detector", OF_LINK)


def check_table(path: Path, name: str) -> None:
    """Arrow takes a Parquet file's strings on trust."""
    try:
        for batch in pq.ParquetFile(path, pre_buffer=False).iter_batches(1 << 12, use_threads=False):
            batch.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"its {name} cannot be read") from error
