"""Training entity vectors beside wikipedia2vec 2.0.0: pairs a CPU second, and the ranks of held-out links.

python -m benchmarks.embeddings MIRROR LANG WORK
"""

import argparse
import bz2
import json
import re
from pathlib import Path

import numpy as np
import polars as pl

import mboe
from benchmarks.measuring import MBOE, measure, peer
from benchmarks.speed import single_file
from mboe_core.languages import database_name
from mboe_dictionaries.vectors import VectorTable

WIDTH = 100
EPOCHS = 5
HELD_OUT = 12_000
EDGES = """
select distinct source_id, page.title as source, target
from links join pages as page on page.page_id = source_id
where page.qid is not null and links.qid is not null and page.qid != links.qid
order by hash(source, target)
"""


def without_links(xml: str, held: pl.DataFrame) -> str:
    """Each held-out link becomes its label, wherever in its page it stands."""
    targets = {page_id: set(titles) for page_id, titles in held.group_by("source_id").agg("target").rows()}

    def page(found: re.Match[str]) -> str:
        def link(inner: re.Match[str]) -> str:
            title = " ".join(inner[1].partition("#")[0].replace("_", " ").split())
            return inner[2] or inner[1] if title[:1].upper() + title[1:] in titles else inner[0]

        titles = targets.get(int(found[1]))
        return re.sub(r"\[\[([^\[\]|]+)(?:\|([^\[\]]*))?\]\]", link, found[0]) if titles else found[0]

    return re.sub(r"<page>.*?<id>(\d+)</id>.*?</page>", page, xml, flags=re.DOTALL)


def prepare(mirror: Path, lang: str, work: Path) -> None:
    """Write the dump that both tools read, build it, and list the links that are really gone from it."""
    run = max((mirror / database_name(lang)).iterdir())
    held = mboe.build(lang, data=work / "whole", mirror=mirror).sql(EDGES).head(HELD_OUT)
    whole = single_file(sorted(run.glob("*pages-articles*.xml*.bz2")), work / "whole.xml.bz2")
    (work / "dump.xml.bz2").write_bytes(
        bz2.compress(without_links(bz2.decompress(whole.read_bytes()).decode(), held).encode())
    )
    kb = mboe.build(lang, data=work / "data", dumps=[work / "dump.xml.bz2", *run.glob("*page_props*")])
    left = kb.sql(EDGES).select("source", "target")
    both_ways = pl.concat([left, left.select(source="target", target="source")])
    both_ways.write_parquet(work / "known.parquet")
    held.join(both_ways, ["source", "target"], "anti", maintain_order="left").write_parquet(work / "held.parquet")


def train_theirs(work: Path) -> None:
    tool = peer("wikipedia2vec")
    (database, dictionary, graph, model) = (work / name for name in ("db", "dic", "lg", "model"))
    measure(tool, "build-dump-db", work / "dump.xml.bz2", database)
    measure(tool, "build-dictionary", database, dictionary)
    measure(tool, "build-link-graph", database, dictionary, graph)
    flags = ("--link-graph", graph, "--dim-size", WIDTH, "--iteration", EPOCHS)
    usage = measure(tool, "train-embedding", database, dictionary, model, *flags)
    script = Path(__file__).with_name("peer_vectors.py")
    pairs = int(measure(peer("python"), script, database, graph, model, work / "theirs.npz").output.split()[-1])
    (work / "theirs.json").write_text(json.dumps({"cpu": usage.cpu, "pairs": EPOCHS * pairs}))


def ranks(vectors: np.ndarray, held: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each target's rank by cosine with its source, among the entities that the source is not known to link."""
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    found = []
    for source, target in held:
        cosines = unit @ unit[source]
        cosines[[source, *known[known[:, 0] == source, 1]]] = -2
        found.append((cosines >= cosines[target]).sum())
    return np.array(found)


def compare_ranks(work: Path, name: str, parts: tuple[str, ...] = ("development", "test")) -> None:
    """Both tools rank the entities that both have. One half of the links is kept for choosing settings."""
    theirs = np.load(work / "theirs.npz")
    table = VectorTable(work / "data/embeddings" / name)
    items = mboe.KnowledgeBase(work / "data").sql(
        "select title, qid[2:]::bigint as item from pages where qid is not null"
    )
    shared = pl.DataFrame({"title": theirs["titles"]}).with_row_index("row").join(items, "title", maintain_order="left")
    shared = shared.filter(table.rows(shared["item"].to_numpy()) >= 0)
    positions = {title: at for at, title in enumerate(shared["title"])}
    held, known = (
        pl.read_parquet(work / file).select(pl.col("source", "target").replace_strict(positions, default=None))
        for file in ("held.parquet", "known.parquet")
    )
    vectors = {"wikipedia2vec": theirs["vectors"][shared["row"]], "mboe": table.read(shared["item"].to_numpy())}
    for start, part in enumerate(parts):
        links = held[start::2].drop_nulls().to_numpy()
        for tool, rows in vectors.items():
            found = ranks(rows.astype(np.float32), links, known.drop_nulls().to_numpy())
            print(
                f"{part}, {len(links):,} links among {len(shared):,} entities: {tool} MRR {np.mean(1 / found):.4f}, "
                f"in the top 100 {np.mean(found <= 100):.1%}, median rank {np.median(found):,.0f}"
            )


def train_ours(lang: str, work: Path, name: str, epochs: int) -> tuple[int, float]:
    flags = ("--method", "wikipedia2vec", "--width", WIDTH, "--epochs", epochs, "--name", name, "--data", work / "data")
    usage = measure(*MBOE, "embed", lang, *flags)
    return VectorTable(work / "data/embeddings" / name).manifest["totals"]["pairs"], usage.cpu


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mirror", type=Path)
    parser.add_argument("lang")
    parser.add_argument("work", type=Path, help="a new folder")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True)
    prepare(arguments.mirror, arguments.lang, arguments.work)
    train_theirs(arguments.work)
    their = json.loads((arguments.work / "theirs.json").read_text())
    train_ours(arguments.lang, arguments.work, "warming-the-cache", 1)
    our_pairs, our_cpu = train_ours(arguments.lang, arguments.work, "ours", EPOCHS)
    print(
        f"wikipedia2vec: at most {their['pairs'] / 1e6:,.0f} million pairs in {their['cpu']:.0f} CPU s; "
        f"mboe: {our_pairs / 1e6:,.0f} million in {our_cpu:.0f}; "
        f"{our_pairs / our_cpu / (their['pairs'] / their['cpu']):.1f} times as many a second"
    )
    compare_ranks(arguments.work, "ours")
