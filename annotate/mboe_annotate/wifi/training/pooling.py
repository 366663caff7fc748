"""Choose the other wikis that a wikifier *pools*: it adds their links to its graph, and borrows the names of one."""

from typing import NamedTuple

from mboe_annotate.fits.fitting import Job
from mboe_annotate.fits.saved import is_fitted
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_codes
from mboe_core.runtime.progress import inform
from mboe_core.tables.catalog import BUILD
from mboe_dictionaries.lexicon import Lexicon

NO_POOL = "none"
_DEFAULT = "en"
# A wiki is small if its lender has this many times its articles. Linking is much slower than detection, so only such a
# wiki's bags of entities get borrowed names.
_SMALL = 10


def _total(folder: DataFolder, lang: str, name: str) -> int:
    return int(BUILD.read(folder.current(lang))["totals"][name])


def _can_lend(folder: DataFolder, lang: str) -> bool:
    """Return whether a wiki has items, and has types or the prose to learn them from."""
    has_types = is_fitted(folder, lang, "types") or (folder.has_tables(lang) and _total(folder, lang, "texts") > 0)
    return has_types and _total(folder, lang, "articles_with_qid") > 0


def _by_default(job: Job, lexicon: Lexicon) -> list[str]:
    """Return English if it is there, is the larger wiki, and can be joined to this one."""
    folder = job.folder
    if not folder.is_built(_DEFAULT) or not lexicon.has_items or not _can_lend(folder, _DEFAULT):
        return []
    return [_DEFAULT] if _total(folder, _DEFAULT, "articles") > _total(folder, job.lang, "articles") else []


def _given(job: Job) -> list[str]:
    """Return the values of `--pool`, but not the language itself, since a script may give every language one pool."""
    given = [job.options.pool] if isinstance(job.options.pool, str) else list(job.options.pool)
    if NO_POOL in given and len(given) > 1:
        raise MboeError(f"--pool {NO_POOL} goes with no other --pool. Give either that or some languages.")
    return given if NO_POOL in given else sorted(set(wiki_codes(given)) - {job.lang})


def _chosen(job: Job) -> list[str] | None:
    """Return the languages that the user gives now or gave to an earlier fit, or None if the user has not chosen."""
    if given := _given(job):
        return [] if given == [NO_POOL] else given
    kept: list[str] | None = job.earlier().get("chosen_pool")
    if gone := [lang for lang in kept or () if not job.folder.is_built(lang)]:
        raise MboeError(
            f"The earlier fit of '{job.lang}' pools '{gone[0]}', which is no longer built. "
            f"Run {job.folder.command(f'build {gone[0]}')}, or fit without it: --pool {NO_POOL}."
        )
    return kept


class Pool(NamedTuple):
    """The wikis that one fit pools."""

    langs: list[str]
    chosen: list[str] | None  # the same if the user chose them, which later fits keep to, and None for the default
    graphs: list[str]  # those that have their tables, and so their links
    lender: str | None  # the largest, whose names are borrowed
    is_small: bool  # whether the wiki is so much smaller than its lender that its bags of entities get borrowed names

    @classmethod
    def of(cls, job: Job, lexicon: Lexicon) -> "Pool":
        """Choose the pool, and tell the user of a choice that they did not make just now."""
        folder = job.folder
        chosen = _chosen(job)
        langs = _by_default(job, lexicon) if chosen is None else chosen
        if missing := [lang for lang in langs if not folder.is_built(lang)]:
            raise folder.not_built(missing[0], "build")
        if langs and not lexicon.has_items:
            raise MboeError(
                f"--pool joins wikis by QID, and '{job.lang}' has none. "
                f"Build it with its page_props, or give --pool {NO_POOL}."
            )
        graphs = [lang for lang in langs if folder.has_tables(lang)]
        lenders = [lang for lang in langs if _can_lend(folder, lang)]
        lender = max(lenders, key=lambda lang: _total(folder, lang, "articles"), default=None)
        if langs and not _given(job):
            reason = "as the earlier fit did" if chosen else "the larger wiki, for its names and links"
            inform(f"{job.lang}: pooling {', '.join(langs)}, {reason}. To stop, give --pool {NO_POOL}.")
        for lang in sorted(set(langs) - set(graphs)):
            inform(f"{job.lang}: '{lang}' was pulled without its tables, so its links are not pooled.")
        articles = _total(folder, job.lang, "articles")
        is_small = lender is not None and _SMALL * articles <= _total(folder, lender, "articles")
        return cls(langs, chosen, graphs, lender, is_small)
