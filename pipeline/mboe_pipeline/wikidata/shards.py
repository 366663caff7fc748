"""Choosing a Wikidata dump, and cutting the work of scanning it into shards.

What is wanted are the *sitelinks*: the title of each item's page in each wiki. They are in the SQL table
`wb_items_per_site`, and in the JSON dump, which has an *entity* (an item or a property) on each line. Only the JSON has
the optional `Extras`, which are classes and labels. A *run* is a dump of one date.

A *shard* reads a part of the file, and writes a Parquet file for each table to a folder of its own, so an interrupted
load can resume (see `Shard`). Its `batches` method yields a table's name with some rows. It counts what it leaves out
in `dropped`, by reason, and reports the bytes that it has read to `advance`, for a progress bar. Its `part` is its
input: a path and a range of bytes.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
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
from mboe_pipeline.sources.runs import Run, RunReader, date_in, job_files, newest_run, read_jobs
from mboe_pipeline.wikidata.extras import Extras

DATABASE = "wikidatawiki"
TABLE = "wb_items_per_site"
# The places where a mirror may keep the JSON dumps, in a subfolder for each date.
ENTITY_FOLDERS = (f"{DATABASE}/entities", f"other/wikibase/{DATABASE}")

SCHEMA = pa.schema({"qid": TEXT, "site": TEXT, "title": TEXT})  # of a sitelink, such as Q17, jawiki, 日本
ENTITIES_AT_ONCE = 2_000
# A *chunk* is the list of lines in about a megabyte of decompressed JSON. A file that can only be read from its start
# is saved in pieces of this many chunks.
CHUNKS_PER_PIECE = 256
CHUNKS_READ_AHEAD = 8


def _table_run(mirror: Mirror, database: str, date: str) -> Run | None:
    """Return the run of a date's SQL table of sitelinks, or None if the job that dumps it has not finished."""
    folder = f"{database}/{date}"
    # A run's status file lists its jobs. `job` is Wikimedia's name for the one that dumps this table, as one file.
    listed = job_files(read_jobs(mirror, folder), job="wbitemspersitetable", folder=folder, kind=TABLE)
    return Run(date, listed[:1]) if listed else None


def _json_run(folder: str, mirror: Mirror, _database: str, date: str) -> Run | None:
    """Return the run of a date's JSON dump in one of the ENTITY_FOLDERS, or None if it is not complete.

    A file is complete once its checksum is listed. gzip is preferred to bzip2, being twenty times as fast to read.
    """
    checksums = mirror.checksums(f"{folder}/{date}/wikidata-{date}-sha1sums.txt")
    for name in (f"wikidata-{date}-all.json.gz", f"wikidata-{date}-all.json.bz2"):
        location = f"{folder}/{date}/{name}"
        if name in checksums and mirror.has(location):
            return Run(date, [DumpFile(kinds.JSON, location, mirror.size(location), "sha1", checksums[name])])
    return None


def choose_source(mirror: Mirror, date: str | None, needs_json: bool) -> Run:
    """Return the mirror's dump of `date`, or its newest complete one if `date` is None.

    Unless the JSON is needed, the SQL table is preferred, because it is a hundredth of the size.
    """
    # A source is a folder of dates, and the function that reads the run of one date.
    sources: list[tuple[str, RunReader]] = [] if needs_json else [(DATABASE, _table_run)]
    sources += [(folder, partial(_json_run, folder)) for folder in ENTITY_FOLDERS]
    return newest_run(mirror, DATABASE, date, sources)


def local_source(path: Path, needs_json: bool) -> Run:
    """Return a run of the user's own file. Raise MboeError unless it is JSON or, without `needs_json`, TABLE."""
    kind = kinds.kind_of(path)
    if kind not in (kinds.JSON, TABLE):
        raise MboeError(f"{path} holds {kind}, not sitelinks. Give Wikidata's JSON dump, or its {TABLE} table.")
    if kind == TABLE and needs_json:
        raise MboeError(f"{path} has sitelinks alone. For --classes and --labels, give Wikidata's JSON dump.")
    return Run(date_in(path.name), [DumpFile.local(kind, path)])


@dataclass(frozen=True)
class SitelinksShard(Shard):
    """A shard that writes `sitelinks` and the tables of the wanted extras. Each subclass reads one layout of input."""

    extras: Extras

    def schemas(self) -> dict[str, pa.Schema]:
        return {"sitelinks": SCHEMA} | self.extras.schemas()

    def _entity_batches(self, decoded: Iterator[Entity], dropped: Counter[str]) -> Batches:
        """Yield the rows that a stream of entities gives each table, ENTITIES_AT_ONCE entities at a time."""
        # An entity's fields are views of raw JSON, which keep a whole chunk in memory. So the wanted parts are copied
        # as soon as each entity arrives.
        copied = ((entity.id, bytes(entity.sitelinks), self._extra_rows(entity)) for entity in decoded)
        while batch := list(islice(copied, ENTITIES_AT_ONCE)):
            ids, raw_sitelinks, extra_rows_by_entity = zip(*batch, strict=True)
            try:
                # Parse the JSON into SCHEMA's columns, with a row for each sitelink.
                columns, unlinked_count = sitelink_columns(ids, raw_sitelinks)
            except ValueError as error:
                raise files.damaged(self.part.path, error) from error
            dropped["entities without a sitelink"] += unlinked_count
            yield "sitelinks", pa.table(columns, schema=SCHEMA)
            for table, schema in self.extras.schemas().items():
                rows = [row for row_table, row in chain.from_iterable(extra_rows_by_entity) if row_table == table]
                if rows:
                    extra_columns = list(zip(*rows, strict=True))
                    yield table, pa.table(extra_columns, schema=schema)

    def _extra_rows(self, entity: Entity) -> list[tuple[str, tuple[Any, ...]]]:
        """Return an entity's rows of classes and labels, as pairs of a table's name and a row.

        JSON that is not in Wikidata's form raises an MboeError that calls the file damaged.
        """
        try:
            return list(self.extras.rows(entity)) if self.extras else []  # `extras` is false if none are wanted
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise files.damaged(self.part.path, f"{entity.id} is not as Wikidata writes an item ({error!r})") from error


class LinesShard(SitelinksShard):
    """Reads a byte range of a JSON dump that has an entity on each line, as Wikidata's own do."""

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        chunks = entities.lines(self.part, advance)
        return self._entity_batches(entities.decode_lines(self.part.path, chunks), dropped)


class AnyJsonShard(SitelinksShard):
    """Reads a whole JSON file whose entities are laid out in any other way, such as an answer from Wikidata's API."""

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return self._entity_batches(entities.decode_any(self.part.path, advance), dropped)


class TableShard(SitelinksShard):
    """Reads the whole SQL dump of `wb_items_per_site`."""

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        # The first column is only the row's own id.
        wanted_columns = sql_dump.COLUMNS[TABLE][1:]
        types = pa.schema({"item": NUMBER, "site": TEXT, "title": TEXT})
        for rows in sql_dump.read_table(self.part.path, TABLE, wanted_columns, dropped, advance):
            rows = sql_dump.cast_rows(self.part.path, rows, types)
            # The table has 17 for Q17. Replacing the empty slice at the start inserts the "Q".
            qids = pc.utf8_replace_slice(rows["item"].cast(TEXT), start=0, stop=0, replacement="Q")
            yield "sitelinks", pa.table([qids, rows["site"], rows["title"]], schema=SCHEMA)


@dataclass(frozen=True)
class Piece(SitelinksShard):
    """Decodes some consecutive chunks of a gzip stream, which `read_in_pieces` decompresses."""

    chunks: Iterable[Lines]

    def batches(self, dropped: Counter[str], advance: Advance) -> Batches:
        return self._entity_batches(entities.decode_lines(self.part.path, self.chunks), dropped)


def _read_ahead(chunks: Iterator[Lines]) -> Iterator[Lines]:
    """Yield the same chunks, while another thread decompresses the next few."""

    def read_some() -> list[Lines]:
        return list(islice(chunks, CHUNKS_READ_AHEAD))

    with ThreadPoolExecutor(1) as reader:
        pending = reader.submit(read_some)
        while ready := pending.result():
            pending = reader.submit(read_some)
            yield from ready


def read_in_pieces(path: Path, folder: Path, extras: Extras, advance: Advance) -> list[Shard]:
    """Scan a file that is one gzip stream, saving a shard in `folder` for each piece. Return the finished shards.

    After an interruption, the file is decompressed from its start again, but finished pieces are not decoded again.
    """
    whole_file = Range.whole(path)
    chunks = _read_ahead(entities.lines(whole_file, advance))
    pieces: list[Shard] = []
    # The loop takes each piece's first chunk, and the piece then takes the rest of its own from the same iterator.
    for first_chunk in chunks:
        piece_chunks = chain([first_chunk], islice(chunks, CHUNKS_PER_PIECE - 1))
        piece = Piece(folder / f"{len(pieces):05}", whole_file, extras, piece_chunks)
        if piece.is_done():
            for _ in piece_chunks:
                pass  # Skip to the next piece.
        else:
            piece.run()
        pieces.append(piece)
    return pieces


def plan(path: Path, kind: str, folder: Path, extras: Extras) -> list[Shard]:
    """Return the shards that scan a dump into `folder`, without running them. `kind` is TABLE or "JSON".

    A JSON dump that is one gzip stream cannot be split, so it gives no shards, and `read_in_pieces` must be used.
    """
    if kind == TABLE:
        return [TableShard(folder / "00000", Range.whole(path), extras)]
    if not entities.has_one_entity_per_line(path):
        return [AnyJsonShard(folder / "00000", Range.whole(path), extras)]
    ranges = files.split(path)
    if len(ranges) == 1 and files.compression(path) == "gz":
        return []
    return [LinesShard(folder / f"{number:05}", part, extras) for number, part in enumerate(ranges)]
