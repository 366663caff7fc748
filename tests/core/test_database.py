"""What the build relies on in DuckDB, and the small wikis of the other tests cannot show."""

import pyarrow as pa
import pytest

from mboe import MboeError
from mboe_core.errors import writing_to
from mboe_core.runtime.machine import Resources
from mboe_core.tables.database import open_database
from mboe_pipeline.tables.mentions import list_phrases

SORTED = "create table key as select md5(range::varchar) as mention from range(600000) order by mention"


def test_row_ids_and_positional_joins_follow_a_table_s_order_across_row_groups(tmp_path):
    with open_database("en", Resources(4, 10**9), tmp_path) as database:
        database.run("", f"{SORTED}; create table numbered as select mention as same, rowid as number from key")
        rows = pa.Table.from_batches(database.batches("from key positional join numbered")).to_pydict()
    assert rows["mention"] == rows["same"] == sorted(rows["mention"])
    assert rows["number"] == list(range(600_000))


def test_no_room_to_spill_is_reported_as_a_full_disk_and_not_as_too_little_memory(tmp_path):
    with (
        pytest.raises(MboeError, match="is full"),
        writing_to(tmp_path),
        open_database("en", Resources(1, 5 * 10**7), tmp_path) as database,
    ):
        database.run("", f"set max_temp_directory_size = '1MB'; {SORTED}")


def test_more_anchors_than_fit_in_memory_are_grouped_and_then_sorted(tmp_path):
    targets = "(select 1 as article_id, 1 as target_id, 'A' as title, true as is_entity)"
    links = "(select md5(range::varchar) as anchor, range as target_id from range(1_000_000))"
    with open_database("en", Resources(1, 2 * 10**8), tmp_path) as database:
        list_phrases(database, "en", targets, [links])
        assert sum(map(len, database.batches("from phrase order by mention, page_id"))) == 1_000_001
