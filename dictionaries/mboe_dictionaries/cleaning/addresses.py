"""Finding the addresses in texts, whose words are not mentions, and the hashtags, whose words are.

An *address* is a URL, a mail address, a handle or a file's path. A bare domain is none, since Amazon.com is a name.
A routine whose name ends in `_end` returns where a construct that starts at a position ends, or 0 if none starts there.
"""

import numpy as np

from mboe_core.native.jit import Array, inlined, kernel, routine
from mboe_core.native.scanning import (
    ASCII_ALPHANUMERICS,
    ASCII_LETTERS,
    DIGIT,
    IN_WORD,
    LOWER,
    UPPER,
    WHITE_SPACE,
    at,
    byte_set,
    has,
    has_in_any_case,
    is_in,
    is_one_of,
    point_before,
    skip,
    skip_traits,
    traits_at,
    traits_before,
    traits_within,
)
from mboe_core.native.strings import Strings, readonly
from mboe_core.native.utf8 import ASCII_SPACE, ascii_array, decode, find

# An address or a hashtag, as bytes of its text. Final punctuation belongs to the sentence, and is left out.
ADDRESS = np.dtype([("doc", np.int32), ("start", np.int32), ("stop", np.int32), ("is_hashtag", np.int32)])
SHORTEST_ADDRESS = len("@a")
MAX_HASHTAG_CHARACTERS = 100
MAX_SCHEME = 16
MAX_MAILBOX = 64
MAX_LABELS = 8  # in a host's name, before its top-level domain
MAX_LABEL = 63
MAX_TOP_LEVEL_DOMAIN = 24

# The blocks of the scripts that put spaces between words, from Latin to Sinhala, with Georgian and Ethiopic.
_SPACED_LETTERS = ((0xC0, 0xDFF), (0x10A0, 0x10FF), (0x1200, 0x177F), (0x1E00, 0x1FFF), (0x200C, 0x200C))
# Thai, katakana, Han and Hangul may be a page's name. Hiragana is left out, since it shows that a sentence goes on.
_UNSPACED_LETTERS = ((0xE00, 0xE7F), (0x30A0, 0x30FF), (0x3400, 0x9FFF), (0xAC00, 0xD7AF))

_NO_SIGN = byte_set(r"[^@#/\\.]")
_IN_URL = byte_set("[!#-;=?-{}~]")  # printable ASCII, except for the space and " < > |
_BEFORE_PAGE_NAME = byte_set("[/=#]")
_SMALL_LETTERS = byte_set("[a-z]")
_CAPITALS = byte_set("[A-Z]")
_IN_SMALL_SCHEME = byte_set("[a-z0-9+]")
_IN_CAPITAL_SCHEME = byte_set("[A-Z0-9]")
_IN_MAILBOX = byte_set("[A-Za-z0-9_.+%-]")
_IN_LABEL = byte_set("[A-Za-z0-9-]")
_IN_HOST = byte_set("[A-Za-z0-9_.-]")
_STARTS_PATH = byte_set("[A-Za-z0-9_~#?@]")
_IN_HANDLE = byte_set("[A-Za-z0-9_]")
_IN_SERVER = byte_set("[a-z0-9_]")
_JOINS_HANDLES = byte_set("[@-]")
_BEFORE_PATH = byte_set("[(\"'`]")
_HOME_OR_HERE = byte_set("[~.]")
_IN_FOLDER = byte_set("[.-]")
_IN_SYSTEM_FOLDER = byte_set("[a-z0-9_.-]")
_ENDS_SENTENCE = byte_set("[.,;:!?]")
_HTTP = ascii_array("http")
_FTP = ascii_array("ftp")
_AFTER_SCHEME = ascii_array("://")
_WWW = ascii_array("www.")
_DRIVE = ascii_array(":\\")
_COMPANY = ascii_array("Co.")
_JAVASCRIPT = ascii_array("js")
# Node.js/Python has the shape of a host and a path. A real host ends in one of these, or in a country's two letters.
_TOP_LEVEL_DOMAINS = ascii_array("com org net edu gov mil int info biz app dev news blog xyz tech site shop online")
_CAPITALISED_DOMAINS = ascii_array("Com Org Net Edu Gov")
_MACOS_FOLDERS = ascii_array("Users Applications Library Volumes")


@inlined
def _is_among(point: int, blocks: tuple[tuple[int, int], ...]) -> bool:
    is_inside = False
    for first, last in blocks:
        is_inside |= first <= point <= last
    return is_inside


@routine
def _url_rest_end(text: Array, position: int, with_unspaced: bool) -> int:
    """Read the rest of a URL. Chinese, Japanese, Thai and Korean go on with no space, so their letters may end it."""
    position = skip(text, position, _IN_URL)
    while position < len(text):
        point, after = decode(text, position)
        if not (_is_among(point, _SPACED_LETTERS) or (with_unspaced and _is_among(point, _UNSPACED_LETTERS))):
            break
        position = skip(text, after, _IN_URL)
    return position


@inlined
def _follows_space(text: Array, position: int) -> bool:
    return position == 0 or traits_before(text, position) & WHITE_SPACE != 0


@routine
def _web_url_end(text: Array, start: int) -> int:
    """Read a URL of http, https or ftp, which may even follow a word."""
    if has_in_any_case(text, start, _HTTP):
        colon = start + len(_HTTP) + (at(text, start + len(_HTTP)) in (ord("s"), ord("S")))
    elif has_in_any_case(text, start, _FTP):
        colon = start + len(_FTP)
    else:
        return 0
    if not has(text, colon, _AFTER_SCHEME):
        return 0
    stop = _url_rest_end(text, colon, False)
    # A URL that has spaces around it may have a path such as /wiki/フランス.
    if has(text, start, _HTTP) and _follows_space(text, start) and is_in(text, stop - 1, _BEFORE_PAGE_NAME):
        longer_stop = _url_rest_end(text, stop, True)
        if longer_stop == len(text) or traits_at(text, longer_stop) & WHITE_SPACE:
            return longer_stop
    return stop


@routine
def _other_url_end(text: Array, start: int) -> int:
    """Read a URL that starts with www., or with any scheme that is in one case."""
    colon = start
    if is_in(text, start, ASCII_LETTERS):
        in_scheme = _IN_SMALL_SCHEME if is_in(text, start, _SMALL_LETTERS) else _IN_CAPITAL_SCHEME
        colon = skip(text[: start + MAX_SCHEME], start, in_scheme)
    has_scheme = colon - start > 1 and has(text, colon, _AFTER_SCHEME)
    has_www = has_in_any_case(text, start, _WWW) and is_in(text, start + len(_WWW), ASCII_ALPHANUMERICS)
    return _url_rest_end(text, start, False) if has_scheme or has_www else 0


@inlined
def _label_end(text: Array, start: int) -> int:
    """Read one part of a host's name, with the dot after it."""
    dot = skip(text, start, _IN_LABEL)
    return dot + 1 if 0 < dot - start <= MAX_LABEL and at(text, dot) == ord(".") else 0


@routine
def _mail_domain_end(text: Array, start: int) -> int:
    """Read a mail address's top-level domain. It is in one case, unless it is a well-known one such as Com or Co.Uk."""
    stop = skip(text, start, ASCII_LETTERS)
    is_in_one_case = traits_within(text, start, stop) & (LOWER | UPPER) != LOWER | UPPER
    is_country = stop - start == 2 and is_in(text, start, _CAPITALS) and has(text, start - len(_COMPANY), _COMPANY)
    is_domain = is_in_one_case or is_country or is_one_of(text, start, stop, _CAPITALISED_DOMAINS, False)
    return stop if is_domain and 2 <= stop - start <= MAX_TOP_LEVEL_DOMAIN else 0


@routine
def _mail_address_end(text: Array, start: int) -> int:
    """Read a mail address. Arsenal@Chelsea is none, since it has no domain."""
    if is_in(text, start - 1, _IN_MAILBOX):
        return 0
    sign = skip(text, start, _IN_MAILBOX)
    if not (0 < sign - start <= MAX_MAILBOX and at(text, sign) == ord("@")):
        return 0
    stop = 0
    position = sign + 1
    for _ in range(MAX_LABELS):
        position = _label_end(text, position)
        if not position:
            break
        stop = _mail_domain_end(text, position) or stop
    return stop


@routine
def _handle_end(text: Array, start: int) -> int:
    """Read a handle, which may name its server, as in @anna@example.social."""
    if text[start] != ord("@") or not is_in(text, start + 1, _IN_HANDLE):
        return 0
    if is_in(text, start - 1, _IN_HANDLE) or _is_among(point_before(text, start), _SPACED_LETTERS):
        return 0
    stop = skip(text, start + 1, _IN_HANDLE)
    while True:
        if is_in(text, stop, _JOINS_HANDLES) and is_in(text, stop + 1, _IN_HANDLE):
            stop = skip(text, stop + 1, _IN_HANDLE)
        elif at(text, stop) == ord(".") and is_in(text, stop + 1, _IN_SERVER):
            stop = skip(text, stop + 1, _IN_SERVER)
        else:
            return stop


@routine
def _bare_url_end(text: Array, start: int) -> int:
    """Read a URL with only a host and a path. One of the two is in lower case, which Amazon.com/Google is not."""
    if is_in(text, start - 1, _IN_HOST):
        return 0
    domain_start = start
    for _ in range(MAX_LABELS):
        domain_start = _label_end(text, domain_start) or domain_start
    slash = skip(text, domain_start, _SMALL_LETTERS)
    if domain_start == start or at(text, slash) != ord("/") or not is_in(text, slash + 1, _STARTS_PATH):
        return 0
    is_country = slash - domain_start == 2 and not has(text, domain_start, _JAVASCRIPT)
    if not (is_country or is_one_of(text, domain_start, slash, _TOP_LEVEL_DOMAINS, False)):
        return 0
    are_both_capitalised = traits_within(text, start, slash) & UPPER and is_in(text, slash + 1, _CAPITALS)
    return 0 if are_both_capitalised else _url_rest_end(text, slash, False)


@routine
def _path_end(text: Array, start: int) -> int:
    """Read a file's path. In "Spain /France/Italy" the first folder is not one that a system would have."""
    if is_in(text, start, _CAPITALS) and has(text, start + 1, _DRIVE):
        return _url_rest_end(text, start, False)
    if not (_follows_space(text, start) or is_in(text, start - 1, _BEFORE_PATH)):
        return 0
    if is_in(text, start, _HOME_OR_HERE) and at(text, start + 1) == ord("/"):
        slash = skip_traits(text, start + 2, IN_WORD)
        while is_in(text, slash, _IN_FOLDER):
            slash = skip_traits(text, slash + 1, IN_WORD)
        is_folder = slash > start + 2
    elif text[start] == ord("/") and is_in(text, start + 1, _SMALL_LETTERS):
        slash = skip(text, start + 1, _IN_SYSTEM_FOLDER)
        is_folder = True
    else:
        slash = skip(text, start + 1, ASCII_LETTERS)
        is_folder = text[start] == ord("/") and is_one_of(text, start + 1, slash, _MACOS_FOLDERS, False)
    return _url_rest_end(text, slash, False) if is_folder and at(text, slash) == ord("/") else 0


@routine
def _hashtag_end(text: Array, start: int) -> int:
    """Read a hashtag, with its #. It starts with no digit, and is not the inside of a reference such as &#xE9;."""
    if text[start] != ord("#") or at(text, start - 1) == ord("&") or traits_at(text, start + 1) & DIGIT:
        return 0
    stop = start + 1
    for _ in range(MAX_HASHTAG_CHARACTERS):
        if not traits_at(text, stop) & IN_WORD:
            break
        stop = decode(text, stop)[1]
    return stop if stop > start + 1 else 0


@routine
def _address_end(text: Array, start: int) -> int:
    """Read an address of any kind, or a hashtag."""
    if text[start] >= 0x80:
        return 0
    if is_in(text, start - 1, ASCII_ALPHANUMERICS):
        return _web_url_end(text, start)
    return (
        _web_url_end(text, start)
        or _other_url_end(text, start)
        or _mail_address_end(text, start)
        or _handle_end(text, start)
        or _bare_url_end(text, start)
        or _path_end(text, start)
        or _hashtag_end(text, start)
    )


@inlined
def _next_sign(text: Array, position: int) -> int:
    """Return the position of the next character that every address has one of: @ # / \\ or the dot of www."""
    position = skip(text, position, _NO_SIGN)
    while at(text, position) == ord(".") and not has_in_any_case(text, position + 1 - len(_WWW), _WWW):
        position = skip(text, position + 1, _NO_SIGN)
    return position


@kernel
def _find_addresses(texts: Strings, docs: Array, found: Array) -> int:
    """Write the ADDRESS records of the texts `docs` to `found`, and return their number."""
    count = 0
    for doc in docs:
        text = texts.data[texts.offsets[doc] : texts.offsets[doc + 1]]
        word_stop = 0
        # An address is sought at every position, but only in the words that have a sign.
        sign = _next_sign(text, 0)
        while sign < len(text):
            start = sign
            while start > word_stop and text[start - 1] != ASCII_SPACE:
                start -= 1
            word_stop = find(text, ASCII_SPACE, sign, len(text))
            while start < word_stop:
                stop = _address_end(text, start)
                if stop:
                    address = found[count]
                    count += 1
                    address.doc = doc
                    address.start = start
                    address.stop = stop
                    address.is_hashtag = text[start] == ord("#")
                    while is_in(text, address.stop - 1, _ENDS_SENTENCE):
                        address.stop -= 1
                start = stop or start + 1
            sign = _next_sign(text, word_stop)
    return count


def find_addresses(texts: Strings, docs: Array) -> Array:
    """Return an ADDRESS record for each address and each hashtag in the texts `docs`, in order."""
    found = np.empty(len(texts.data) // SHORTEST_ADDRESS + 1, ADDRESS)
    return found[: _find_addresses(texts, readonly(docs), found)]
