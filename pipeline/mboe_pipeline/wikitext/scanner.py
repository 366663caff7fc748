"""The scanner as Python sees it: a column of wikitext in, columns of prose and links out."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import room_for
from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.unicode import unstable_under
from mboe_core.native.utf8 import byte_at, copy, find_word
from mboe_pipeline.site import Site
from mboe_pipeline.wikitext import page, syntax
from mboe_pipeline.wikitext.blocks import prose
from mboe_pipeline.wikitext.links import link
from mboe_pipeline.wikitext.page import OPEN_LINK, Buffers, Links, State
from mboe_pipeline.wikitext.preprocess import preprocess
from mboe_pipeline.wikitext.syntax import MAX_PLACEHOLDERS, Syntax
from mboe_pipeline.wikitext.titles import MAX_TITLE_BYTES, parse_title, write_title

DROPPED_LINKS = {
    syntax.FILE: "links to files",
    syntax.CATEGORY: "categories whose name is invalid or comes from a template",
    syntax.NAMESPACE: "links to other namespaces",
    syntax.LANGUAGE: "links to other wikis",
    syntax.INTERWIKI: "links to other wikis",
    syntax.SAME_PAGE: "links within a page",
    syntax.COMPUTED: "links whose target comes from a template",
    syntax.INVALID: "links that MediaWiki rejects",
}
SKIPPED_PAGES = {
    page.TOO_LARGE: f"texts over {page.MAX_PAGE_BYTES >> 20} MiB",
    page.TOO_DEEP: "texts past the limits of nesting",
}
# Preprocessing can double a page by escaping it, and templates add their budget.
GROWTH = 2 + page.MAX_EXPANSION
SHORTEST_LINK = len("[[a]]")


@routine
def to_code_points(text: Array, origin: int, stop: int, links: Links, first: int, last: int) -> None:
    """Turn the byte offsets of a page's prose links, which ascend, into offsets in its characters."""
    at = origin
    count = 0
    for row in range(first, last):
        for offsets in (links.start, links.stop):
            until = min(offsets[row], stop) if links.anchors.offsets[row] < links.anchors.offsets[row + 1] else at
            for byte in range(at, until):
                count += byte_at(text, byte) & 0xC0 != 0x80
            offsets[row] = count
            at = max(at, until)


@routine
def links_aside(rules: Syntax, buffers: Buffers, links: Links, text: Array, state: State) -> None:
    """Read the links of every queued span, using the room after the page's text for their labels."""
    end = state.end
    done = 0
    while done < state.asides:
        before = buffers.asides[done, 0]
        stop = buffers.asides[done, 1]
        context = buffers.asides[done, 2]
        at = find_word(buffers.work, OPEN_LINK, before, stop)
        while at < stop:
            state.base = state.floor = state.end = end
            before = max(link(rules, buffers, links, text, state, (before, at, stop), context), at + 2)
            at = find_word(buffers.work, OPEN_LINK, before, stop)
        done += 1
    state.end = end


@kernel
def scan_pages(
    rules: Syntax, buffers: Buffers, sources: Strings, texts: Strings, links: Links, states: Array, outcomes: Array
) -> None:
    state = states[0]
    for number in range(len(sources.offsets) - 1):
        start = sources.offsets[number]
        stop = sources.offsets[number + 1]
        origin = state.end
        state.page = number
        state.base = origin
        state.floor = origin
        state.hole = -1
        state.head = state.asides = state.depth = state.refs = state.disambiguation = 0
        state.infobox = state.infobox_settled = 0
        state.side = GROWTH * (stop - start) + page.EXPANSION_SLACK + 1
        state.budget = page.MAX_EXPANSION * (stop - start) + page.EXPANSION_SLACK
        if outcomes[number, 0] == page.REDIRECT:
            pass
        elif stop - start > page.MAX_PAGE_BYTES:
            outcomes[number, 0] = page.TOO_LARGE
        elif not preprocess(rules, buffers, state, sources.data, start, stop):
            outcomes[number, 0] = page.TOO_DEEP
        else:
            first = state.links
            prose(rules, buffers, links, texts.data, state)
            to_code_points(texts.data, origin, state.end, links, first, state.links)
            outcomes[number, 1] = state.disambiguation
            outcomes[number, 2] = state.links - first
            links_aside(rules, buffers, links, texts.data, state)
        texts.offsets[number + 1] = state.end
        buffers.infoboxes.offsets[number + 1] = buffers.infoboxes.offsets[number] + state.infobox


@kernel
def normalise_all(rules: Syntax, targets: Strings, source: Array, title: Array, out: Strings) -> None:
    for row in range(len(targets.offsets) - 1):
        size = copy(targets.data, targets.offsets[row], targets.offsets[row + 1], source, 0)
        kind, first, last = parse_title(rules.names, source, 0, size, title)
        at = out.offsets[row]
        if kind == syntax.ARTICLE:
            at = write_title(rules.initials, title, first, last, out.data, at)
        out.offsets[row + 1] = at


def _composed(titles: pa.Array) -> pa.Array:
    flags = strings.holding(strings.from_arrow(titles), unstable_under("NFC"))
    return strings.redo(titles, flags, titles, lambda title: unicodedata.normalize("NFC", title))


@dataclass(frozen=True)
class Scanned:
    texts: pa.Array
    has_prose: Array
    is_disambiguation: Array
    links: pa.Table  # page (a position in the batch), anchor, target, context, start, stop
    categories: pa.Table  # page, category
    infoboxes: pa.Array  # empty for a page that has none
    dropped: Counter[str]


class Scanner:
    def __init__(self, site: Site) -> None:
        self._syntax = syntax.compile_syntax(site)
        words = "|".join(map(re.escape, site.redirect_words))
        self._redirect = rf"(?i)^\s*(?:{words})\s*:?\s*\[\[(?P<target>[^\n]*?)(?:\|[^\n]*?)?\]\]"

    def scan(self, wikitexts: pa.Array, skip: Array | None = None) -> Scanned:
        """Scan every page but the redirects, which `skip` marks."""
        sources = strings.from_arrow(wikitexts)
        count = len(wikitexts)
        sizes = np.diff(sources.offsets)
        sizes = np.where((sizes > 0) & (sizes <= page.MAX_PAGE_BYTES), GROWTH * sizes + page.EXPANSION_SLACK + 1, 0)
        largest = int(sizes.max(initial=0)) + 1
        total = int(sizes.sum()) + 1
        buffers = Buffers(
            work=room_for(2 * largest, np.uint8),
            asides=room_for(3 * largest, np.int64).reshape(-1, 3),
            frames=np.empty((page.MAX_DEPTH + 2, 5), np.int64),
            closers=np.full((syntax.TAG_COUNT, 2), -1, np.int64),
            spans=np.empty((MAX_PLACEHOLDERS, 2), np.int64),
            title=room_for(3 * largest, np.uint8),
            infoboxes=strings.allocate(count, 2 * MAX_TITLE_BYTES * count),
        )
        # An entity can be a fifth longer in UTF-8 than it was as markup.
        rows = total // SHORTEST_LINK + 1
        room = total * 5 // 4 + 8
        texts = strings.allocate(count, room)
        links = Links(
            room_for(rows, np.int32),
            strings.allocate(rows, room),
            strings.allocate(rows, room),
            room_for(rows, np.int8),
            room_for(rows, np.int64),
            room_for(rows, np.int64),
            np.zeros(syntax.LOCAL, np.int64),
            room_for(rows, np.int32),
            strings.allocate(rows, room),
        )
        states = np.zeros(1, page.STATE)
        outcomes = np.zeros((count, 3), np.int64)
        if skip is not None:
            outcomes[skip, 0] = page.REDIRECT
        scan_pages(self._syntax, buffers, sources, texts, links, states, outcomes)

        dropped: Counter[str] = Counter()
        for kind, reason in DROPPED_LINKS.items():
            dropped[reason] += int(links.dropped[kind])
        for outcome, reason in SKIPPED_PAGES.items():
            dropped[reason] += int((outcomes[:, 0] == outcome).sum())
        has_prose = (np.diff(texts.offsets) > 0) | (outcomes[:, 2] > 0)
        found = _link_table(links, int(states["links"][0]))
        categories = _category_table(links, int(states["categories"][0]))
        infoboxes = _composed(strings.to_arrow(buffers.infoboxes))
        return Scanned(strings.to_arrow(texts), has_prose, outcomes[:, 1] > 0, found, categories, infoboxes, +dropped)

    def redirects(self, wikitexts: pa.Array) -> pa.Array:
        """The title that each text redirects to: empty if that is no article here, and null if it is no redirect."""
        targets = pc.struct_field(pc.extract_regex(wikitexts, self._redirect), "target")
        sources = strings.from_arrow(targets.fill_null(""))
        longest = strings.longest(sources)
        out = strings.allocate(len(targets), 2 * len(sources.data) + 4 * len(targets))
        normalise_all(self._syntax, sources, np.empty(longest, np.uint8), np.empty(3 * longest + 8, np.uint8), out)
        return _composed(strings.to_arrow(out, present=np.asarray(targets.is_valid())))


def _link_table(links: Links, count: int) -> pa.Table:
    context = links.context[:count]
    elsewhere = context != page.PROSE
    return pa.table(
        {
            "page": links.page[:count],
            "anchor": strings.to_arrow(links.anchors, count),
            "target": _composed(strings.to_arrow(links.targets, count)),
            "context": pa.DictionaryArray.from_arrays(context, pa.array(page.CONTEXTS)),
            "start": pa.array(links.start[:count].astype(np.int32), mask=elsewhere),
            "stop": pa.array(links.stop[:count].astype(np.int32), mask=elsewhere),
        }
    )


def _category_table(links: Links, count: int) -> pa.Table:
    names = _composed(strings.to_arrow(links.categories, count))
    return pa.table({"page": links.category_page[:count], "category": names})
