"""What users look up in bulk: a key on each line, or a column of a table."""

from collections.abc import Iterator
from pathlib import Path

from mboe_core.readers.documents import as_text, existing
from mboe_core.readers.records import READERS, column_name, read_records, reading


def keys_in(path: Path | None, column: str, encoding: str) -> Iterator[str | int]:
    """None is standard input. A blank line is a key too, so that the answers line up with the input."""
    if path and existing(path).suffix.lower() in READERS:
        values = (row[column_name(column)] for _, row in read_records(path, encoding, column))
        yield from (value if type(value) is int else as_text(value) for value in values)
    else:
        with reading(path or 0, encoding) as file:
            yield from (line.rstrip("\n") for line in file)
