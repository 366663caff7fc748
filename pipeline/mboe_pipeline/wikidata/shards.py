"""The work on one piece of a Wikidata dump.

Choosing the file that sitelinks are read from.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mboe_core.errors import MboeError
from mboe_pipeline.dumps import entities, files, kinds, sql_dump
from mboe_pipeline.dumps.entities import Entity, Lines
from mboe_pipeline.dumps.files import Advance, Range
from mboe_pipeline.dumps.sitelinks import sitelink_columns
from mboe_pipeline.shards import NUMBER, TEXT, Batches, Shard
from mboe_pipeline.sources.mirror import DumpFile, Mirror
from mboe_pipeline.sources.runs import Run, date_in, job_files, newest_run, read_jobs
from mboe_pipeline.wikidata.extras import Extras

DATABASE = "wikidatawiki"
TABLE = "wb_items_per_site"
ENTITY_FOLDERS = (f"{DATABASE}/entities", f"other/wikibase/{DATABASE}")


def _table_run(mirror: Mirror, database: str, date: str) -> Run | None:
    folder = f"{database}/{date}"
    listed = job_files(read_jobs(mirror, folder), "wbitemspersitetable", folder, TABLE)
    return Run(date, listed[:1]) if listed else None


def _json_run(mirror: Mirror, folder: str, date: str) -> Run | None:
    """A file is whole once its checksum is listed. gzip comes first, being twenty times as fast to read."""
    sums = mirror.checksums(f"{folder}/{date}/wikidata-{date}-sha1sums.txt")
    for name in (f"wikidata-{date}-all.json.gz", f"wikidata-{date}-all.json.bz2"):
        location = f"{folder}/{date}/{name}"
        if name in sums and mirror.has(location):
            return Run(date, [DumpFile(kinds.JSON, location, mirror.size(location), "sha1", sums[name])])
    return None


def choose_source(mirror: Mirror, date: str | None, needs_json: bool) -> Run:
    """The table of sitelinks, which is a hundredth of the size; else the JSON dump."""
    in_json = [(folder, lambda mirror, _, date, at=folder: _json_run(mirror, at, date)) for folder in ENTITY_FOLDERS]
    return newest_run(mirror, DATABASE, date, in_json if needs_json else [(DATABASE, _table_run), *in_json])


def local_source(path: Path, needs_json: bool) -> Run:
    kind = kinds.kind_of(path)
    if kind not in (kinds.JSON, TABLE):
        raise MboeError(f"{path} holds {kind}, not sitelinks. Give Wikidata's JSON dump, or its {TABLE} table.")
    if kind == TABLE and needs_json:
        raise MboeError(f"{path} has sitelinks alone. For --classes and --labels, give Wikidata's JSON dump.")
    return Run(date_in(path.name), [DumpFile.local(kind, path)])


SCHEMA = pa.schema({"qid": TEXT, "site": TEXT, "title": TEXT})
ENTITIES_AT_ONCE = 2_000
# A file that can only be read from its start is saved in pieces of this many chunks.
CHUNKS_PER_PIECE = 256


@dataclass(frozen=True)
class SitelinksShard(Shard):
    extras: Extras

    def schemas(self) -> dict[str, pa.Schema]:
        return {"sitelinks": SCHEMA} | self.extras.schemas()

    def _tables(self, found: Iterator[Entity], dropped: Counter[str]) -> Batches:
        # An entity's raw parts keep a whole chunk alive, so what is wanted of them is copied out at once.
        entries = ((entity.id, bytes(entity.sitelinks), self._extra_rows(entity)) for entity in found)
        while batch := list(islice(entries, ENTITIES_AT_ONCE)):
            ids, sitelinks, extra = zip(*batch, strict=True)
            try:
                columns, unlinked = sitelink_columns(ids, sitelinks)
            except ValueError as error:
                raise files.damaged(self.part.path, error) from error
            dropped["entities without a sitelink"] += unlinked
            yield "sitelinks", pa.table(columns, schema=SCHEMA)
            for table, schema in self.extras.schemas().items():
                if rows := [row for entity_rows in extra for name, row in entity_rows if name == table]:
                    yield table, pa.table(list(zip(*rows, strict=True)), schema=schema)

    def _extra_rows(self, entity: Entity) -> list[tuple[str, tuple[Any, ...]]]:
        try:
            return list(self.extras.rows(entity)) if self.extras else []
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise files.damaged(self.part.path, f"{entity.id} is not as Wikidata writes an item ({error!r})") from error


class LinesShard(SitelinksShard):
    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return self._tables(entities.decode_lines(self.part.path, entities.lines(self.part, advance)), dropped)


class AnyJsonShard(SitelinksShard):
    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return self._tables(entities.decode_any(self.part.path, advance), dropped)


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
        return self._tables(entities.decode_lines(self.part.path, self.lines), dropped)


def _read_ahead(batches: Iterator[Lines]) -> Iterator[Lines]:
    """Decompress on another core while this one decodes."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(lambda: list(islice(batches, 8)))
        while ready := coming.result():
            coming = reader.submit(lambda: list(islice(batches, 8)))
            yield from ready


def read_in_pieces(path: Path, folder: Path, extras: Extras, advance: Advance) -> list[Shard]:
    """Read one gzip stream. After a kill it is decompressed again, but the finished pieces are not decoded again."""
    whole = Range.whole(path)
    batches = _read_ahead(entities.lines(whole, advance))
    pieces: list[Shard] = []
    for first in batches:
        piece = Piece(
            folder / f"{len(pieces):05}", whole, extras, chain([first], islice(batches, CHUNKS_PER_PIECE - 1))
        )
        if piece.is_done():
            for _ in piece.lines:
                pass
        else:
            piece.run()
        pieces.append(piece)
    return pieces


def plan(path: Path, kind: str, folder: Path, extras: Extras) -> list[Shard]:
    """The shards of a file; none if it is one gzip stream of lines, which `read_in_pieces` takes."""
    if kind == TABLE or not entities.has_an_entity_a_line(path):
        return [(TableShard if kind == TABLE else AnyJsonShard)(folder / "00000", Range.whole(path), extras)]
    ranges = files.split(path)
    if len(ranges) == 1 and files.compression(path) == "gz":
        return []
    return [LinesShard(folder / f"{number:05}", part, extras) for number, part in enumerate(ranges)]
