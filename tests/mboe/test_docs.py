import re
from pathlib import Path

import pytest

QUERIES = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/tables.md").read_text("utf-8"), re.DOTALL)


def test_the_manual_has_ten_queries():
    assert len(QUERIES) == 10


@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_each_query_in_the_manual_gives_rows(kb, query):
    assert len(kb.sql(query)) > 0
