"""What `detect`, `annotate` and `predict` do to documents, as values that can be sent to another process.

Such a command returns a `Job`, and does no work itself. `JobOutput` runs the job on the whole input, or on each file of
a corpus. A job's paths are absolute, since a Dask worker has a working directory of its own.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mboe.commands import flags
from mboe.commands.output import Stream
from mboe_annotate import methods
from mboe_core.folder import DataFolder, path_texts, user_path
from mboe_core.languages import wiki_codes
from mboe_core.readers.documents import Document, Layout
from mboe_core.readers.identifying import identified
from mboe_core.readers.sources import read_documents
from mboe_core.readers.streams import batches_of, in_batches
from mboe_core.runtime.progress import inform
from mboe_dictionaries.thresholds import Detection

if TYPE_CHECKING:
    import polars as pl

    from mboe_annotate.engine import Engine

# A job with its models open. It turns documents, each with its language, into at least one frame of rows.
Runner = Callable[[Iterable[Document]], "Iterator[pl.DataFrame]"]
EXPLAINED_ENTITIES = 5  # how many `predict --explain` lists for each document
PREDICTION_BATCH = 512


def absolute_paths(given: Any) -> tuple[Path, ...]:
    """Return the value of a flag that takes files as absolute paths."""
    return tuple(user_path(path).absolute() for path in path_texts(given))


@dataclass(frozen=True, kw_only=True)
class Job:
    """The input of a command, and all that decides its rows. There is a subclass for each command."""

    input: Path | None  # None for standard input
    layout: Layout
    folder: DataFolder  # whose dictionaries and fits are used
    names: tuple[Path, ...]  # the files of the user's own names
    is_shard: bool = False  # whether each stream of documents is only one part of the input

    def open(self) -> Runner:
        """Load the models, and return the function that runs them. Only one thread may use it at a time."""
        raise NotImplementedError

    def settings(self) -> dict[str, Any]:
        """Return the settings that decide the rows, other than the layout and any paths, as values for JSON."""
        raise NotImplementedError

    def models(self) -> list[Path]:
        """Return the saved folders that the job uses in every language."""
        return []

    def fits(self) -> list[str]:
        """Return the names of the fits that the job may use in a language."""
        return []

    def other_languages(self) -> Sequence[str]:
        """Return the languages that bear on the rows, even if no document is in them."""
        return ()

    @property
    def runs_network(self) -> bool:
        """Whether the job runs a neural network, which shares its work among the cores by itself."""
        return False

    def stream(self) -> Stream:
        """Return the rows of the whole input."""
        # The models are opened first, so that a missing one is reported before any input is waited for.
        run = self.open()
        documents = identified(read_documents(self.input, self.layout), self.folder, self.layout.lang)
        return Stream(run(documents), self.layout.keep)


@dataclass(frozen=True, kw_only=True)
class Detecting(Job):
    """The job of `mboe detect`."""

    detection: Detection

    def open(self) -> Runner:
        from mboe_dictionaries.own_names.reading import OwnNames
        from mboe_dictionaries.streaming import check_language, detect_documents

        names = OwnNames.read(self.names)
        check_language(self.folder, self.layout.lang, names)
        return partial(detect_documents, self.folder, detection=self.detection, names=names, is_shard=self.is_shard)

    def settings(self) -> dict[str, Any]:
        return asdict(self.detection)


@dataclass(frozen=True, kw_only=True)
class Annotating(Job):
    """The job of `mboe annotate`. The job's `folder` and `names` take the place of the linker's."""

    linker: flags.Linker
    shared: Sequence[str]
    options: dict[str, Any]  # more fields of `Linking`, such as `explain`

    @property
    def _taggers(self) -> Mapping[Any, str]:
        """The Hugging Face tagger of each language, as `with_absolute_taggers` has left them."""
        return self.linker.tagger if isinstance(self.linker.tagger, Mapping) else {}

    def _engine(self) -> "Engine":
        linker = replace(self.linker, data=self.folder.root, names=self.names)
        engine = linker.engine(self.layout.lang, self.shared, **self.options)
        if self.layout.spans_column:
            engine.linking.check_given_spans()
        return engine

    def _frames(self, engine: "Engine", batches: Iterable[list[Document]]) -> "Iterator[pl.DataFrame]":
        """Yield each batch's links, with the documents' ids. If there were none at all, suggest why."""
        from mboe_core.results.rows import with_ids

        link_count = 0
        for batch, rows in engine.stream(batches, is_shard=self.is_shard):
            link_count += len(rows)
            yield with_ids(rows, batch)
        if link_count or self.is_shard:
            return
        # A fit's threshold is to blame only if the user has neither set it to 0 nor filtered by type.
        may_be_the_threshold = engine.method.saves_threshold and self.linker.threshold != 0 and not self.linker.types
        if may_be_the_threshold and not engine.linking.explain and not self.layout.spans_column:
            inform("No link was confident enough. --explain says why, and --threshold 0 shows the doubtful ones.")

    def open(self) -> Runner:
        engine = self._engine()
        return lambda documents: self._frames(engine, in_batches(documents))

    def stream(self) -> Stream:
        engine = self._engine()
        batches, afterwards = batches_of(self.input, self.layout, self.folder)
        return Stream(self._frames(engine, batches), self.layout.keep, afterwards=afterwards)

    def settings(self) -> dict[str, Any]:
        linker = replace(self.linker, data=None, names=None, device=None, tagger=None)
        taggers = {str(lang): name for lang, name in self._taggers.items()}
        return asdict(linker) | self.options | {"shared": self.shared, "tagger": taggers}

    def models(self) -> list[Path]:
        tagger_folders = map(Path, self._taggers.values())
        sitelinks = [self.folder.wikidata / "current"] if self.linker.hub else []
        return [path for path in (*tagger_folders, *sitelinks) if path.is_dir()]

    def fits(self) -> list[str]:
        return methods.fits_read(self.linker.method, self.linker.fit)

    def other_languages(self) -> Sequence[str]:
        hub = [self.linker.hub] if self.linker.hub else []
        # An own name without a type gets its item's, which may come from any language.
        return [*wiki_codes([*hub, *self.shared]), *(self.folder.stores() if self.names else ())]

    @property
    def runs_network(self) -> bool:
        return bool(self.linker.tagger)


@dataclass(frozen=True, kw_only=True)
class Predicting(Job):
    """The job of `mboe predict`."""

    model: Path
    has_encoder: bool
    device: str | None
    explain: bool
    min_confidence: float

    def open(self) -> Runner:
        from mboe_train.saved import saving

        predictor = saving.load(self.model, self.folder, self.device, names=self.names)
        entities_to_list = EXPLAINED_ENTITIES if self.explain else 0

        def run(documents: Iterable[Document]) -> "Iterator[pl.DataFrame]":
            batches = in_batches(documents, PREDICTION_BATCH)
            # With no documents, one empty batch gives the output its columns.
            first_batch = next(batches, [])
            return predictor.stream(chain([first_batch], batches), entities_to_list, self.min_confidence)

        return run

    def stream(self) -> Stream:
        documents = read_documents(self.input, self.layout)
        # Loading a model takes seconds, so one batch is read first, to report bad input at once.
        first_batch = list(islice(documents, PREDICTION_BATCH))
        run = self.open()
        return Stream(run(identified(chain(first_batch, documents), self.folder, self.layout.lang)), self.layout.keep)

    def settings(self) -> dict[str, Any]:
        return {"explain": self.explain, "min_confidence": self.min_confidence}

    def models(self) -> list[Path]:
        return [self.model]

    def fits(self) -> list[str]:
        return methods.fits_read(methods.DEFAULT_METHOD)  # A small wiki's bags get the names that it borrows.

    @property
    def runs_network(self) -> bool:
        return self.has_encoder
