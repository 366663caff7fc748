"""Running a job over a corpus: a Parquet file of results for each file of the input, on one machine or on a cluster.

A *shard* is one file of the input, with its file of results. That file appears only when it is complete, and its footer
holds its *provenance*: the input's place, size and time, and a fingerprint of each *part* that decided the rows. The
parts are SETTINGS, and each language that the shard used. So a shard is run again only if something that it depends on
has changed, and building another language changes nothing.
"""

import json
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, as_completed
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mboe.commands.jobs import Job
from mboe.commands.writers import write_parquet
from mboe_core.errors import DiskFullError, MboeError, writing_to
from mboe_core.languages import AUTO, named_language
from mboe_core.readers.documents import Document
from mboe_core.readers.folders import list_folder, some_names
from mboe_core.readers.identifying import identified
from mboe_core.readers.records import is_table, uncompressed_name
from mboe_core.readers.sources import document_files, documents_in_file, existing, read_documents
from mboe_core.results.rows import with_kept_names
from mboe_core.runtime.executors import check_visible, shard_executor
from mboe_core.runtime.machine import limited_to_cores
from mboe_core.runtime.parallel import stream_workers
from mboe_core.runtime.progress import Message, held_messages, inform, progress, warn
from mboe_core.saving.checksums import contents_fingerprint
from mboe_core.saving.files import claiming, file_record, fingerprint, remove, replacing
from mboe_dictionaries.lexicon import open_lexicon
from mboe_dictionaries.own_names.reading import OwnNames

PROVENANCE_KEY = "mboe"  # in a Parquet file's metadata
SETTINGS = "settings"
DRAFTS = ".mboe-drafts"  # the folder of the files that are being written. Readers of Parquet skip hidden names.
FAILURES_SHOWN = 20


class Fingerprints(dict[str, str]):
    """The fingerprint of each part of a job, which is computed when it is first asked for."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __missing__(self, part: str) -> str:
        """Compute a part's fingerprint. AUTO stands for the languages that `--lang auto` chooses among."""
        if part == SETTINGS:
            facts = self._settings()
        elif part == AUTO:
            facts = self._job.folder.stores()
        else:
            facts = self._language(part)
        return self.setdefault(part, fingerprint(facts))

    def _settings(self) -> list[Any]:
        job = self._job
        names = OwnNames.read(job.names)
        models = [contents_fingerprint(path) for path in job.models()]
        return [version("mboe"), type(job).__name__, asdict(job.layout), job.settings(), names and names.names, models]

    def _language(self, lang: str) -> list[Any]:
        """Return what identifies a language's dictionary and fits. A language that cannot be opened gives nothing."""
        folder = self._job.folder
        try:
            fits = [folder.annotator(lang, name) for name in self._job.fits()]
            return [open_lexicon(folder, lang).identity, [contents_fingerprint(fit) for fit in fits if fit.exists()]]
        except MboeError:
            return []

    def are_those_of(self, provenance: dict[str, Any]) -> bool:
        """Return whether a file of results was made with the same settings, dictionaries and models."""
        return all(self[part] == recorded for part, recorded in provenance["parts"].items())


def _provenance_of(path: Path) -> dict[str, Any] | None:
    """Return the provenance of a file of results, or None if it is not a whole one that a shard wrote."""
    with suppress(OSError, pa.ArrowException, ValueError, KeyError), path.open("rb") as file:
        return dict(json.loads((pq.read_metadata(file).metadata or {})[PROVENANCE_KEY.encode()]))
    return None


class _OpenJob:
    """A job's models, which one thread of a worker opens once for all its shards of one run."""

    _of_thread = threading.local()

    def __init__(self, job: Job, run_id: str) -> None:
        self.run_id = run_id
        self.fingerprints = Fingerprints(job)
        # A fingerprint is taken before its part is opened. If the part is replaced in between, the next run repeats the
        # shard, which is safe.
        named = filter(None, [named_language(job.layout.lang)])
        self.common_parts = {part: self.fingerprints[part] for part in (SETTINGS, *named, *job.other_languages())}
        self.run = job.open()

    @classmethod
    def of(cls, job: Job, run_id: str) -> "_OpenJob":
        """Return this thread's open job, after opening it if the thread last worked for another run."""
        opened: _OpenJob | None = getattr(cls._of_thread, "job", None)
        if opened is None or opened.run_id != run_id:
            opened = cls._of_thread.job = cls(job, run_id)
        return opened

    def noting_languages(self, documents: Iterable[Document], parts: dict[str, str]) -> Iterator[Document]:
        """Yield the documents, and add the fingerprint of each one's language to `parts`."""
        for document in documents:
            parts[document.lang] = self.fingerprints[document.lang]
            if document.is_identified:
                parts[AUTO] = self.fingerprints[AUTO]
            yield document


@dataclass(frozen=True)
class Shard:
    """One file of the input, and the Parquet file that gets its rows. Both paths are absolute."""

    source: Path
    target: Path
    name: str  # its path in the input's folder, with which its documents' ids begin. It is empty for a lone file

    def origin(self) -> dict[str, Any]:
        """Return the fields of the provenance that describe the input. They do not show where it is kept."""
        return {
            "input": file_record(self.source) | {"name": self.name},
            "place": fingerprint(str(self.source.resolve())),
        }

    def is_done(self, fingerprints: Fingerprints) -> bool:
        """Return whether an earlier run has written this shard's rows, from the same input and in the same way."""
        if not self.target.exists():
            return False
        provenance = _provenance_of(self.target)
        if provenance is None:
            raise MboeError(
                f"{self.target} would be replaced, and is not a whole file of mboe's results. "
                "Move it, or choose another --output."
            )
        origin = self.origin()
        has_same_input = provenance["input"] == origin["input"]
        # Two corpora often give their files the same names, such as part-00.
        if not has_same_input and provenance["place"] != origin["place"]:
            raise MboeError(
                f"{self.target} would be replaced, and has the results of another file than {self.source}. "
                "Give each corpus its own --output, or delete those results."
            )
        return has_same_input and fingerprints.are_those_of(provenance)


@dataclass(frozen=True)
class _Run:
    """What a worker needs to know about one run of a job."""

    job: Job
    corpus: Path  # the input, which is a folder or one file
    output: Path
    cores: int  # for each shard
    id: str

    def write(self, shard: Shard) -> list[Message]:
        """Write one shard's rows, and return the messages that the user should see."""
        job = self.job
        check_visible(shard.source, self.output / DRAFTS, job.folder.root)
        with held_messages() as messages, limited_to_cores(self.cores):
            opened = _OpenJob.of(job, self.id)
            parts = dict(opened.common_parts)
            provenance = shard.origin() | {"parts": parts}
            documents = opened.noting_languages(identified(self._read(shard), job.folder, job.layout.lang), parts)
            frames = with_kept_names(opened.run(documents), job.layout.keep)
            # A cluster may run a shard twice. Both results are the same, so either may replace the other.
            with (
                writing_to(self.output, "The finished files are whole, and are kept."),
                replacing(shard.target, drafts=self.output / DRAFTS) as draft,
                draft.open("wb") as file,
            ):
                # `parts` is complete only once the documents have all been read.
                write_parquet(frames, file, metadata=lambda: {PROVENANCE_KEY: json.dumps(provenance)})
        return messages

    def _read(self, shard: Shard) -> Iterator[Document]:
        """Return a shard's documents, with the ids that they have when the whole input is read."""
        if not shard.name:
            return read_documents(shard.source, self.job.layout)
        return documents_in_file(self.corpus, shard.source, self.job.layout)


def _result_name(name: Path) -> Path:
    """Return the name of a file's results: news.parquet for the table news.csv.gz, and a.txt.parquet for a.txt."""
    return uncompressed_name(name).with_suffix(".parquet") if is_table(name) else name.with_name(f"{name.name}.parquet")


def _plan(corpus: Path, output: Path) -> list[Shard]:
    """Return a shard for each file of the input. The output has the same subfolders as the input."""
    if corpus.resolve().is_relative_to(output.resolve()):
        raise MboeError(f"--output {output} holds the input, {corpus}. Give the results a folder of their own.")
    if not corpus.is_dir():
        return [Shard(corpus, output / _result_name(Path(corpus.name)), name="")]
    by_target: dict[Path, Shard] = {}
    for source in document_files(corpus):
        name = source.relative_to(corpus)
        target = output / _result_name(name)
        if target in by_target:
            raise MboeError(f"{by_target[target].source} and {source} would both give {target}. Rename one of them.")
        by_target[target] = Shard(source, target, name.as_posix())
    for shard in by_target.values():
        clashing = next((by_target[folder] for folder in shard.target.parents if folder in by_target), None)
        if clashing:
            raise MboeError(
                f"{clashing.source} would give {clashing.target}, which must be a folder for the results of "
                f"{shard.source}. Rename one of them."
            )
    if not by_target:
        raise MboeError(f"{corpus} has no files to read. Check the path.")
    return list(by_target.values())


def _check_other_results(output: Path, shards: list[Shard], fingerprints: Fingerprints) -> None:
    """Refuse to mix the rows with results of other input that were made in another way. Report any that match."""
    targets = {shard.target for shard in shards}
    others = [path for path in list_folder(output).files if path not in targets and path.suffix == ".parquet"]
    provenances = {path: provenance for path in others if (provenance := _provenance_of(path))}
    outdated = [path for path, provenance in provenances.items() if not fingerprints.are_those_of(provenance)]
    if outdated:
        raise MboeError(
            f"{output} has results of files that are not in the input, and that other settings or models gave: "
            f"{some_names(output, outdated)}. Move them, or choose another --output."
        )
    if others:
        warn(f"{output} also has Parquet files that are not of this input. They stay: {some_names(output, others)}.")


class _Failure(NamedTuple):
    shard: Shard
    cause: str


def _outcome(future: Future[list[Message]], shard: Shard) -> list[Message] | _Failure:
    """Return a finished shard's messages, or why it failed. Raise an error if no other shard can succeed either."""
    try:
        return future.result()
    except DiskFullError:
        raise
    except BrokenExecutor as error:
        raise MboeError(
            "A worker was killed, perhaps for lack of memory. Run the same command again, with fewer --workers. "
            "The finished files are kept."
        ) from error
    except CancelledError as error:
        raise MboeError(
            "The connection to the Dask scheduler was lost. Run the same command again. The finished files are kept."
        ) from error
    except (MboeError, OSError) as error:
        return _Failure(shard, str(error))
    except Exception as error:  # such as Dask's error for a shard whose workers keep dying
        return _Failure(shard, f"{type(error).__name__}: {error}")


def _run_shards(job: Job, corpus: Path, output: Path, shards: list[Shard], scheduler: str | None) -> list[_Failure]:
    """Run the shards, and report their messages and failures as they come. Return the failures."""
    cores = stream_workers()
    # Reading documents holds the GIL, so each core gets a process. But a network is loaded only once.
    processes = 1 if job.runs_network else min(cores, len(shards))
    run = _Run(job, corpus, output, cores=1 if scheduler else cores // processes, id=uuid.uuid4().hex)
    # The largest go first, so that the last worker does not end long after the others.
    sizes = {shard: shard.source.stat().st_size for shard in shards}
    largest_first = sorted(shards, key=sizes.__getitem__, reverse=True)
    failures: list[_Failure] = []
    message_counts = Counter[Message]()
    with (
        shard_executor(scheduler, processes, in_processes=processes > 1) as executor,
        progress("shards", sum(sizes.values()), "B") as advance,
    ):
        running = {executor.submit(run.write, shard): shard for shard in largest_first}
        for future in as_completed(running):
            shard = running.pop(future)
            advance(sizes[shard])
            outcome = _outcome(future, shard)
            if isinstance(outcome, _Failure):
                failures.append(outcome)
                if len(failures) <= FAILURES_SHOWN:
                    warn(f"{shard.source} failed. {outcome.cause}")
                continue
            for message in outcome:
                message_counts[message] += 1
                if message_counts[message] == 1:
                    message.show(prefix=f"{shard.name or shard.source.name}: ")
    for message, count in message_counts.items():
        if count > 1:
            message.show(prefix=f"In each of {count:,} files: ")
    return failures


def write_corpus(job: Job, output: Path, scheduler: str | None) -> None:
    """Write the job's rows for each file of its input into the folder `output`, unless they are there already.

    A file that fails does not stop the others. An error about all such files is raised at the end.
    """
    if job.input is None or not (existing(job.input).is_dir() or job.input.is_file()):
        raise MboeError("A folder as --output gets a file for each file of INPUT. Give INPUT as a folder or a file.")
    corpus = job.input.absolute()
    job = replace(job, is_shard=True)
    output = output.absolute()
    shards = _plan(corpus, output)
    # Settings that no shard could run with are refused now. But this machine may lack the workers' device.
    if not job.runs_network:
        job.open()
    fingerprints = Fingerprints(job)
    with claiming(output / DRAFTS, f"Another command is writing to {output}. Wait for it to end."):
        _check_other_results(output, shards, fingerprints)
        missing = [shard for shard in shards if not shard.is_done(fingerprints)]
        failures = []
        if missing:
            (output / DRAFTS).mkdir(exist_ok=True)
            failures = _run_shards(job, corpus, output, missing, scheduler)
        remove(output / DRAFTS)
    written_count = len(missing) - len(failures)
    inform(f"{output}: {written_count:,} written, and {len(shards) - len(missing):,} up to date, of {len(shards):,}.")
    if failures:
        raise _failures_error(corpus, failures, len(shards))


def _failures_error(corpus: Path, failures: list[_Failure], total: int) -> MboeError:
    """Return the error that ends a run in which some shards failed."""
    sources = sorted(failure.shard.source for failure in failures)
    outdated = any(failure.shard.target.exists() for failure in failures)
    return MboeError(
        f"{len(failures):,} of {total:,} files failed: {some_names(corpus.parent, sources)}. The warnings above give "
        "the causes. Fix those and run the same command again, which skips the finished files."
        + (" Until then, the results of a failed file are those of an earlier run." if outdated else "")
    )
