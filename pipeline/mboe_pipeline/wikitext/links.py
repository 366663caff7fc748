"""Reading a wikilink: where it ends, what it leads to, and the text that it shows.

In `[[target|label]]s`, the "s" is the link's *trail*. A few wikis also have a *prefix*: letters that join the link from
the front. The *anchor* is the plain text of the prefix, the label and the trail. A link with no "|" is *unpiped*, and
its target is also its label. A link's *context* is PROSE, or the kind of *aside* that it is in: a span such as a
reference, a table or a caption, whose links count but whose text is left out.

These routines read `work`, the UTF-8 of a preprocessed page. There, the byte HOLE marks where something such as an
unknown template was removed, PIPE stands for "|", and ESCAPE makes the next byte plain text. They append to `text` at
`state.text_end`, and add rows to `links`. Tidying of punctuation round a hole never deletes text before
`state.protected_end`. `page.py` documents the other fields.

`find` and `find_word` return the end of their span if they find nothing, and `copy` the position after what it wrote.
`link_letters` has two flags for each code point: whether it can be in a trail (IN_TRAIL), and in a prefix (IN_PREFIX).
"""

from mboe_core.native.jit import Array, routine
from mboe_core.native.utf8 import byte_at, copy, decode, find, find_word, starts_with
from mboe_pipeline.wikitext.inline import NOT_YET_KNOWN, is_url, write_inline
from mboe_pipeline.wikitext.page import (
    CAPTION,
    CLOSE_LINK,
    CONTINUATION,
    ESCAPE,
    HOLE,
    OPEN_LINK,
    PIPE,
    PROSE,
    REF,
    TOP_TWO_BITS,
    Buffers,
    Links,
    State,
    byte_set,
    queue_aside,
    trimmed,
)
from mboe_pipeline.wikitext.syntax import (
    ARTICLE,
    CATEGORY,
    FILE,
    IN_PREFIX,
    IN_TRAIL,
    INVALID,
    LANGUAGE,
    Syntax,
)
from mboe_pipeline.wikitext.titles import parse_title, write_title

# Angle brackets are not among these, because a target's "#fragment" may hold them.
ENDS_TARGET = byte_set(b"[]{}|" + bytes(range(32)))


@routine
def find_closing_brackets(work: Array, start: int, stop: int) -> int:
    """Return the position of the first "]]" in a span, or `stop` if there is none.

    In "]]]", the first bracket belongs to the label if the label has opened one, as in `[[a|b [c]]]`.
    """
    close = find_word(work, CLOSE_LINK, start, stop)
    first_is_text = close + 2 < stop and work[close + 2] == ord("]") and find(work, ord("["), start, close) < close
    return close + first_is_text  # one further, if so


@routine
def caption_end(work: Array, link_start: int, stop: int) -> int:
    """Return the position of the "]]" that closes a link to a file, whose caption has a first link at `link_start`.

    Return -1 if a link in the caption does not close before the next one opens, or if the file's link never closes.
    """
    while link_start < stop:
        next_link = find_word(work, OPEN_LINK, link_start + 2, stop)
        link_close = find_word(work, CLOSE_LINK, link_start + 2, next_link)
        if link_close == next_link:
            break
        file_close = find_closing_brackets(work, link_close + 2, next_link)
        if file_close < next_link:
            return file_close
        link_start = next_link
    return -1


@routine
def trail_end(link_letters: Array, work: Array, position: int, stop: int) -> int:
    """Return the end of the trail that starts at `position`."""
    while position < stop:
        code_point, next_position = decode(work, position)
        if code_point >= len(link_letters) or not link_letters[code_point] & IN_TRAIL:
            break
        # Some wikis allow an apostrophe in a trail, but two in a row are markup.
        if code_point == ord("'") and next_position < stop and work[next_position] == ord("'"):
            break
        position = next_position
    return position


@routine
def find_prefix_start(link_letters: Array, work: Array, earliest: int, position: int) -> int:
    """Return the start of the prefix of the link at `position`, looking no further back than `earliest`.

    On most wikis no letter can be in a prefix. There, the result is always `position`.
    """
    while position > earliest:
        # Step back one character, over UTF-8's continuation bytes.
        previous = position - 1
        while previous > earliest and work[previous] & TOP_TWO_BITS == CONTINUATION:
            previous -= 1
        code_point = decode(work, previous)[0]
        if code_point >= len(link_letters) or not link_letters[code_point] & IN_PREFIX:
            break
        position = previous
    return position


@routine
def has_hole(work: Array, start: int, stop: int) -> bool:
    """Return whether something was removed from a span. An escaped HOLE is only the edge of a <nowiki>."""
    position = find(work, HOLE, start, stop)
    while position < stop and work[position - 1] == ESCAPE:
        position = find(work, HOLE, position + 1, stop)
    return position < stop


@routine
def finish_row(links: Links, state: State, text: Array, start: int, context: int) -> None:
    """Finish the row of `links` whose target has just been written. Its anchor is the text from `start` on, trimmed.

    The anchor is copied to `links.anchors`, and its span in `text` is recorded and protected from later tidying.
    """
    row = state.link_count
    anchors = links.anchors
    anchor_start, anchor_stop = trimmed(text, min(start, state.text_end), state.text_end)
    anchors.offsets[row + 1] = copy(text, anchor_start, anchor_stop, anchors.data, anchors.offsets[row])
    links.page[row] = state.page
    links.context[row] = context
    links.start[row] = anchor_start
    links.stop[row] = anchor_stop
    state.link_count += 1
    if anchor_start < anchor_stop:
        state.protected_end = anchor_stop


@routine
def read_link(
    syntax: Syntax, buffers: Buffers, links: Links, text: Array, state: State, span: tuple[int, int, int], context: int
) -> int:
    """Read one wikilink: write its anchor to `text`, and record it as a link, as a category, or as dropped.

    `span` has three positions in `work`: the earliest start of the link's prefix, its "[[", and where reading must
    stop. Return the position after the link and its trail, or -1 if the brackets are plain text.
    """
    work = buffers.work
    earliest, link_start, stop = span

    # Find the target, the label and the closing brackets. `close` is where the "]]" should be.
    target_stop = link_start + 2
    while target_stop < stop and not ENDS_TARGET[byte_at(work, target_stop)]:
        target_stop += 1
    target_start = trimmed(work, link_start + 2, target_stop)[0]
    is_piped = target_stop < stop and (work[target_stop] == ord("|") or work[target_stop] == PIPE)
    if is_piped:
        next_link = find_word(work, OPEN_LINK, target_stop, stop)
        label_start = target_stop + 1
        close = find_closing_brackets(work, target_stop + 1, next_link)
        is_closed = label_start < close < next_link
    else:
        next_link = stop
        has_leading_colon = target_start < stop and work[target_start] == ord(":")
        label_start = target_start + has_leading_colon  # the colon is not shown
        close = target_stop
        is_closed = starts_with(work, CLOSE_LINK, close, stop)

    # Classify the target as an ARTICLE, a FILE, a CATEGORY, an interlanguage link (LANGUAGE), INVALID or another kind.
    # The name of an article or a category is left in `buffers.title[title_start:title_stop]`.
    kind = INVALID
    title_start = 0
    title_stop = 0
    if (is_closed or is_piped) and not is_url(work, target_start, target_stop):
        kind, title_start, title_stop = parse_title(syntax.names, work, target_start, target_stop, buffers.title)

    # Only a file's caption may hold other links, in which case the next "[[" comes before any "]]".
    if kind == FILE and close == next_link and caption_end(work, next_link, stop) > 0:
        close = caption_end(work, next_link, stop)
        is_closed = True
        # The caption's links are read later, after the prose. Inside a reference, they keep the context REF.
        queue_aside(buffers.asides, state, label_start, close, REF if context == REF else CAPTION)
    # Files, categories and interlanguage links show no text, and so may have an empty label. They leave a hole.
    if kind in (FILE, CATEGORY, LANGUAGE) and (is_closed or label_start == close < next_link):
        if title_start < title_stop:  # only a valid category has a name
            row = state.category_count
            categories = links.categories
            # Append the name to the column, with its first letter capitalised by the wiki's table of `initials`.
            title_end = write_title(
                syntax.initials, buffers.title, title_start, title_stop, categories.data, categories.offsets[row]
            )
            links.category_page[row] = state.page
            categories.offsets[row + 1] = title_end
            state.category_count += 1
        else:
            links.dropped[kind] += 1  # counts the links that get no row, by kind
        state.last_hole = state.text_end
        return close + 2
    if kind == INVALID or not is_closed:
        links.dropped[INVALID] += 1
        return -1

    # Start the anchor with the prefix.
    prefix_start = find_prefix_start(syntax.link_letters, work, earliest, link_start)
    if context == PROSE:
        # The prefix has been written already, unless its letters were the end of some markup, such as a URL.
        anchor_start = state.text_end - (link_start - prefix_start)
        if anchor_start < max(state.protected_end, state.line_start) or not starts_with(
            text, work[prefix_start:link_start], anchor_start, state.text_end
        ):
            anchor_start = state.text_end
    else:
        anchor_start = state.text_end
        state.text_end = copy(work, prefix_start, link_start, text, anchor_start)
        # An aside is not read by lines, so the quotes of bold and italics pair up within the label alone. `split_bold`
        # caches which three quotes in that span are really an apostrophe and italics, so it is reset too.
        state.quotes_start = label_start
        state.quotes_stop = close
        state.split_bold = NOT_YET_KNOWN

    # Write the label, without its markup, and the trail. Tidying round a hole in the label must not delete the text
    # before the label. Nor may an earlier hole (-1 means none), or an enclosing `[url ...]`, affect the label.
    outer_protected_end = state.protected_end
    was_in_external_link = state.in_external_link
    state.protected_end = state.text_end
    state.last_hole = -1
    state.in_external_link = False
    state.is_unpiped = not is_piped  # a target that is shown has its %XX decoded, and its apostrophes kept as text
    write_inline(syntax.names, work, text, state, label_start, close, True)  # True is `is_label`
    state.protected_end = outer_protected_end
    state.in_external_link = was_in_external_link
    state.is_unpiped = False
    link_end = trail_end(syntax.link_letters, work, close + 2, stop)
    state.text_end = copy(work, close + 2, link_end, text, state.text_end)

    if kind == ARTICLE:
        targets = links.targets
        row = state.link_count
        # Append the target to the column, with its first letter capitalised by the wiki's table of `initials`.
        title_end = write_title(
            syntax.initials, buffers.title, title_start, title_stop, targets.data, targets.offsets[row]
        )
        targets.offsets[row + 1] = title_end
        # What is left of a label with a hole is not what the article is called, so the row gets an empty anchor.
        finish_row(links, state, text, state.text_end if has_hole(work, label_start, close) else anchor_start, context)
    else:
        links.dropped[kind] += 1
    return link_end
