"""What the tables say about items: which there are, and the title and lead that stand for each."""

import pyarrow as pa

from mboe_core.catalog import connect, parquet
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.native.jit import Array

LEAD_CHARACTERS = 400


def describe(folder: DataFolder, items: Array) -> dict[int, str]:
    """Each item's English page, else its page in the largest built wiki that has one. Items with none are absent."""
    found: dict[int, str] = {}
    langs = sorted(folder.languages(), key=lambda lang: (lang != "en", -folder.store(lang).stat().st_size, lang))
    if not langs:
        return found
    with connect(folder) as connection:
        for lang in langs:
            wanted = [f"Q{item}" for item in items.tolist() if item not in found]
            connection.register("wanted", pa.table({"qid": pa.array(wanted, pa.string())}))
            pages = connection.sql(
                f"select page_id, qid, title from {parquet(folder.table('pages', lang))} semi join wanted using (qid)"
            ).fetchall()
            if not pages:
                continue
            # Spelling out a few ids lets DuckDB skip the row groups that have none of them.
            ids = ", ".join(str(page_id) for page_id, _, _ in pages) if len(pages) <= 1000 else "select unnest($ids)"
            leads = dict(
                connection.sql(
                    f"select page_id, left(text, {LEAD_CHARACTERS}) from {parquet(folder.table('texts', lang))} "
                    f"where page_id in ({ids})",
                    params={"ids": [page[0] for page in pages]} if "$ids" in ids else None,
                ).fetchall()
            )
            for page_id, qid, title in sorted(pages):
                found[int(qid[1:])] = f"{title}: {' '.join(leads[page_id].split())}" if page_id in leads else title
    return found


def linked_items(folder: DataFolder, langs: list[str], min_links: int) -> Array:
    """The items that are candidates in these languages, with at least `min_links` links to them in all."""
    if not langs:
        raise MboeError('Name at least one language, as in mboe.embed("en").')
    for lang in langs:
        if lang not in folder.languages():
            raise folder.not_built(lang, "build")
    with connect(folder) as connection:
        items: Array = connection.sql(
            "select qid[2:]::bigint as item from mention_entity where list_contains(?, lang) and qid is not null "
            "group by qid having sum(links) >= ?",
            params=[langs, min_links],
        ).fetchnumpy()["item"]
    if not len(items):
        raise MboeError(f"No entity with a QID has {min_links} or more links. Lower --min-links, or see `mboe info`.")
    return items
