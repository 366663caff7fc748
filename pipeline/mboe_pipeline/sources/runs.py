"""Choosing the dump files that a build reads, from a mirror of dumps.wikimedia.org or among the user's own files.

A *run* is the set of files that Wikimedia dumped for one wiki on one date. A wiki is named by its *database*, such as
"jawiki". A build needs the articles as XML. It also uses the *side files* if there are any: the SQL tables `page_props`
and `langlinks`, and *siteinfo*, which is JSON with the wiki's settings. A mirror has articles in two places:

- An *ordinary run* is in `<database>/<YYYYMMDD>/`. Its `dumpstatus.json` lists *jobs*, each with a status and files.
- A Content File Export, or *export*, is in `other/mediawiki_content_current/<database>/<YYYY-MM-DD>/`. It has no side
  files, so those come from an ordinary run.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import database_name
from mboe_core.runtime.progress import inform
from mboe_pipeline.dumps import kinds
from mboe_pipeline.sources.mirror import DumpFile, Mirror

# The jobs that dump the articles, the preferred one first. A big wiki also has these jobs with "recombine" on the end,
# whose one file repeats all the parts.
ARTICLE_JOBS = ("articlesmultistreamdump", "articlesdump")
# The job that dumps each kind of side file.
SIDE_FILE_JOBS = {"pagepropstable": "page_props", "langlinkstable": "langlinks", "namespaces": kinds.SITEINFO}
EXPORTS = "other/mediawiki_content_current"
# Exports are known to miss pages, so one is preferred only to an ordinary run that is older by more than this.
MAX_MONTHS_BEHIND = 2


@dataclass(frozen=True)
class Run:
    """The input files of a build. In a run from a mirror, the side files come first and the articles last."""

    date: str | None  # as YYYYMMDD, or None for local files whose names have no date
    files: list[DumpFile]


# Takes a mirror, a database and a date, and returns that run, or None if it is not complete.
RunReader = Callable[[Mirror, str, str], Run | None]


def read_jobs(mirror: Mirror, folder: str) -> dict[str, Any]:
    """Return the jobs in the `dumpstatus.json` of a run's folder, by name. A missing or damaged file gives none."""
    status = mirror.read(f"{folder}/dumpstatus.json")
    try:
        return dict(json.loads(status)["jobs"]) if status else {}
    except (ValueError, KeyError, TypeError):
        inform(f"{mirror.root}/{folder}/dumpstatus.json is damaged, so that run counts as unfinished.")
        return {}


def job_files(jobs: dict[str, Any], job: str, folder: str, kind: str) -> list[DumpFile]:
    """Return the files of one job of the run in `folder`, in the order of their parts, each labelled as `kind`.

    The list is empty unless the job has finished, and each of its files has a checksum and a plain name.
    """
    if jobs.get(job, {}).get("status") != "done":
        return []
    files = []
    for name, entry in jobs[job].get("files", {}).items():
        # The best checksum that is listed. A plain name has no slash or leading dot, so it stays in its folder.
        algorithm = next((algorithm for algorithm in ("sha1", "md5") if entry.get(algorithm)), None)
        if algorithm is None or not re.fullmatch(r"\w[\w.-]*", name):
            return []
        # A multistream dump comes with index files, which mboe does not need.
        if "-index" not in name:
            files.append(DumpFile(kind, f"{folder}/{name}", entry.get("size", 0), algorithm, entry[algorithm]))
    return sorted(files, key=_numbers_in_name)


def _numbers_in_name(file: DumpFile) -> list[int]:
    """Return the numbers in a file's name, as a sort key that puts part 2 before part 10."""
    return [int(number) for number in re.findall(r"\d+", file.name)]


def _side_files(jobs: dict[str, Any], folder: str) -> list[DumpFile] | None:
    """Return the side files of an ordinary run, or None if one of its SQL tables is still to come.

    A job that the run has skipped is not waited for, and nor is the siteinfo, which a build can do without. A job that
    is not listed counts as skipped.
    """
    files = []
    for job, kind in SIDE_FILE_JOBS.items():
        if jobs.get(job, {}).get("status", "skipped") != "skipped":
            listed = job_files(jobs, job, folder, kind)
            if not listed and kind != kinds.SITEINFO:
                return None
            files += listed[:1]  # the job's first file, or none for a siteinfo that is not ready
    return files


def _ordinary_run(mirror: Mirror, database: str, date: str) -> Run | None:
    """Return the ordinary run of a date, or None if it is not complete."""
    folder = f"{database}/{date}"
    jobs = read_jobs(mirror, folder)
    articles: list[DumpFile] = []
    for job in ARTICLE_JOBS:
        articles = job_files(jobs, job, folder, kinds.ARTICLES)
        if articles:
            break
    side_files = _side_files(jobs, folder)
    if not articles or side_files is None:
        return None
    return Run(date, side_files + articles)


def _export_run(mirror: Mirror, database: str, date: str) -> Run | None:
    """Return the export of a date, or None if it lists no files.

    Its side files come from the newest ordinary run that has them and is not later than the export.
    """
    folder = f"{EXPORTS}/{database}/{date[:4]}-{date[4:6]}-{date[6:]}/xml/bzip2"
    articles = [
        DumpFile(kinds.ARTICLES, f"{folder}/{name}", mirror.size(f"{folder}/{name}"), "sha256", digest)
        for name, digest in mirror.checksums(f"{folder}/SHA256SUMS").items()
        if name.endswith(".bz2")
    ]
    if not articles:
        return None
    # The dates come newest first.
    for run_date in mirror.dates(database):
        if run_date <= date:
            run_folder = f"{database}/{run_date}"
            side_files = _side_files(read_jobs(mirror, run_folder), run_folder)
            if side_files:
                return Run(date, side_files + articles)
    return Run(date, articles)


def choose_run(mirror: Mirror, lang: str, date: str | None, exports: bool) -> Run:
    """Return a language's run of `date`, or its newest complete one if `date` is None.

    An export is chosen if `exports` is set, if no ordinary run is complete, or if the newest one is much older.
    """
    database = database_name(lang)
    ordinary_source = (database, _ordinary_run)
    export_source = (f"{EXPORTS}/{database}", _export_run)
    run = newest_run(mirror, database, date, [export_source] if exports else [ordinary_source, export_source])
    is_export = run.files[-1].location.startswith(EXPORTS)  # The last file always holds articles.
    if date or is_export:
        return run
    export = _much_newer_export(mirror, database, str(run.date))
    if export is None:
        return run
    inform(
        f"The newest ordinary run for {database}, of {run.date}, is over {MAX_MONTHS_BEHIND} months older than the "
        f"content export of {export.date}, so the export is used. Exports are known to miss some pages, and pages "
        f"newer than the run are not in its page_props. For the run instead, add --date {run.date}."
    )
    return export


def _months_later(date: str, months: int) -> str:
    """Add months to a date in the form YYYYMMDD. The day stays, even if the new month lacks it."""
    year = int(date[:4])
    months_since_january = int(date[4:6]) - 1 + months
    extra_years, month_index = divmod(months_since_january, 12)
    return f"{year + extra_years:04}{month_index + 1:02}{date[6:]}"


def _much_newer_export(mirror: Mirror, database: str, date: str) -> Run | None:
    """Return the newest complete export that is over MAX_MONTHS_BEHIND months later than `date`, if there is one."""
    cutoff = _months_later(date, MAX_MONTHS_BEHIND)
    try:
        for name in mirror.dates(f"{EXPORTS}/{database}"):
            export_date = name.replace("-", "")
            if export_date > cutoff:
                export = _export_run(mirror, database, export_date)
                if export:
                    return export
    except MboeError as error:
        inform(f"The content exports could not be read, so the ordinary run of {date} is used. {error}")
    return None


def newest_run(mirror: Mirror, database: str, date: str | None, sources: Sequence[tuple[str, RunReader]]) -> Run:
    """Return the newest complete run, or that of `date`, from the first of the `sources` that has one.

    A source is a folder of the mirror with a subfolder for each date, and the function that reads a run from it.
    If there is no such run, raise MboeError with the dates that the mirror does have.
    """
    if date is not None and not re.fullmatch(r"\d{8}", date):
        raise MboeError(f"{date!r} is not a date. Write it as YYYYMMDD, such as 20261201.")
    listed_dates: set[str] = set()
    for folder, read_run in sources:
        dates = [name.replace("-", "") for name in mirror.dates(folder)]  # as YYYYMMDD, newest first
        listed_dates.update(dates)
        for run_date in dates:
            if date is None or date == run_date:
                if run := read_run(mirror, database, run_date):
                    return run
                inform(f"The run of {run_date} for {database} is not complete.")
    available = ", ".join(sorted(listed_dates))
    if not listed_dates:
        first_folder, _ = sources[0]
        raise MboeError(
            f"{mirror.root} has no dumps of {database}. "
            f"Check the language, and that --mirror names the folder that holds {first_folder}/."
        )
    if date is not None and date not in listed_dates:
        raise MboeError(f"{mirror.root} has no run of {date} for {database}. Choose a --date among {available}.")
    of_date = f"of {date} " if date else ""
    raise MboeError(
        f"{mirror.root} has no complete run {of_date}for {database}; it lists {available}. "
        "Wait for the run to finish, or try another --date or --mirror."
    )


def _local_kind(path: Path) -> str:
    """Return the kind of a user's file, as its contents show it.

    A file with "siteinfo" in its name counts as the siteinfo even if it is damaged or an error page. That file is
    optional, so the build can then warn of it and go on, whereas a file of no known kind would stop the build.
    """
    if "siteinfo" not in path.name.lower() or not path.is_file():
        return kinds.kind_of(path)
    try:
        kind = kinds.kind_of(path)
    except MboeError:
        return kinds.SITEINFO
    # A siteinfo file that lacks its `query` object, as an error from the API does, is recognised only as some JSON.
    return kinds.SITEINFO if kind == kinds.JSON else kind


def local_run(paths: Sequence[Path], lang: str, folder: DataFolder) -> Run:
    """Make a run of the files that the user gave as `--dump`, telling what each is from its contents.

    A file that is given twice is used once. Raise MboeError for a file that a build does not read, for a side file of
    another wiki or a second one of its kind, and if there are no articles.
    """
    by_checksum: dict[str, DumpFile] = {}
    for path in paths:
        kind = _local_kind(path)
        if kind == kinds.INDEX:
            inform(f"{path.name} is a multistream index, which mboe does not need.")
            continue
        if kind not in (kinds.ARTICLES, *SIDE_FILE_JOBS.values()):
            json_contents = f"JSON, which goes to {folder.command('wikidata')} if it is Wikidata's"
            contents = json_contents if kind == kinds.JSON else f"the {kind} table"
            raise MboeError(
                f"{path} holds {contents}. A build takes the pages-articles XML, and if you have them "
                "page_props, langlinks and siteinfo. Leave this file out."
            )
        # A side file's wiki is told by its name, as in "jawiki-20261201-…". The XML's own header is checked later.
        is_side_file = kind != kinds.ARTICLES
        named_wiki = re.match(r"(\w+wiki)-(?:\d{8}|latest)-", path.name)
        if is_side_file and named_wiki and named_wiki[1] != database_name(lang):
            raise wrong_wiki_error(path, named_wiki[1], lang, folder)
        file = DumpFile.local(kind, path)
        has_this_kind = any(earlier.kind == kind for earlier in by_checksum.values())
        if is_side_file and has_this_kind and file.checksum not in by_checksum:
            raise MboeError(f"{path} is a second {kind} file. Give only the one of the same date as the XML.")
        by_checksum[file.checksum] = file
    articles = [file for file in by_checksum.values() if file.kind == kinds.ARTICLES]
    if not articles:
        raise MboeError(f"None of the files is an XML dump. Add --dump {database_name(lang)}-…-pages-articles.xml.bz2.")
    return Run(date_in(articles[0].name), list(by_checksum.values()))


def date_in(name: str) -> str | None:
    """Return the date in a dump file's name as YYYYMMDD, or None if the name has none."""
    match = re.search(r"-(\d{4})-?(\d\d)-?(\d\d)-", name)
    return "".join(match.groups()) if match else None


def wrong_wiki_error(path: Path, database: str, lang: str, folder: DataFolder) -> MboeError:
    """Return the error for a file of the wiki `database` that was given to a build of the language `lang`."""
    its_lang = database.removesuffix("wiki").replace("_", "-")
    command = folder.command(f"build {its_lang}")
    # A name such as "jawiktionary" is not that of a Wikipedia, so there is no command to suggest.
    advice = f", or run {command}" if database.endswith("wiki") else ": mboe reads only Wikipedias"
    wanted = database_name(lang)
    return MboeError(f"{path} is a dump of {database}, not of {wanted}. Give the files of {wanted}{advice}.")
