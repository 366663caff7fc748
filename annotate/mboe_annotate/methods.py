"""The registry of linking methods, and the defaults of their commands.

The methods are `detect` (dictionary look-up), `wifi` (a wikifier), `nea` (named entity annotation) and `esa` (Explicit
Semantic Analysis). A method may have a *linker*, which annotates text, and a *fit*, which is the model that `mboe fit`
learns for it. `types` has only a fit.

The command line imports this module when it starts, so entries name their code as "module:name" and import none of it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mboe_core.errors import MboeError
from mboe_core.folder import checked_name
from mboe_core.runtime.machine import Resources
from mboe_dictionaries.thresholds import MIN_COMMONNESS

Algorithm = Literal["crf", "adaboost"]
Period = Literal["day", "week", "month", "year"]
TYPES = ("PER", "ORG", "LOC", "MISC")
NO_TYPE = "none"
TOPICS = 20  # how many topics `mboe topics` lists
SIMILAR = 10  # how many documents `mboe similar` lists
SAMPLE_SIZE = 50  # how many links `mboe compare --sample` draws for each method and language
DEFAULT_METHOD = "wifi"
DETECT = "detect"

# The algorithms of `mboe fit ner`. AdaBoost only reproduces a paper, so the product knows it by these names alone.
TAGGER_TRAINERS = {"crf": "mboe_annotate.nea.crf:train_crf", "adaboost": "mboe.papers.adaboost:train_adaboost"}
ADABOOST_TAGGER = "mboe.papers.adaboost:AdaBoostTagger"


@dataclass(frozen=True)
class FitOptions:
    """The options of `mboe fit`. A method takes the first five only if its `options` name them."""

    files: Sequence[Path] = ()  # tagged sentences to train a tagger on, or gold links to adapt the wikifier to
    name: str | None = None  # under which the adapted wikifier is saved
    pool: Sequence[str] = ()  # other languages whose links join the wikifier's link graph
    test: Path | None = None  # tagged sentences to score the tagger on
    algorithm: str | None = None  # a key of TAGGER_TRAINERS
    # Every method takes the rest.
    force: bool = False
    encoding: str = "utf-8"
    resources: Resources = field(default_factory=lambda: Resources.of(None, None))


@dataclass(frozen=True)
class Fit:
    """How a method's model is learned, and how it is saved in `annotators/LANG/NAME`."""

    name: str
    fitter: str  # module:function, which takes a `fitting.Job` and returns the rows to show
    kind: str  # what its manifest calls this kind of saved folder
    version: int  # of the saved format
    is_shared: bool = False  # other fits need it, so it is reused in silence, and waited for while it is being made
    help: str = ""  # what `--help` says of it, if its name is not the method's


@dataclass(frozen=True)
class AnnotationMethod:
    """An entry of the registry: where a method's code is, and what the method can do."""

    name: str
    about: str
    linker: str | None  # module:class, a `linker.Linker` that is made from an `Engine` and a language
    fit: Fit | None = None
    options: tuple[str, ...] = ()  # the fields of `FitOptions` and of `Linking` that apply, and "spans" if they do
    threshold: float = 0.0  # the default least confidence of a link, unless the fit has one
    saves_threshold: bool = False  # whether the fit's manifest has its own, at `thresholds[name]`
    avoids_polars: bool = False  # whether its linker is a `SpanLinker` whose `links` work in a forked process
    reads_own_names: bool = True  # whether a user's own dictionary (`--names`) applies
    has_places: bool = True  # whether its links have a start and a stop
    chooses_sense: bool = True  # or else a mention has a link for each of its candidates
    links_any_page: bool = True  # or else only the `items` of its linker
    finds_types: bool = False  # whether a tagger gives the links their types, which need not be among TYPES
    help: str = ""  # what `--help` says of it in place of `about`, to spell out an abbreviated name

    @property
    def names(self) -> set[str]:
        """The names that users may call the method by: its own and its fit's, such as `nea` and `ner`."""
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
        Fit("wifi", "mboe_annotate.wifi.training.learning:fit_wikifier", "wikifier", 5),
        options=("files", "name", "pool", "unlinked", "explain", "fit", "alternatives", "spans"),
        saves_threshold=True,
        avoids_polars=True,
        help="wikification, which links each mention to one entity",
    ),
    AnnotationMethod(
        "nea",
        "named entities",
        "mboe_annotate.nea.names:NameLinker",
        Fit(
            "ner",
            "mboe_annotate.nea.learning:fit_tagger",
            "tagger",
            3,
            help="named-entity recognition, the tagger for nea",
        ),
        options=("files", "test", "algorithm", "tagger", "unlinked"),
        finds_types=True,
        help="named-entity annotation, which links only the names that a tagger finds",
    ),
    AnnotationMethod(
        "esa",
        "concepts of the whole text",
        "mboe_annotate.esa.index:ConceptIndex",
        Fit("esa", "mboe_annotate.esa.indexing:fit_index", "concept index", 2),
        reads_own_names=False,
        has_places=False,
        links_any_page=False,
        help="explicit semantic analysis, which gives the concepts of a whole text",
    ),
    AnnotationMethod(
        "types",
        "what kind of thing each entity is",
        None,
        Fit("types", "mboe_annotate.entity_types.learning:fit_types", "types", 3, is_shared=True),
    ),
]


NAMED_FIT_PREFIX = "wifi-"  # of the folder of a wikifier that is adapted to a user's gold links


def named_fit(name: str) -> Fit:
    """Return how the wikifier that a user adapts under a name is learned and saved."""
    return Fit(NAMED_FIT_PREFIX + checked_name(name), "mboe_annotate.adapting:adapt_wikifier", "adapted wikifier", 1)


def explained(names: Iterable[str]) -> str:
    """Return methods or their fits as a flag's help lists them, each with its explanation in brackets."""
    explanations = {name: method.help or method.about for method in METHODS for name in method.names}
    explanations |= {method.fit.name: method.fit.help for method in METHODS if method.fit and method.fit.help}
    return ", ".join(f"{name} ({explanations[name]})" for name in names)


def annotating_names() -> list[str]:
    """Return the names of the methods that can annotate text."""
    return [method.name for method in METHODS if method.linker]


def fitting_names() -> list[str]:
    """Return the names of the fits that `mboe fit` can make."""
    return [method.fit.name for method in METHODS if method.fit]


def names_with(*traits: str) -> list[str]:
    """Return the names of the annotating methods for which all these boolean fields of `AnnotationMethod` are true."""
    return [method.name for method in METHODS if method.linker and all(getattr(method, name) for name in traits)]


def names_taking(option: str) -> list[str]:
    """Return the names of the methods that take an option, such as "tagger"."""
    return [method.name for method in METHODS if option in method.options]


def method_to_annotate(name: str) -> AnnotationMethod:
    """Return the annotating method that has this name, or raise an error that lists the choices."""
    for method in METHODS:
        if method.linker and name in method.names:
            return method
    raise MboeError(f"Unknown method {name!r}. Use {', '.join(annotating_names())}.")


def method_to_fit(name: str) -> tuple[AnnotationMethod, Fit]:
    """Return the method that has this name and its fit, or raise an error that lists the choices."""
    for method in METHODS:
        if method.fit and name in method.names:
            return method, method.fit
    raise MboeError(f"Unknown method {name!r}. Fit {', '.join(fitting_names())}.")


def fits_read(method: str, adapted: str | None = None) -> list[str]:
    """Return the names of the fits that a method may read in a language. `adapted` names a fit on gold links."""
    fit = method_to_annotate(method).fit
    own_fit = [fit.name] if fit else []
    adapted_fit = [named_fit(adapted).name] if adapted else []
    return [*own_fit, "types", *adapted_fit]
