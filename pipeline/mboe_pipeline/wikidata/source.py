"""Choosing the file that sitelinks are read from."""

from pathlib import Path

from mboe_core.errors import MboeError
from mboe_pipeline.dumps import kinds
from mboe_pipeline.sources.mirror import DumpFile, Mirror
from mboe_pipeline.sources.runs import Run, date_in, job_files, newest_run, read_jobs

DATABASE, TABLE = "wikidatawiki", "wb_items_per_site"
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
