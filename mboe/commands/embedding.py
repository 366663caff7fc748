"""The command `embed`: making, importing or exporting a table of entity vectors.

A *table* is a saved set of vectors, one for each entity. An *item* is the number of an entity's Wikidata id. The method
"complex" is ComplEx, which learns from a knowledge graph's triples. "contexts" reads the prose around the links to each
entity, and "encoder" its title and lead.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Annotated, Any

from mboe import papers
from mboe.commands import flags
from mboe.commands.output import Output
from mboe_core.errors import MboeError, needs_extra
from mboe_core.flags import Flag, plain_path, with_reference
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_code
from mboe_core.results.user_files import Named, check_outputs
from mboe_core.runtime.machine import worker_count
from mboe_core.saving.files import file_record
from mboe_train.model.settings import Settings

# The settings that each method takes, with their defaults.
METHODS: dict[str, dict[str, Any]] = {
    "contexts": {"encoder": Settings.sentence_encoder, "min_links": 0},
    "encoder": {"encoder": Settings.sentence_encoder, "min_links": 0},
    "random": {"min_links": 0},
    "wikipedia2vec": {"width": 768, "epochs": 5, "min_links": 5},
    "complex": {"width": 768, "epochs": 10},
    "import": {},
}
MAX_WIDTH_OR_EPOCHS = 8192


def _settings(method: str, given: dict[str, Any]) -> dict[str, Any]:
    """Return a method's settings: those that are given, over its defaults. One that it does not take is refused."""
    if method not in METHODS:
        raise MboeError(f"Unknown method {method!r}. Use one of {', '.join(METHODS)}.")
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if name not in METHODS[method]:
            takers = " or ".join(other for other, defaults in METHODS.items() if name in defaults)
            raise MboeError(f"{flag} does not apply to the method {method}. Leave it out, or use --method {takers}.")
        if name in ("width", "epochs") and not 0 < value <= MAX_WIDTH_OR_EPOCHS:
            raise MboeError(f"{flag} is {value}. Give a number from 1 to {MAX_WIDTH_OR_EPOCHS}.")
    return {"method": method} | METHODS[method] | given


def _default_method(import_file: StrPath | None, triples: StrPath | None) -> str:
    """Return the method to use without `--method`: the one that reads the given file, or else "contexts"."""
    if import_file:
        return "import"
    return "complex" if triples else "contexts"


def _defaults(setting: str) -> str:
    """Return the help about a setting's defaults, such as "[default: 5 for wikipedia2vec, 10 for complex]"."""
    shown = (f"{values[setting]} for {method}" for method, values in METHODS.items() if setting in values)
    return f"[default: {', '.join(shown)}]"


@dataclass(frozen=True, kw_only=True)
class TableSummary(Output):
    """The output of `embed`: one row about the table whose name the command returns."""

    data: flags.Data = None

    def write(self, result: Any) -> None:
        """Write the name, method, size and recorded totals of the table whose name is `result`."""
        import polars as pl

        from mboe_dictionaries.vectors import VectorTable

        table = VectorTable(DataFolder.at(self.data).embeddings(result))
        # "dropped" is not one number, but a count for each reason why an import left keys out.
        totals = {key: value for key, value in table.manifest.get("totals", {}).items() if key != "dropped"}
        about = {"method": table.manifest["settings"]["method"], "entities": len(table), "width": table.width}
        super().write(pl.DataFrame([{"name": result} | about | totals]))


@with_reference
def embed(
    *langs: Annotated[str, Flag("The built languages whose entities get vectors. `complex` needs none.", "LANG")],
    method: Annotated[
        str | None, Flag("How to make them: contexts, encoder, wikipedia2vec, complex or random. [default: contexts]")
    ] = None,
    import_file: Annotated[
        StrPath | None, Flag("Import vectors in Wikipedia2Vec's or word2vec's text format.", "FILE", name="import")
    ] = None,
    triples: Annotated[StrPath | None, Flag("For `complex`: lines of QID, PID and QID.", "FILE")] = None,
    encoder: Annotated[
        str | None,
        Flag(f"The encoder whose token embeddings are used. [default: {Settings.sentence_encoder}]", reads=plain_path),
    ] = None,
    min_links: Annotated[int | None, Flag(f"Leave out entities with fewer links. {_defaults('min_links')}")] = None,
    width: Annotated[int | None, Flag(f"The number of dimensions. {_defaults('width')}")] = None,
    epochs: Annotated[int | None, Flag(f"The passes over the data. {_defaults('epochs')}")] = None,
    name: Annotated[
        str | None, Flag("The name of the table of vectors. [default: the method's, or the imported file's]")
    ] = None,
    export: Annotated[
        StrPath | None,
        Flag("Write the vectors in word2vec's format: text, or binary for .bin.", "FILE", is_written=True),
    ] = None,
    workers: flags.Workers = None,
    device: flags.Device = None,
    data: flags.Data = None,
) -> str:
    """Train, import or export entity vectors.

    A classifier makes its default vectors by itself. Use this for other kinds, or to use the vectors elsewhere.

    Returns:
        The name of the table of vectors, which `embeddings=` takes in `train` and `Classifier`.

    Example:
        >>> name = mboe.embed("en", "ja", method="wikipedia2vec", width=300)
        >>> mboe.train("news.csv", lang="en", embeddings=name)
    """
    from mboe_core.tables.catalog import mend_catalog

    folder = DataFolder.at(data)
    given = {"encoder": encoder, "min_links": min_links, "width": width, "epochs": epochs}
    if export:
        # A `Named` is a path, together with what an error message calls it.
        sources = [Named(str(path), user_path(path)) for path in (import_file, triples) if path]
        # Refuse an export that would overwrite an input file.
        check_outputs([Named(f"--export {export}", user_path(export))], sources)
    # Repair the data folder's DuckDB file of views if need be, as after the folder has been moved.
    mend_catalog(folder)
    exports_existing_table = export and name and not (langs or triples or import_file)
    if not exports_existing_table:
        method = method or _default_method(import_file, triples)
        name = _make(folder, langs, _settings(method, given), import_file, triples, name, workers, device)
    if export:
        from mboe_train.embeddings.on_demand import open_table
        from mboe_train.embeddings.word2vec import write_word2vec

        write_word2vec(open_table(folder, str(name)), user_path(export))
    return str(name)


def _check_file(flag: str, file: StrPath | None, its_method: str, method: str) -> None:
    """Raise an error unless the flag's `file` is given exactly when `method` is `its_method`, which reads that file."""
    is_given = file is not None
    is_needed = method == its_method
    if is_given != is_needed:
        raise MboeError(
            f"{flag} FILE goes with the method {its_method}, and only with it. The method here is {method}."
        )


def _make(
    folder: DataFolder,
    langs: Sequence[str],
    settings: dict[str, Any],
    import_file: StrPath | None,
    triples: StrPath | None,
    name: str | None,
    workers: int | None,
    device: str | None,
) -> str:
    """Make a table of vectors by the method that `settings` names, and return the table's name."""
    from mboe_train.embeddings import on_demand
    from mboe_train.embeddings.tables import builds, items_by_link_count, make_table

    method = settings["method"]
    _check_file("--import", import_file, "import", method)
    _check_file("--triples", triples, "complex", method)
    codes = sorted({wiki_code(lang) for lang in langs})
    if method != "complex" and (not codes or (method == "import" and len(codes) > 1)):
        wanted = "the one language that the titles are in" if method == "import" else "at least one language"
        raise MboeError(f"Name {wanted}, as in {folder.command('embed en')}.")
    # These names are reserved, except that the random table may be called "random", which is its default name.
    if name in on_demand.METHODS and (name, method) != ("random", "random"):
        raise MboeError(
            f"{name!r} is a method, so --embeddings could not tell it from this table. Choose another --name."
        )
    source = user_path(import_file or triples or "")  # unused by a method that reads no file
    # `inputs` identifies the imported file and the languages' builds. A table is made again only if those or its
    # settings change.
    inputs = {"file": file_record(source)} if import_file else {}
    if method != "complex":
        inputs |= builds(folder, codes)

    if method in on_demand.METHODS:
        return _on_demand(folder, codes, settings, name, device)
    if not name and import_file:
        file_stem = source.name.partition(".")[0]
        # A name has only letters, digits, _, + and -, and does not start with + or -. Anything else becomes _.
        name = re.sub(r"[^\w+-]+|^\W+", "_", file_stem)
    elif not name:
        name = method
    path = folder.embeddings(name)
    # `make` gives the vectors. `rank` orders the entities by prominence, since a large table is searched for nearest
    # neighbours only among its most prominent entities.
    rank = partial(items_by_link_count, folder, codes)
    if method == "import":
        from mboe_train.embeddings.word2vec import import_vectors

        make = partial(import_vectors, folder, codes[0], source)
    elif method == "wikipedia2vec":
        from mboe_train.embeddings.wikipedia2vec.training import train_wikipedia2vec

        make = partial(train_wikipedia2vec, folder, codes, settings, workers=worker_count(workers))
    else:
        with needs_extra("train"):
            # ComplEx reads no build: its inputs are the files of triples, and it ranks entities by frequency in those.
            complex_table = resolve_name(papers.COMPLEX)  # imports the function that is named as "module:function"
            inputs, make, rank = complex_table(source, settings, device)
    make_table(path, settings, inputs, make, rank)
    return name


def _on_demand(
    folder: DataFolder, langs: list[str], settings: dict[str, Any], name: str | None, device: str | None
) -> str:
    """Fill a table of a method that makes its vectors on demand now, and return its name.

    A classifier would otherwise add each entity's vector to such a table when it first meets the entity.
    """
    from mboe_train.embeddings import on_demand
    from mboe_train.embeddings.tables import linked_items

    items = linked_items(folder, langs, settings["min_links"])  # the most linked first
    method = settings["method"]
    encoder = settings.get("encoder", "")
    name = name or on_demand.default_name(folder, method, encoder)
    on_demand.create(folder, name, method, encoder)
    table = on_demand.open_table(folder, name)
    # `cover` makes and stores the vectors that the items lack.
    on_demand.Embeddings(folder, table, device).cover(items)
    # A large table is searched for nearest neighbours only among its most linked entities.
    if not table.is_searched_whole:
        table.choose_prominent(items)
    return name
