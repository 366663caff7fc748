"""Types and short forms in languages whose names are unlike English ones. The data folder is built from the sample.

python -m benchmarks.any_language types ka kk ja          on the model-labelled entities beside this script
python -m benchmarks.any_language short-forms ka kk ja    on editors' links, in the articles whose page id is odd
"""

import argparse
import tempfile
from pathlib import Path

import polars as pl

import mboe

LABELS = Path(__file__).with_name("model_labelled_types.csv")
# Words count as the same if they share this many letters at their start.
SHARED_LETTERS = 4
AROUND = 60


def types(kb: mboe.KnowledgeBase, lang: str) -> str:
    given = kb.sql(f"select page_id, coalesce(type, 'none') as given from types where lang = '{lang}'")
    rows = pl.read_csv(LABELS).filter(lang=lang).join(given, "page_id")
    return f"{(rows['type'] == rows['given']).mean():.1%} of {len(rows)} are right"


def is_shortened(anchor: str, name: str) -> bool:
    words, parts = (text.replace("・", " ").replace(",", "").split() for text in (anchor, name))
    if len(parts) == 1:
        return 1 < len(anchor) < len(name) and name.startswith(anchor)
    starts = {part[:SHARED_LETTERS] for part in parts}
    return 0 < len(words) < len(parts) and all(word[:SHARED_LETTERS] in starts for word in words)


def cases(kb: mboe.KnowledgeBase, lang: str) -> pl.DataFrame:
    """Editors' links to a person, organisation or place by a part of its name, one for each such pair."""
    links = kb.sql(f"""
        select anchor, title, regexp_replace(title, ' ?\\(.*', '') as name, type, source_id, start, stop
        from links join types on types.lang = links.lang and types.page_id = target_id
        where links.lang = '{lang}' and source_id % 2 = 1 and start is not null and type in ('PER', 'ORG', 'LOC')
        order by source_id, start
    """).unique(["anchor", "title"], keep="first", maintain_order=True)
    links = links.filter([is_shortened(*pair) for pair in links["anchor", "name"].rows()])
    texts = kb.sql(f"select page_id as source_id, text from texts where lang = '{lang}'")
    place = pl.col("start").clip(upper_bound=AROUND)
    excerpt = pl.col("text").str.slice(pl.col("start") - place, pl.col("stop") - pl.col("start") + place + AROUND)
    links = links.join(texts, "source_id", maintain_order="left")
    return links.select("anchor", "title", "name", "type", place=place, excerpt=excerpt)


def short_forms(kb: mboe.KnowledgeBase, lang: str) -> str:
    """The full name is put before each link's words, as an own name, so that only coreference can propose its id.

    The model's choice is not scored, because the link itself is in the dictionary.
    """
    rows = cases(kb, lang).with_columns(id=pl.format("own-{}", pl.col("name").rank("dense")))
    with tempfile.TemporaryDirectory() as scratch:
        names = Path(scratch) / "names.csv"
        rows.select("name", "id", "type").unique("name").write_csv(names)
        annotator = mboe.Annotator(kb, names=names, explain=True)
        spans = annotator.annotate((rows["name"] + "\n" + rows["excerpt"]).to_list(), lang)
    candidates = spans.select("doc", "start", "candidates").explode("candidates")
    proposed = candidates.select("doc", "start", id=pl.col("candidates").struct["qid"], is_found=True).unique()
    start = pl.col("name").str.len_chars().cast(pl.Int64) + 1 + pl.col("place")
    rows = rows.with_columns(doc=pl.int_range(pl.len()).cast(pl.String), start=start)
    rows = rows.join(proposed, ["doc", "start", "id"], "left")
    found = rows.group_by(pl.col("type") == "PER").agg(pl.col("is_found").sum(), pl.len()).sort("type")
    return ", ".join(
        f"{right} of {count} {'people' if is_person else 'others'}" for is_person, right, count in found.rows()
    )


if __name__ == "__main__":
    jobs = {"types": types, "short-forms": short_forms}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("langs", nargs="+")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    for code in arguments.langs:
        print(f"{code}: {jobs[arguments.what](mboe.KnowledgeBase(arguments.data), code)}", flush=True)
