"""Keeping a build from being replaced, by accident, with one that has far less."""

from pathlib import Path

from mboe_core.catalog import BUILD, parquet
from mboe_core.database import Database
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.progress import warn
from mboe_pipeline.publishing import current_manifest

_ALL_ARTICLES = "Give every part of a whole pages-articles dump"
# For each of a build's totals: its name in a message, and what keeps it.
_GUARDED = {
    "articles": ("articles", _ALL_ARTICLES),
    "texts": ("articles with text", _ALL_ARTICLES),
    "articles_with_qid": (
        "articles with a QID",
        "Give the wiki's page_props and langlinks files too, each as another --dump, or run {wikidata} first",
    ),
}


def check_losses(database: Database, folder: DataFolder, lang: str, tables: Path, force: bool) -> None:
    """Compare the current build with `page` and `interlanguage` in the database, and the texts in `tables`."""
    if not (manifest := current_manifest(folder.builds(lang), BUILD)):
        return
    before = manifest["totals"]
    counts = database.row(
        f"""
        select count(*), (select count(*) from {parquet(tables / "texts")}), count(qid)
        from page left join interlanguage using (title) where redirect_title is null
        """
    )
    after = dict(zip(_GUARDED, counts, strict=True))
    if not (lost := [total for total in _GUARDED if after[total] < before[total] / 2]):
        return
    changes = "; ".join(f"{_GUARDED[total][0]} from {before[total]:,} to {after[total]:,}" for total in lost)
    if not force:
        cause = "" if after["articles"] else "The dump has no articles. "
        fix = _GUARDED[lost[0]][1].format(wikidata=folder.command("wikidata"))
        raise MboeError(
            f"{cause}This would lose most of what the build of '{lang}' has ({changes}), so that build stays. "
            f"{fix}. To replace it all the same, add --force. The dump will not be scanned again."
        )
    warn(f"{lang}: this build loses most of what the earlier one had ({changes}).")
