"""Writing the table `affixes`, and building the index of stems through which the matcher finds word forms.

A *key*, or `mention`, is a case-folded phrase in the dictionary. It is a *name* if it is the title of a page or of a
redirect, and otherwise only an *anchor*, the text of some links. A *word form* is a key with a prefix or with other
endings, such as "Берлине" for "Берлин". `affixes.py` learns which changes the language has. The same index finds a
title of the form "Surname, Given name" when a text has it in the usual order.

Each phrase in the index has `traits`, which is a sum of these flags:

    OF_NAME, OF_ANCHOR   whether its key is a name. Names allow fewer changes of ending
    NEEDS_CAPITAL        every link to its pages starts with a capital, so a word form must too
    IS_DOUBTFUL          it is one word, and its most common page has a longer title, so its sense depends on context

The DuckDB view `candidate` reads the Parquet table `mention_entity`.
"""

from pathlib import Path

import pyarrow as pa

from mboe_core.tables.catalog import parquet
from mboe_core.tables.database import Database
from mboe_dictionaries.compiler import Compiler
from mboe_dictionaries.matcher.stems import IS_DOUBTFUL, NEEDS_CAPITAL, OF_ANCHOR, OF_NAME, StemIndexer, build_affixes
from mboe_pipeline.tables.affixes import Affix, learn_affixes
from mboe_pipeline.tables.mentions import Mentions

# The Arrow schema of an `Affix`.
AFFIX_SCHEMA = pa.schema(
    {"kind": pa.string(), "affix": pa.string(), "replaces": pa.string(), "stems": pa.int64(), "name_stems": pa.int64()}
)
# A change of ending applies to names only if it was seen in a name with this share of its stems. Other changes would
# turn a name into a different one: Туатар is no form of туа.
MIN_NAME_SHARE = 0.1
# Some wikis put the surname first in a title. If this share of such pages are also called by a reordered name, the
# reordered names of all of them are indexed.
MIN_REORDERED_SHARE = 0.1

# For each name of the form "surname, given names", list the ways in which a text may write it.
REORDERED_NAMES_SQL = r"""
create table reordered as
with name as (
    -- Split the name into the columns last and given. Both are empty if the name has another form.
    select mention, page_id, unnest(regexp_extract(mention, '^([^,]+), (\pL[^,]*)$', ['last', 'given']))
    from candidate where is_name and mention like '%, %'
), with_initials as (
    select *, regexp_replace(given, '(\pL)\S*', '\1.', 'g') as initials from name where last != ''
)
-- One row for each of five forms. split_part takes only the first given name, or the first initial.
select distinct mention, page_id, unnest([
    given || ' ' || last, split_part(given, ' ', 1) || ' ' || last, last || ' ' || given,
    initials || ' ' || last, split_part(initials, ' ', 1) || ' ' || last
]) as phrase
from with_initials
"""


def add_word_forms(database: Database, compiler: Compiler, lang: str, tables: Path, mentions: Mentions) -> None:
    """Learn the language's affixes, write them to `tables`, and give the index of stems to the store's `compiler`.

    A wiki with no affixes and no reordered names gets no index.
    """
    database.connection.execute(f"create view candidate as from {parquet(tables / 'mention_entity')}")
    rows = learn_affixes(database, lang, tables)
    database.connection.register("affixes", pa.Table.from_pylist([row._asdict() for row in rows], AFFIX_SCHEMA))
    database.write(tables, table="affixes", sql="from affixes")  # as Parquet
    _reorder_names(database)
    if rows or database.row("from reordered limit 1"):
        database.stream("keys", mentions.with_keys())
        _list_phrases(database, tables, has_affixes=bool(rows))
        _index_stems(database, compiler, lang, rows)
    database.connection.execute("drop table reordered")


def _reorder_names(database: Database) -> None:
    """Make the table `reordered` (mention, page_id, phrase), with "иван петров" and others for "петров, иван ильич".

    The table is left empty if the wiki itself seldom uses such phrases for those pages.
    """
    database.connection.execute(REORDERED_NAMES_SQL)
    # Count the pages for which some reordered phrase is already a mention, and all the pages.
    attested_pages, all_pages = database.row("""
        select count(distinct reordered.page_id) filter (candidate.page_id is not null),
               count(distinct reordered.page_id)
        from reordered left join candidate on candidate.mention = phrase and candidate.page_id = reordered.page_id
    """)
    if attested_pages < MIN_REORDERED_SHARE * all_pages:
        database.connection.execute("delete from reordered")


def _list_phrases(database: Database, tables: Path, has_affixes: bool) -> None:
    """Make the table `stemmed` (phrase, key, links, traits), of all that is to be indexed, each with its key's number.

    It has the reordered names, and also every key if the language `has_affixes`.
    """
    # `has_affixes` becomes the SQL literal True or False, so without affixes `proper` and `trait` are empty.
    database.run(
        "listing word forms",
        rf"""
        -- The pages to which every link starts with a capital, as links to a proper noun do.
        create table proper as
        select target_id as page_id from {parquet(tables / "links")} where {has_affixes} and anchor != ''
        group by all having bool_and(regexp_matches(anchor, '^[\p{{Lu}}\p{{Lt}}]'));

        -- arg_max gives the title of the most common candidate. Of equals, the lower page id wins.
        create table stemmed as
        with trait as (
            select mention, if(bool_or(is_name), {OF_NAME}, {OF_ANCHOR})
                            + if(bool_and(page_id in (from proper)), {NEEDS_CAPITAL}, 0)
                            + if(' ' not in mention and ' ' in arg_max(title, (commonness, -page_id)), {IS_DOUBTFUL}, 0)
                            as traits
            from candidate where {has_affixes} group by mention
        )
        select coalesce(phrase, mention) as phrase, key, links, traits
        from (
            select mention, null::varchar as phrase, traits from trait
            union all select distinct mention, phrase, {OF_NAME} from reordered
        ) join keys using (mention);

        drop table proper
        """,
    )


def _allowed_in(ending: Affix) -> int:
    """Return the flags of the keys that a change of ending applies to.

    It always applies to anchors. `stems` is the number of distinct stems that the change was seen with, and
    `name_stems` is how many of those were in names. If that is enough, the change applies to names too.
    """
    changes_names = ending.name_stems >= max(1, MIN_NAME_SHARE * ending.stems)
    return OF_ANCHOR | OF_NAME if changes_names else OF_ANCHOR


def _index_stems(database: Database, compiler: Compiler, lang: str, rows: list[Affix]) -> None:
    """Index each row of the table `stemmed` by its stems' hash, and give the index and the affixes to `compiler`."""
    (phrase_count,) = database.row("select count(*) from stemmed")
    prefixes = [row.affix for row in rows if row.kind == "prefix"]
    # Each change is a key's ending, and the ending that a text may have in its place.
    endings = {(row.replaces, row.affix): _allowed_in(row) for row in rows if row.kind == "ending"}
    affixes = build_affixes(lang, prefixes, endings)  # the same affixes, as arrays for the matcher
    # `compiler.zeros` allocates the index's arrays as memory-mapped scratch files.
    indexer = StemIndexer(lang, affixes, phrase_count, compiler.zeros)
    # The hashes go back into DuckDB, which can sort more of them than fit in memory. `form` is the hash of a phrase's
    # stems, and `endings` has the numbers of the endings that were cut off, packed into one integer.
    connection = database.connection
    connection.execute("create table stem (form ubigint, endings ubigint, key int, links int, traits utinyint)")
    # A second cursor does the writing, because the connection itself is busy reading.
    with connection.cursor() as writer:
        for batch in database.batches("from stemmed"):
            columns = indexer.hashed(batch["phrase"]) | {name: batch[name] for name in ("key", "links", "traits")}
            writer.from_arrow(pa.table(columns)).insert_into("stem")
    # The index is sorted by hash. Of the phrases that share one, the most linked comes first.
    stems = indexer.finish(database.batches("from stem order by form, links desc, key, endings"))
    compiler.add_word_forms(affixes, stems)
    connection.execute("drop table stem; drop table stemmed")
