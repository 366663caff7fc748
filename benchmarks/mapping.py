"""Mapping titles to QIDs, beside wikimapper 0.2.0, in CPU seconds.

python -m benchmarks.mapping DATA [--lang en] [--cold]
"""

import argparse
import hashlib
import json
import sqlite3
import subprocess
import tempfile
import time
from pathlib import Path

import mboe
from benchmarks.measuring import peer
from mboe.sql import run_query
from mboe_core.folder import DataFolder

TITLES = 100_000
PASSES = 5


def write_database(kb: mboe.KnowledgeBase, lang: str, path: Path) -> None:
    """The table and the index that `wikimapper create` makes, from the same pages."""
    pages = f"(from pages where lang = '{lang}')"
    rows = f"""
        select page.page_id, replace(page.title, ' ', '_'), coalesce(page.qid, article.qid) from {pages} as page
        left join {pages} as article on article.page_id = page.redirect_to order by 1
    """
    with sqlite3.connect(path) as database:
        database.execute("create table mapping (wikipedia_id int primary key, wikipedia_title text, wikidata_id text)")
        for frame in run_query(DataFolder.at(kb), rows):
            database.executemany("insert into mapping values (?, ?, ?)", frame.iter_rows())
        database.execute("create unique index idx_wikipedia_title on mapping (wikipedia_title)")


def main(data: Path, lang: str, cold: bool) -> None:
    kb = mboe.KnowledgeBase(data)
    query = f"select replace(title, ' ', '_') from pages where lang = '{lang}' order by hash(page_id) limit {TITLES}"
    titles = kb.sql(query).to_series().to_list()
    kb.lookup(titles[:1], lang)
    with tempfile.TemporaryDirectory() as folder:
        write_database(kb, lang, database := Path(folder, "index.db"))
        # The database has just been written, so the system has it in its cache. This gives the index the same.
        for path in () if cold else (data / "builds" / lang / "current/index").iterdir():
            with path.open("rb") as file:
                hashlib.file_digest(file, "sha1")
        (listed := Path(folder, "titles.json")).write_text(json.dumps(titles))
        command = [peer("python"), Path(__file__).with_name("peer_mapping.py"), database, listed]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as wikimapper:
            for number in range(1, PASSES + 1):
                print(file=wikimapper.stdin, flush=True)
                theirs = json.loads(wikimapper.stdout.readline())
                began = time.process_time()
                qids = kb.lookup(titles, lang)["qid"].to_list()
                ours = time.process_time() - began
                same = sum(map(lambda a, b: a == b, qids, theirs["qids"]))
                times = f"wikimapper {theirs['cpu']:.2f} s, mboe {ours:.2f} s, ratio {theirs['cpu'] / ours:.1f}"
                print(f"pass {number}: {times}; {same:,} of {len(titles):,} agree")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--lang", default="en")
    parser.add_argument("--cold", action="store_true", help="do not read the index into the system's cache first")
    main(**vars(parser.parse_args()))
