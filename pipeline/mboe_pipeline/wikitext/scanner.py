"""The wikitext scanner's entry point: a column of pages goes in, and columns of prose, links and categories come out.

`Scanner` allocates the buffers and calls the kernel `scan_pages`, which takes each page through three steps:

1. `preprocess` copies the page to `buffers.work`, expanding or removing its templates, references and comments.
2. `write_prose` appends the page's plain text to the output, and records the links in that text.
3. `read_aside_links` records the links of the *asides*, which the first two steps queued. These are the spans of `work`
   whose links count but whose text is left out: references, tables, captions and templates' arguments.

A link's *anchor* is the text that it shows, and its *context* says whether it is in prose or in which kind of aside.
`Strings` is a column of UTF-8 strings, as `data` and `offsets`. `rules` is the wiki's compiled settings. `state` is a
record of the scanner's variables, `buffers` its scratch arrays, and `links` the output columns (see `page.py`).
"""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.arrays import scratch_array
from mboe_core.native import strings
from mboe_core.native.jit import Array, kernel, routine
from mboe_core.native.strings import Strings
from mboe_core.native.unicode import unstable_under
from mboe_core.native.utf8 import character_count, copy, find_word
from mboe_pipeline.site import Site
from mboe_pipeline.wikitext import page, syntax
from mboe_pipeline.wikitext.blocks import write_prose
from mboe_pipeline.wikitext.links import read_link
from mboe_pipeline.wikitext.page import OPEN_LINK, Buffers, Links, State
from mboe_pipeline.wikitext.preprocess import preprocess
from mboe_pipeline.wikitext.syntax import MAX_PLACEHOLDERS, Syntax
from mboe_pipeline.wikitext.titles import MAX_TITLE_BYTES, parse_title, write_title

# How the build's summary describes what was left out.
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
# The factor by which preprocessing can enlarge a page. Escaping can double it, and templates add their budget.
MAX_GROWTH = 2 + page.MAX_EXPANSION
SHORTEST_LINK = len("[[a]]")
# The columns of `page_results`, which has a row for each page. The outcome is `page.SCANNED` or a reason for skipping.
OUTCOME, IS_DISAMBIGUATION, PROSE_LINK_COUNT = range(3)


@routine
def to_character_offsets(
    text: Array, page_start: int, page_stop: int, links: Links, first_row: int, stop_row: int
) -> None:
    """Convert the spans of a page's prose links from bytes of the batch's `text` to characters of the page, in place.

    The page is `text[page_start:page_stop]`, and its links are the rows from `first_row` up to `stop_row`. They are in
    the order of the text, so one pass counts the characters. A link without an anchor gets an empty span at the end of
    the previous link.
    """
    position = page_start
    characters = 0
    for row in range(first_row, stop_row):
        has_anchor = links.anchors.offsets[row] < links.anchors.offsets[row + 1]
        for bounds in (links.start, links.stop):
            byte_offset = min(bounds[row], page_stop) if has_anchor else position
            characters += character_count(text, position, byte_offset)
            bounds[row] = characters
            position = max(position, byte_offset)


@routine
def read_aside_links(rules: Syntax, buffers: Buffers, links: Links, text: Array, state: State) -> None:
    """Record the links of every queued aside. Their anchors are built in `text`, in the free space after the prose."""
    prose_end = state.text_end
    aside = 0
    # A link to a file queues its caption, so the queue can grow meanwhile.
    while aside < state.aside_count:
        unread_start = buffers.asides[aside, 0]
        stop = buffers.asides[aside, 1]
        context = buffers.asides[aside, 2]
        link_start = find_word(buffers.work, OPEN_LINK, unread_start, stop)
        while link_start < stop:  # `find_word` returns `stop` when no "[[" is left
            # Each anchor overwrites the one before, which `read_link` has copied to `links` by then. The anchor
            # counts as a new line, and `protected_end` keeps its tidying from deleting any of the prose.
            state.line_start = state.protected_end = state.text_end = prose_end
            # On a few wikis the letters before "[[" join the anchor. They are sought back as far as `unread_start`.
            link_end = read_link(rules, buffers, links, text, state, (unread_start, link_start, stop), context)
            unread_start = max(link_end, link_start + 2)  # `link_end` is -1 if the "[[" opens no link
            link_start = find_word(buffers.work, OPEN_LINK, unread_start, stop)
        aside += 1
    state.text_end = prose_end


@kernel
def scan_pages(
    rules: Syntax, buffers: Buffers, sources: Strings, texts: Strings, links: Links, states: Array, page_results: Array
) -> None:
    """Scan the wikitext of each page in `sources`, filling `texts`, `links`, `buffers.infoboxes` and `page_results`.

    `states` holds one zeroed `State`. A page whose outcome is already `page.REDIRECT` is skipped. Every skipped page
    gets an empty text.
    """
    state = states[0]
    for row in range(len(sources.offsets) - 1):
        start = sources.offsets[row]
        stop = sources.offsets[row + 1]
        text_start = state.text_end

        # Reset all that belongs to one page. The text, the links and the categories run on through the batch.
        state.page = row
        state.line_start = text_start
        state.protected_end = text_start  # tidying deletes no text before this, since links' offsets point there
        state.last_hole = -1  # the latest place in the text where something was removed
        # `depth` counts the open brackets and tags, and `open_refs` the references among them.
        state.work_end = state.aside_count = state.depth = state.open_refs = state.is_disambiguation = 0
        state.infobox_bytes = state.infobox_settled = 0  # an infobox is settled once no later template can replace it
        # Asides are copied to beyond the furthest point that the preprocessed page can reach.
        state.asides_end = MAX_GROWTH * (stop - start) + page.EXPANSION_SLACK + 1
        # The number of bytes that the expansion of templates may write.
        state.budget = page.MAX_EXPANSION * (stop - start) + page.EXPANSION_SLACK

        if page_results[row, OUTCOME] == page.REDIRECT:
            pass
        elif stop - start > page.MAX_PAGE_BYTES:
            page_results[row, OUTCOME] = page.TOO_LARGE
        elif not preprocess(rules, buffers, state, sources.data, start, stop):
            page_results[row, OUTCOME] = page.TOO_DEEP  # the page nests or expands too much
        else:
            first_link = state.link_count
            write_prose(rules, buffers, links, texts.data, state)
            to_character_offsets(texts.data, text_start, state.text_end, links, first_link, state.link_count)
            page_results[row, IS_DISAMBIGUATION] = state.is_disambiguation
            page_results[row, PROSE_LINK_COUNT] = state.link_count - first_link
            read_aside_links(rules, buffers, links, texts.data, state)
        texts.offsets[row + 1] = state.text_end
        # `preprocess` has written the name of the page's infobox. `infobox_bytes` is its length, or 0 for no infobox.
        buffers.infoboxes.offsets[row + 1] = buffers.infoboxes.offsets[row] + state.infobox_bytes


@kernel
def normalise_targets(rules: Syntax, targets: Strings, source: Array, title: Array, out: Strings) -> None:
    """Write each link target to `out` as a normalised title, or as an empty string if it is no article of this wiki.

    `source` and `title` are scratch buffers, for one target before and after normalisation.
    """
    for row in range(len(targets.offsets) - 1):
        size = copy(targets.data, targets.offsets[row], targets.offsets[row + 1], source, 0)
        # Decode and classify the target. Then copy an article's name to `out`, with its first letter capitalised.
        kind, title_start, title_stop = parse_title(rules.names, source, 0, size, title)
        out_end = out.offsets[row]
        if kind == syntax.ARTICLE:
            out_end = write_title(rules.initials, title, title_start, title_stop, out.data, out_end)
        out.offsets[row + 1] = out_end


def _to_nfc(titles: pa.Array) -> pa.Array:
    """Return the titles in Unicode's form NFC. Only the few that hold a character that may change go through Python."""
    may_change = strings.have_any_character(strings.from_arrow(titles), unstable_under("NFC"))
    return strings.recompute_flagged(
        results=titles, flags=may_change, inputs=titles, function=lambda title: unicodedata.normalize("NFC", title)
    )


@dataclass(frozen=True)
class Scanned:
    """The results for a batch of pages. The arrays have a row for each page, and `page` is a position among those."""

    texts: pa.Array
    has_prose: Array  # whether the page has any text, or a link in prose
    is_disambiguation: Array
    links: pa.Table  # page, anchor, target, context, and the anchor's start and stop in characters of the page's text
    categories: pa.Table  # page, category
    infoboxes: pa.Array  # the template's name, which is empty for a page that has none
    dropped: Counter[str]  # the number of links and pages that were left out, by reason


class Scanner:
    """Reads the wikitext of one wiki. Making one compiles the wiki's settings, so keep it for many batches."""

    def __init__(self, site: Site) -> None:
        self._syntax = syntax.compile_syntax(site)
        words = "|".join(map(re.escape, site.redirect_words))
        # Matches "#REDIRECT [[Target]]", in any of the wiki's words for it, and with or without a label.
        self._redirect_regex = rf"(?i)^\s*(?:{words})\s*:?\s*\[\[(?P<target>[^\n]*?)(?:\|[^\n]*?)?\]\]"

    def scan(self, wikitexts: pa.Array, skip: Array | None = None) -> Scanned:
        """Return the prose, links and categories of a batch of pages. The boolean mask `skip` marks the redirects."""
        sources = strings.from_arrow(wikitexts)
        page_count = len(wikitexts)

        # Kernels cannot allocate, so every array is sized for the most that each page can become in preprocessing.
        sizes = np.diff(sources.offsets)
        is_scanned = (sizes > 0) & (sizes <= page.MAX_PAGE_BYTES)
        max_sizes = np.where(is_scanned, MAX_GROWTH * sizes + page.EXPANSION_SLACK + 1, 0)
        max_page_bytes = int(max_sizes.max(initial=0)) + 1
        max_batch_bytes = int(max_sizes.sum()) + 1
        # An HTML entity can be a fifth longer in UTF-8 than it was as markup.
        max_text_bytes = max_batch_bytes * 5 // 4 + 8
        buffers = _allocate_buffers(page_count, max_page_bytes)
        texts = strings.allocate(page_count, max_text_bytes)
        links = _allocate_links(max_batch_bytes // SHORTEST_LINK + 1, max_text_bytes)
        states = np.zeros(1, page.STATE)
        page_results = np.zeros((page_count, 3), np.int64)
        if skip is not None:
            page_results[skip, OUTCOME] = page.REDIRECT

        scan_pages(self._syntax, buffers, sources, texts, links, states, page_results)

        # The one record of `states` now says how many rows of links and of categories were filled.
        return Scanned(
            texts=strings.to_arrow(texts),
            has_prose=(np.diff(texts.offsets) > 0) | (page_results[:, PROSE_LINK_COUNT] > 0),
            is_disambiguation=page_results[:, IS_DISAMBIGUATION] > 0,
            links=_link_table(links, int(states["link_count"][0])),
            categories=_category_table(links, int(states["category_count"][0])),
            infoboxes=_to_nfc(strings.to_arrow(buffers.infoboxes)),
            dropped=_count_dropped(links, page_results[:, OUTCOME]),
        )

    def redirects(self, wikitexts: pa.Array) -> pa.Array:
        """Return the title that each page redirects to.

        The title is null for a page that is no redirect, and empty if the target is no article of this wiki.
        """
        matches = pc.struct_field(pc.extract_regex(wikitexts, self._redirect_regex), "target")
        targets = strings.from_arrow(matches.fill_null(""))
        longest = strings.longest(targets)  # in bytes
        # Decoding HTML entities and capitalising can lengthen a title, so these have space to spare.
        titles = strings.allocate(len(matches), 2 * len(targets.data) + 4 * len(matches))
        source_buffer = np.empty(longest, np.uint8)
        title_buffer = np.empty(3 * longest + 8, np.uint8)
        normalise_targets(self._syntax, targets, source_buffer, title_buffer, titles)
        return _to_nfc(strings.to_arrow(titles, present=np.asarray(matches.is_valid())))


def _allocate_buffers(page_count: int, max_page_bytes: int) -> Buffers:
    """Return the scratch arrays for a batch in which no page is over `max_page_bytes` after preprocessing."""
    # A `scratch_array` is uninitialised, like one from `np.empty`.
    return Buffers(
        work=scratch_array(2 * max_page_bytes, np.uint8),  # the page, and the copies of its asides
        # The queue of asides. A row has a start, a stop and a context.
        asides=scratch_array(3 * max_page_bytes, np.int64).reshape(-1, 3),
        # The preprocessor's stack of open brackets and tags, with room for its root and for one frame too many.
        frames=np.empty((page.MAX_DEPTH + 2, 5), np.int64),
        # A cache of the span of each tag's next closing tag, which is -1 until the first search.
        closing_tags=np.full((syntax.TAG_COUNT, 2), -1, np.int64),
        # The spans of the arguments that one template's expansion used.
        used_arguments=np.empty((MAX_PLACEHOLDERS, 2), np.int64),
        # One decoded title, and each page's infobox name. Decoding and capitalising can lengthen them.
        title=scratch_array(3 * max_page_bytes, np.uint8),
        infoboxes=strings.allocate(page_count, 2 * MAX_TITLE_BYTES * page_count),
    )


def _allocate_links(max_rows: int, max_bytes: int) -> Links:
    """Return output columns for up to `max_rows` links and categories, with `max_bytes` for each column of strings."""
    return Links(
        page=scratch_array(max_rows, np.int32),
        anchors=strings.allocate(max_rows, max_bytes),
        targets=strings.allocate(max_rows, max_bytes),
        context=scratch_array(max_rows, np.int8),
        start=scratch_array(max_rows, np.int64),
        stop=scratch_array(max_rows, np.int64),
        dropped=np.zeros(syntax.LOCAL, np.int64),  # a count for each kind of target, all numbered below LOCAL
        category_page=scratch_array(max_rows, np.int32),
        categories=strings.allocate(max_rows, max_bytes),
    )


def _count_dropped(links: Links, outcomes: Array) -> Counter[str]:
    """Return how many links and pages were left out for each reason, without the reasons that never applied."""
    dropped: Counter[str] = Counter()
    for kind, reason in DROPPED_LINKS.items():
        dropped[reason] += int(links.dropped[kind])
    for outcome, reason in SKIPPED_PAGES.items():
        dropped[reason] += int((outcomes == outcome).sum())
    return +dropped  # a Counter's unary plus removes its zeros


def _link_table(links: Links, count: int) -> pa.Table:
    """Return the first `count` links as a table. `start` and `stop` are null for a link outside the prose."""
    context = links.context[:count]
    is_outside_prose = context != page.PROSE
    return pa.table(
        {
            "page": links.page[:count],
            "anchor": strings.to_arrow(links.anchors, count),
            "target": _to_nfc(strings.to_arrow(links.targets, count)),
            "context": pa.DictionaryArray.from_arrays(context, pa.array(page.CONTEXTS)),
            "start": pa.array(links.start[:count].astype(np.int32), mask=is_outside_prose),
            "stop": pa.array(links.stop[:count].astype(np.int32), mask=is_outside_prose),
        }
    )


def _category_table(links: Links, count: int) -> pa.Table:
    """Return the first `count` pairs of a page and a category that it names."""
    names = _to_nfc(strings.to_arrow(links.categories, count))
    return pa.table({"page": links.category_page[:count], "category": names})
