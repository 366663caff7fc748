"""The work on one piece of a Wikidata dump."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from mboe_pipeline.dumps import entities, files, sql_dump
from mboe_pipeline.dumps.entities import Entity, Lines
from mboe_pipeline.dumps.files import Advance, Range
from mboe_pipeline.dumps.sitelinks import sitelink_columns
from mboe_pipeline.shards import NUMBER, TEXT, Batches, Shard
from mboe_pipeline.wikidata.source import TABLE

SCHEMA = pa.schema({"qid": TEXT, "site": TEXT, "title": TEXT})
ENTITIES_AT_ONCE = 2_000
# A file that can only be read from its start is saved in pieces of this many chunks.
CHUNKS_PER_PIECE = 256


def _tables(path: Path, found: Iterator[Entity], dropped: Counter[str]) -> Batches:
    # An entity's raw sitelinks keep a whole chunk alive, so they are copied out at once.
    entries = ((entity.id, bytes(entity.sitelinks)) for entity in found)
    while batch := list(islice(entries, ENTITIES_AT_ONCE)):
        try:
            columns, unlinked = sitelink_columns(*zip(*batch, strict=True))
        except ValueError as error:
            raise files.damaged(path, error) from error
        dropped["entities without a sitelink"] += unlinked
        yield "sitelinks", pa.table(columns, schema=SCHEMA)


@dataclass(frozen=True)
class SitelinksShard(Shard):
    def schemas(self) -> dict[str, pa.Schema]:
        return {"sitelinks": SCHEMA}


class LinesShard(SitelinksShard):
    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return _tables(
            self.part.path, entities.decode_lines(self.part.path, entities.lines(self.part, advance)), dropped
        )


class AnyJsonShard(SitelinksShard):
    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return _tables(self.part.path, entities.decode_any(self.part.path, advance), dropped)


class TableShard(SitelinksShard):
    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        numbered = pa.schema({"item": NUMBER, "site": TEXT, "title": TEXT})
        for rows in sql_dump.read_table(self.part.path, TABLE, sql_dump.COLUMNS[TABLE][1:], dropped, advance):
            rows = sql_dump.typed(self.part.path, rows, numbered)
            qids = pc.utf8_replace_slice(rows["item"].cast(TEXT), 0, 0, "Q")
            yield "sitelinks", pa.table([qids, rows["site"], rows["title"]], schema=SCHEMA)


@dataclass(frozen=True)
class Piece(SitelinksShard):
    lines: Iterable[Lines]

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return _tables(self.part.path, entities.decode_lines(self.part.path, self.lines), dropped)


def _read_ahead(batches: Iterator[Lines]) -> Iterator[Lines]:
    """Decompress on another core while this one decodes."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: list(islice(batches, 8)))
        while ready := coming.result():
            coming = reader.submit(lambda: list(islice(batches, 8)))
            yield from ready


def read_in_pieces(path: Path, folder: Path, advance: Advance) -> list[Shard]:
    """Read one gzip stream. After a kill it is decompressed again, but the finished pieces are not decoded again."""
    whole = Range.whole(path)
    batches = _read_ahead(entities.lines(whole, advance))
    pieces: list[Shard] = []
    for first in batches:
        piece = Piece(folder / f"{len(pieces):05}", whole, chain([first], islice(batches, CHUNKS_PER_PIECE - 1)))
        if piece.is_done():
            for _ in piece.lines:
                pass
        else:
            piece.run()
        pieces.append(piece)
    return pieces


def plan(path: Path, kind: str, folder: Path) -> list[Shard]:
    """The shards of a file; none if it is one gzip stream of lines, which `read_in_pieces` takes."""
    if kind == TABLE or not entities.has_an_entity_a_line(path):
        return [(TableShard if kind == TABLE else AnyJsonShard)(folder / "00000", Range.whole(path))]
    ranges = files.split(path)
    if len(ranges) == 1 and files.compression(path) == "gz":
        return []
    return [LinesShard(folder / f"{number:05}", part) for number, part in enumerate(ranges)]
