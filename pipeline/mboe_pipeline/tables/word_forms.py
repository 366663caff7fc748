"""The table of affixes, and the index through which the matcher finds a key's other forms."""

from pathlib import Path

import pyarrow as pa

from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.matcher.stems import IS_DOUBTFUL, NEEDS_CAPITAL, OF_ANCHOR, OF_NAME, StemIndexer, build_affixes
from mboe_pipeline.tables.affixes import Affix, learn_affixes

AFFIXES = pa.schema(dict.fromkeys(Affix._fields[:3], pa.string()) | dict.fromkeys(Affix._fields[3:], pa.int64()))
# A page's own name is changed only in the ways that links do change names: Туатар is no form of туа.
MIN_NAME_SHARE = 0.1
# Some wikis put the surname first in a title. If links turn this share of such titles round, all are found so too.
MIN_TURNED = 0.1

TURNED = r"""
create table turned as
with name as (
    select mention, page_id, unnest(regexp_extract(mention, '^([^,]+), (\pL[^,]*)$', ['last', 'given']))
    from candidate where is_name and mention like '%, %'
), with_initials as (
    select *, regexp_replace(given, '(\pL)\S*', '\1.', 'g') as initials from name where last != ''
)
select distinct mention, page_id, unnest([
    given || ' ' || last, split_part(given, ' ', 1) || ' ' || last, last || ' ' || given,
    initials || ' ' || last, split_part(initials, ' ', 1) || ' ' || last
]) as phrase
from with_initials
"""


def _turn_names(database: Database) -> None:
    """Make `turned`, which has such phrases as "иван петров" and "и. и. петров" for "петров, иван ильич"."""
    database.connection.execute(TURNED)
    linked, names = database.row("""
        select count(distinct turned.page_id) filter (candidate.page_id is not null), count(distinct turned.page_id)
        from turned left join candidate on candidate.mention = phrase and candidate.page_id = turned.page_id
    """)
    if linked < MIN_TURNED * names:
        database.connection.execute("delete from turned")


def _list_phrases(database: Database, tables: Path, with_keys: bool) -> None:
    """Make `phrase`: what is to be indexed, with its key. A page is proper if all of its links have a capital."""
    _turn_names(database)
    database.run(
        "listing word forms",
        rf"""
        create table proper as
        select target_id as page_id from {parquet(tables / "links")} where {with_keys} and anchor != ''
        group by all having bool_and(regexp_matches(anchor, '^[\p{{Lu}}\p{{Lt}}]'));

        create table phrase as
        with trait as (
            select mention, if(bool_or(is_name), {OF_NAME}, {OF_ANCHOR})
                            + if(bool_and(page_id in (from proper)), {NEEDS_CAPITAL}, 0)
                            + if(' ' not in mention and ' ' in arg_max(title, (commonness, -page_id)), {IS_DOUBTFUL}, 0)
                            as traits
            from candidate join entity using (page_id) where {with_keys} group by mention
        )
        select mention as phrase, key.rowid as key, links, traits from key join trait using (mention)
        union all select distinct phrase, key.rowid, links, {OF_NAME} from turned join key using (mention);

        drop table proper; drop table turned
        """,
    )


def add_word_forms(database: Database, compiler: Compiler, lang: str, tables: Path) -> None:
    """Call it once `candidate` and `key` are made."""
    rows = learn_affixes(database, lang, tables)
    connection = database.connection
    connection.register("affixes", pa.Table.from_pylist([row._asdict() for row in rows], AFFIXES))
    database.write(tables, "affixes", "from affixes")
    _list_phrases(database, tables, bool(rows))
    (count,) = database.row("select count(*) from phrase")
    if count:
        prefixes = [row.affix for row in rows if row.kind == "prefix"]
        endings = {
            (row.replaces, row.affix): OF_ANCHOR | OF_NAME * (row.name_stems >= max(1, MIN_NAME_SHARE * row.stems))
            for row in rows
            if row.kind == "ending"
        }
        affixes = build_affixes(lang, prefixes, endings)
        indexer = StemIndexer(lang, affixes, count, compiler.zeros)
        connection.execute("create table stem (form ubigint, endings ubigint, key int, links int, traits utinyint)")
        with connection.cursor() as writer:
            for batch in database.batches("from phrase"):
                hashed = indexer.hashed(batch["phrase"]) | {name: batch[name] for name in ("key", "links", "traits")}
                writer.from_arrow(pa.table(hashed)).insert_into("stem")
        compiler.add_word_forms(
            affixes, indexer.finish(database.batches("from stem order by form, links desc, key, endings"))
        )
        connection.execute("drop table stem")
    connection.execute("drop table phrase")
