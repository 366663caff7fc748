"""The registry of methods, and the defaults of their commands. It loads at once, so entries name their code as text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mboe_core.errors import MboeError
from mboe_core.runtime.machine import Resources
from mboe_dictionaries.thresholds import MIN_COMMONNESS

Algorithm = Literal["crf", "adaboost"]
Period = Literal["day", "week", "month", "year"]
TYPES = ("PER", "ORG", "LOC", "MISC")
NO_TYPE = "none"
TOPICS = 20
SIMILAR = 10
SAMPLE_SIZE = 50
DEFAULT_METHOD = "wifi"
DETECT = "detect"

# The algorithms of `mboe fit ner`. AdaBoost only reproduces a paper, so the product knows it by these names alone.
TAGGER_TRAINERS = {"crf": "mboe_annotate.nea.crf:train_crf", "adaboost": "mboe.papers.adaboost:train_adaboost"}
ADABOOST_TAGGER = "mboe.papers.adaboost:AdaBoostTagger"


@dataclass(frozen=True)
class FitOptions:
    files: Sequence[Path] = ()
    pool: Sequence[str] = ()
    test: Path | None = None
    algorithm: str | None = None
    # Every method takes the rest.
    force: bool = False
    encoding: str = "utf-8"
    resources: Resources = field(default_factory=lambda: Resources.of(None, None))


@dataclass(frozen=True)
class Fit:
    """What is saved in `annotators/LANG/NAME`, and how."""

    name: str
    fitter: str  # module:function, which takes a `fitting.Job` and returns the rows to show
    kind: str
    version: int
    is_shared: bool = False  # other fits need it, so it is reused in silence, and waited for while it is being made


@dataclass(frozen=True)
class AnnotationMethod:
    name: str
    about: str
    linker: str | None  # module:class, a `linker.Linker` that is made from an `Engine` and a language
    fit: Fit | None = None
    options: tuple[str, ...] = ()  # which it takes of files, pool, test, algorithm, tagger, unlinked and explain
    threshold: float = 0.0  # its default, unless its fit tunes one
    tunes_threshold: bool = False  # whether its manifest has one, under `thresholds` and its name
    reads_own_names: bool = True
    has_places: bool = True  # whether its links have a start and a stop
    chooses_sense: bool = True  # or else a mention has a link for each of its candidates
    links_any_page: bool = True  # or else only the `items` of its linker
    finds_types: bool = False  # whether it has types of its own, which may be any

    @property
    def names(self) -> set[str]:
        return {self.name, self.fit.name} if self.fit else {self.name}


METHODS = [
    AnnotationMethod(
        DETECT,
        "every known phrase",
        "mboe_annotate.detection:Detector",
        threshold=MIN_COMMONNESS,
        chooses_sense=False,
    ),
    AnnotationMethod(
        "wifi",
        "one link for each mention",
        "mboe_annotate.wifi.wikifier:Wikifier",
        Fit("wifi", "mboe_annotate.wifi.learning:fit_wikifier", "wikifier", 4),
        options=("pool", "unlinked", "explain"),
        tunes_threshold=True,
    ),
    AnnotationMethod(
        "nea",
        "named entities",
        "mboe_annotate.nea.names:NameLinker",
        Fit("ner", "mboe_annotate.nea.learning:fit_tagger", "tagger", 3),
        options=("files", "test", "algorithm", "tagger", "unlinked"),
        finds_types=True,
    ),
    AnnotationMethod(
        "esa",
        "concepts of the whole text",
        "mboe_annotate.esa.index:ConceptIndex",
        Fit("esa", "mboe_annotate.esa.indexing:fit_index", "concept index", 2),
        reads_own_names=False,
        has_places=False,
        links_any_page=False,
    ),
    AnnotationMethod(
        "types",
        "what kind of thing each entity is",
        None,
        Fit("types", "mboe_annotate.entity_types.learning:fit_types", "types", 2, is_shared=True),
    ),
]


def annotating_names() -> list[str]:
    return [method.name for method in METHODS if method.linker]


def fitting_names() -> list[str]:
    return [method.fit.name for method in METHODS if method.fit]


def names_with(*traits: str) -> list[str]:
    """The methods that annotate, and of which all these fields are true."""
    return [method.name for method in METHODS if method.linker and all(getattr(method, name) for name in traits)]


def names_taking(option: str) -> list[str]:
    return [method.name for method in METHODS if option in method.options]


def to_annotate(name: str) -> AnnotationMethod:
    for method in METHODS:
        if method.linker and name in method.names:
            return method
    raise MboeError(f"Unknown method {name!r}. Use {', '.join(annotating_names())}.")


def to_fit(name: str) -> tuple[AnnotationMethod, Fit]:
    for method in METHODS:
        if method.fit and name in method.names:
            return method, method.fit
    raise MboeError(f"Unknown method {name!r}. Fit {', '.join(fitting_names())}.")
