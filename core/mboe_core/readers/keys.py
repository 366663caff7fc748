"""What users look up in bulk: a key on each line, or a column of a table."""

from collections.abc import Iterator
from pathlib import Path

from mboe_core.readers.documents import Layout, as_text, existing, lines_of, whole_number
from mboe_core.readers.records import column_name, is_table, read_records

Key = tuple[str | int, str | None]  # and its language


def _key(value: object, column: str) -> str | int:
    """A page id is a number. A cell of CSV has no type, so there the column's name tells."""
    if column == "page_id" and (number := whole_number(as_text(value).strip())):
        return int(number)
    return value if type(value) is int else as_text(value)


def keys_in(path: Path | None, layout: Layout) -> Iterator[Key]:
    """None is standard input. A blank line of text is a key too, so that the answers line up with the input."""
    if path and is_table(existing(path)):
        column = column_name(layout.text_column)
        for _, row in read_records(path, layout.encoding, column):
            yield _key(row[column], column), as_text(row.get("lang")).strip() or layout.lang
    else:
        yield from ((line, layout.lang) for line in lines_of(path, layout, "key"))
