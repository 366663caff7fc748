"""The arguments that several commands share, alone and in groups.

An argument is declared as `Annotated[type, Flag(help, metavar)]`. A group is a dataclass, whose fields become flags of
each command that takes it. A `Layout` says how to read an input file. A `Linking` is a linking method with its options,
and an `Engine` runs it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from mboe.commands import inputs
from mboe_annotate import methods
from mboe_core.flags import Flag
from mboe_core.folder import DataFolder, StrPath
from mboe_core.languages import named_language, split_language
from mboe_core.readers.documents import Document, Layout
from mboe_core.readers.identifying import identified
from mboe_core.readers.sources import read_documents

if TYPE_CHECKING:
    from mboe_annotate.engine import Engine

Data = Annotated[
    StrPath | None,
    Flag("The data folder. [default: MBOE_DATA, else ./data]", "DIR", python_help="A `KnowledgeBase` also works."),
]
Lang = Annotated[
    str | None,
    Flag("The language of the texts, unless the input has a `lang` column. `auto` identifies each text's.", "L|auto"),
]
Names = Annotated[
    StrPath | Sequence[StrPath] | None,
    Flag("A table of your own names, to add to the wiki's, or to correct or block them.", "FILE", repeats=True),
]
Types = Annotated[
    Sequence[str],
    Flag("Keep only entities of this type: PER, ORG, LOC, MISC or none.", "TYPE", name="type", repeats=True),
]
Keep = Annotated[Sequence[str], Flag("Copy a column of the input into the rows.", "COLUMN", repeats=True)]
Input = Annotated[
    str | None,
    Flag(
        "A text file (a document a line), a table with a `text` column (CSV, TSV, JSON Lines or Parquet), or a folder "
        "of tables and of files that are each a document. [default: standard input]",
        "INPUT",
        reads=inputs.of_input,
    ),
]
Encoding = Annotated[str, Flag("The encoding of the input.")]
Workers = Annotated[int | None, Flag("How many cores to use. [default: every core]")]
Memory = Annotated[
    str | None, Flag("The most memory to use, such as 8GB. [default: 1GB a worker, and 2GB or more]", "SIZE")
]
Device = Annotated[
    str | None, Flag("The torch device that runs a neural network. [default: cuda or mps if there is one, else cpu]")
]
Hub = Annotated[str | None, Flag("Add each entity's title and URL in this language.", "L")]
NamedFit = Annotated[str | None, Flag("For wifi: use the fit on your own gold links that has this name.", "NAME")]
Alternatives = Annotated[int, Flag("For wifi: list this many runners-up for each link, with their confidences.", "N")]
Top = Annotated[int, Flag("How many rows to give.")]
Method = Annotated[str, Flag(f"How to link: {methods.explained(methods.annotating_names())}.")]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The flags that say how to read a user's documents."""

    text_column: Annotated[str, Flag("The column that holds the text.")] = "text"
    encoding: Encoding = "utf-8"

    def layout(self, lang: str | None, keep: Sequence[str] = (), spans: str | None = None) -> Layout:
        """Return how to read unlabelled documents. An `entities` column is ignored, as the command finds its own."""
        kept = tuple(dict.fromkeys(keep))  # the columns to copy into the results, without repeats
        return Layout(
            lang,
            self.text_column,
            encoding=self.encoding,
            keep=kept,
            has_entities=False,
            may_be_auto=True,
            spans_column=spans,
        )


@dataclass(frozen=True, kw_only=True)
class LabelledReading(Reading):
    """The flags that say how to read a user's labelled documents."""

    label_column: Annotated[str | None, Flag("The column that holds the labels. [default: label, or labels]")] = None

    def labelled_layout(self, lang: str | None, may_be_auto: bool = False) -> Layout:
        """Return how to read labelled documents. `may_be_auto` allows the language to be "auto"."""
        return Layout(lang, self.text_column, self.label_column, self.encoding, may_be_auto=may_be_auto)


def documents(folder: DataFolder, given: str | None, layout: Layout) -> Iterator[Document]:
    """Stream the documents of an INPUT argument, each with its language. With `--lang auto`, that is identified."""
    path = inputs.input_path(given)  # None for standard input, which is also written "-"
    # `identified` prefers the data folder's languages. If one language is named, it also checks a sample of the
    # texts against that, and warns if it looks wrong.
    return identified(read_documents(path, layout), folder, layout.lang)


@dataclass(frozen=True, kw_only=True)
class LinkerOptions:
    """The flags of a linker that every command takes, `compare` and `score` included."""

    threshold: Annotated[
        float | None, Flag("The least confidence of a link. [default: 0.6 for wifi, 0.1 for given spans, else 0]")
    ] = None
    tagger: Annotated[
        str | Sequence[str] | Mapping[Any, str] | None,
        Flag(
            "For nea: a Hugging Face token classifier to find the names, in place of the fitted tagger.",
            "[L=]NAME",
            repeats=True,
            reads=inputs.after_language,
            python_help="A dictionary may give one for each language.",
        ),
    ] = None
    device: Device = None
    names: Names = None
    fit: NamedFit = None

    @property
    def taggers(self) -> str | Mapping[Any, str] | None:
        """Return `tagger` as `Linking.of` takes it. A list of `[L=]NAME` becomes a dictionary by language.

        A name with no language gets the key None, which stands for every language.
        """
        if isinstance(self.tagger, Sequence) and not isinstance(self.tagger, str):
            return dict(map(split_language, self.tagger))
        return self.tagger

    def with_absolute_taggers(self) -> Self:
        """Return these flags with `tagger` as a dictionary by language, in which a local folder has its whole path."""
        by_language = {None: self.taggers} if isinstance(self.taggers, str) else self.taggers or {}
        folders = {lang: str(Path(name).absolute()) for lang, name in by_language.items() if Path(name).is_dir()}
        return replace(self, tagger={**by_language, **folders} or None)


@dataclass(frozen=True, kw_only=True)
class Linker(LinkerOptions):
    """All the flags that choose one linker, for `annotate`, `track`, `topics` and `similar`."""

    method: Method = methods.DEFAULT_METHOD
    hub: Hub = None
    types: Types = ()
    data: Data = None

    def engine(self, lang: str | None, shared: Sequence[str] = (), **others: Any) -> "Engine":
        """Return the engine that links as these flags say, and load its model for `lang` if that names a language.

        The engine links only the entities that the `shared` languages have too. `others` are more fields of
        `Linking`, such as `explain`.
        """
        from mboe_annotate.engine import Engine, Linking

        linking = Linking.of(
            self.method,
            self.hub,
            self.threshold,
            self.taggers,
            shared,
            self.types,
            self.names,
            self.device,
            fit=self.fit,
            **others,
        )
        engine = Engine(DataFolder.at(self.data), linking)
        code = named_language(lang)  # None for "auto"
        if code:
            # Loading the model now reports a method that is not fitted, before the command waits for any input.
            engine.linker(code)
        return engine
