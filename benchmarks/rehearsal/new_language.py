"""What it costs English when a new language gives a few of its pages an item.

python -m benchmarks.rehearsal.new_language DATA

In a second run on the same folder, the pages of the first also lose their items.
"""

import argparse
import tempfile
from pathlib import Path

import mboe
from benchmarks.measuring import MBOE, measure

LANG = "cv"
FIRST_ITEM = 2_000_000_000


def main(data: Path, count: int) -> None:
    kb = mboe.KnowledgeBase(data)
    query = "select title from pages where lang = 'en' and qid is null and {} order by hash(page_id) limit {}"
    titles = [
        title
        for kind in ("redirect_title is null", "redirect_to is not null")
        for title in kb.sql(query.format(kind, count))["title"]
    ]
    page = "<page><title>P{0}</title><ns>0</ns><id>{0}</id><revision><text>[[P1]]</text></revision></page>"
    numbers = range(1, len(titles) + 1)
    quoted = [title.replace("\\", "\\\\").replace("'", "\\'") for title in titles]
    files = {
        "pages.xml": f'<mediawiki version="0.11">{"".join(map(page.format, numbers))}</mediawiki>',
        "props.sql": "INSERT INTO `page_props` VALUES "
        + ",".join(f"({n},'wikibase_item','Q{FIRST_ITEM + n}',NULL)" for n in numbers)
        + ";\n",
        "links.sql": "INSERT INTO `langlinks` VALUES "
        + ",".join(f"({n},'en','{title}')" for n, title in zip(numbers, quoted, strict=True))
        + ";\n",
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_text(content)
        dumps = [word for name in files for word in ("--dump", Path(folder, name))]
        usage = measure(*MBOE, "build", LANG, *dumps, "--data", data)
    changed = kb.lookup(titles, "en")["qid"].str.starts_with("Q20000").sum()
    print(f"{changed} of {len(titles)} pages gained an item: {usage}")
    if (data / "annotators/en/wifi").exists():
        print(measure(*MBOE, "fit", "wifi", "--lang", "en", "--data", data).output.partition("\n")[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=5, help="of articles, and of redirects")
    main(**vars(parser.parse_args()))
