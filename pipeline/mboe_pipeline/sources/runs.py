"""Choosing the files of one wiki and one date."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import database_name
from mboe_core.runtime.progress import say
from mboe_pipeline.dumps import kinds
from mboe_pipeline.sources.mirror import DumpFile, Mirror

# A big wiki also has these jobs with "recombine" on the end, whose one file repeats all the parts.
ARTICLE_JOBS = ("articlesmultistreamdump", "articlesdump")
TABLE_JOBS = {"pagepropstable": "page_props", "langlinkstable": "langlinks", "namespaces": kinds.SITEINFO}
EXPORTS = "other/mediawiki_content_current"
# Exports are known to miss pages, so one is preferred only to an ordinary run that is older by more than this.
MAX_MONTHS_BEHIND = 2


@dataclass(frozen=True)
class Run:
    date: str | None
    files: list[DumpFile]


RunReader = Callable[[Mirror, str, str], Run | None]


def read_jobs(mirror: Mirror, folder: str) -> dict[str, Any]:
    status = mirror.read(f"{folder}/dumpstatus.json")
    try:
        return dict(json.loads(status)["jobs"]) if status else {}
    except (ValueError, KeyError, TypeError):
        say(f"{mirror.root}/{folder}/dumpstatus.json is damaged, so that run counts as unfinished.")
        return {}


def job_files(jobs: dict[str, Any], job: str, folder: str, kind: str) -> list[DumpFile]:
    """The files of a job, or none unless it has finished and has a checksum for each."""
    found = []
    for name, entry in jobs[job].get("files", {}).items() if jobs.get(job, {}).get("status") == "done" else ():
        algorithm = next((algorithm for algorithm in ("sha1", "md5") if entry.get(algorithm)), None)
        if algorithm is None or not re.fullmatch(r"\w[\w.-]*", name):
            return []
        if "-index" not in name:
            found.append(DumpFile(kind, f"{folder}/{name}", entry.get("size", 0), algorithm, entry[algorithm]))
    return sorted(found, key=lambda file: [int(number) for number in re.findall(r"\d+", file.name)])


def _tables(jobs: dict[str, Any], folder: str) -> list[DumpFile] | None:
    """The small files of a run, or None while one that a build needs is still to come."""
    found = []
    for job, kind in TABLE_JOBS.items():
        if jobs.get(job, {}).get("status", "skipped") != "skipped":
            listed = job_files(jobs, job, folder, kind)
            if not listed and kind != kinds.SITEINFO:
                return None
            found += listed[:1]
    return found


def _dump_run(mirror: Mirror, database: str, date: str) -> Run | None:
    folder = f"{database}/{date}"
    jobs = read_jobs(mirror, folder)
    articles = next(filter(None, (job_files(jobs, job, folder, kinds.ARTICLES) for job in ARTICLE_JOBS)), None)
    tables = _tables(jobs, folder)
    return Run(date, tables + articles) if articles and tables is not None else None


def _export_run(mirror: Mirror, database: str, date: str) -> Run | None:
    """A Content File Export, with the tables of the newest ordinary run that is not later."""
    folder = f"{EXPORTS}/{database}/{date[:4]}-{date[4:6]}-{date[6:]}/xml/bzip2"
    articles = [
        DumpFile(kinds.ARTICLES, f"{folder}/{name}", mirror.size(f"{folder}/{name}"), "sha256", digest)
        for name, digest in mirror.checksums(f"{folder}/SHA256SUMS").items()
        if name.endswith(".bz2")
    ]
    if not articles:
        return None
    earlier = (f"{database}/{other}" for other in mirror.dates(database) if other <= date)
    return Run(date, next(filter(None, (_tables(read_jobs(mirror, run), run) for run in earlier)), []) + articles)


def choose_run(mirror: Mirror, lang: str, date: str | None, exports: bool) -> Run:
    """The run of `date`, or the newest complete one. The exports serve when asked for, or when no recent dump does."""
    database = database_name(lang)
    sources = [(database, _dump_run), (f"{EXPORTS}/{database}", _export_run)]
    run = newest_run(mirror, database, date, sources[1:] if exports else sources)
    is_export = run.files[-1].location.startswith(EXPORTS)
    if date or is_export or not (export := _much_newer_export(mirror, database, str(run.date))):
        return run
    say(
        f"The newest ordinary run for {database}, of {run.date}, is over {MAX_MONTHS_BEHIND} months older than the "
        f"content export of {export.date}, so the export is used. Exports are known to miss some pages, and pages "
        f"newer than the run are not in its page_props. For the run instead, add --date {run.date}."
    )
    return export


def _much_newer_export(mirror: Mirror, database: str, date: str) -> Run | None:
    year, month = divmod(int(date[:4]) * 12 + int(date[4:6]) - 1 + MAX_MONTHS_BEHIND, 12)
    limit = f"{year:04}{month + 1:02}{date[6:]}"
    try:
        dates = (name.replace("-", "") for name in mirror.dates(f"{EXPORTS}/{database}"))
        return next(filter(None, (_export_run(mirror, database, other) for other in dates if other > limit)), None)
    except MboeError as error:
        say(f"The content exports could not be read, so the ordinary run of {date} is used. {error}")
        return None


def newest_run(mirror: Mirror, database: str, date: str | None, sources: Sequence[tuple[str, RunReader]]) -> Run:
    """The first complete run that one of the `sources`, each a folder of dates and its reader, has."""
    if date is not None and not re.fullmatch(r"\d{8}", date):
        raise MboeError(f"{date!r} is not a date. Write it as YYYYMMDD, such as 20261201.")
    seen: set[str] = set()
    for folder, read in sources:
        dates = [name.replace("-", "") for name in mirror.dates(folder)]
        seen.update(dates)
        for candidate in dates:
            if date in (None, candidate):
                if run := read(mirror, database, candidate):
                    return run
                say(f"The run of {candidate} for {database} is not complete.")
    available = ", ".join(sorted(seen))
    if not seen:
        raise MboeError(
            f"{mirror.root} has no dumps of {database}. "
            f"Check the language, and that --mirror names the folder that holds {sources[0][0]}/."
        )
    if date is not None and date not in seen:
        raise MboeError(f"{mirror.root} has no run of {date} for {database}. Choose a --date among {available}.")
    raise MboeError(
        f"{mirror.root} has no complete run {f'of {date} ' if date else ''}for {database}; it lists {available}. "
        "Wait for the run to finish, or try another --date or --mirror."
    )


def _local_kind(path: Path) -> str:
    """Only its name tells that an error page or a damaged file was meant as the siteinfo, which is not needed."""
    if "siteinfo" not in path.name.lower() or not path.is_file():
        return kinds.kind_of(path)
    try:
        kind = kinds.kind_of(path)
    except MboeError:
        return kinds.SITEINFO
    return kinds.SITEINFO if kind == kinds.JSON else kind


def local_run(paths: Sequence[Path], lang: str, folder: DataFolder) -> Run:
    """Sort the files of `--dump` by what they hold."""
    found: dict[str, DumpFile] = {}
    for path in paths:
        kind = _local_kind(path)
        if kind == kinds.INDEX:
            say(f"{path.name} is a multistream index, which mboe does not need.")
            continue
        if kind not in (kinds.ARTICLES, *TABLE_JOBS.values()):
            json_file = f"JSON, which goes to {folder.command('wikidata')} if it is Wikidata's"
            what = json_file if kind == kinds.JSON else f"the {kind} table"
            raise MboeError(
                f"{path} holds {what}. A build takes the pages-articles XML, and if you have them "
                "page_props, langlinks and siteinfo. Leave this file out."
            )
        named = re.match(r"(\w+wiki)-(?:\d{8}|latest)-", path.name)
        if kind != kinds.ARTICLES and named and named[1] != database_name(lang):
            raise of_another_wiki(path, named[1], lang, folder)
        file = DumpFile.local(kind, path)
        if kind != kinds.ARTICLES and file.checksum not in found and any(old.kind == kind for old in found.values()):
            raise MboeError(f"{path} is a second {kind} file. Give only the one of the same date as the XML.")
        found[file.checksum] = file
    articles = [file for file in found.values() if file.kind == kinds.ARTICLES]
    if not articles:
        raise MboeError(f"None of the files is an XML dump. Add --dump {database_name(lang)}-…-pages-articles.xml.bz2.")
    return Run(date_in(articles[0].name), list(found.values()))


def date_in(name: str) -> str | None:
    dated = re.search(r"-(\d{4})-?(\d\d)-?(\d\d)-", name)
    return "".join(dated.groups()) if dated else None


def of_another_wiki(path: Path, database: str, lang: str, folder: DataFolder) -> MboeError:
    command = folder.command(f"build {database.removesuffix('wiki').replace('_', '-')}")
    fix = f", or run {command}" if database.endswith("wiki") else ": mboe reads only Wikipedias"
    wanted = database_name(lang)
    return MboeError(f"{path} is a dump of {database}, not of {wanted}. Give the files of {wanted}{fix}.")
