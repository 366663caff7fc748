"""The commands that read dumps: `build` for a Wikipedia, and `wikidata` for Wikidata.

A *QID* is a Wikidata id such as Q17, and its number is an *item*. A *store* is a language's compiled dictionary of
mentions. A *load* is what `wikidata` saves from one dump.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from mboe.commands import flags
from mboe.knowledge_base import KnowledgeBase
from mboe_annotate.methods import FitOptions
from mboe_core.errors import MboeError
from mboe_core.flags import Flag, with_reference
from mboe_core.folder import DataFolder, StrPath, path_texts, user_path
from mboe_core.languages import wiki_codes

WIKIMEDIA = "https://dumps.wikimedia.org"
Mirror = Annotated[StrPath | None, Flag(f"Where to get the dumps. [default: MBOE_MIRROR, else {WIKIMEDIA}]", "URL|DIR")]
Date = Annotated[str | None, Flag("The date of the dump. [default: the newest complete one]", "YYYYMMDD")]


def _mirror(given: StrPath | None) -> str:
    """Return the URL or folder to get dumps from: the given one, else `MBOE_MIRROR`, else Wikimedia's."""
    return os.fspath(given or os.environ.get("MBOE_MIRROR") or WIKIMEDIA)


@with_reference
def build(
    *langs: Annotated[str, Flag("Wikipedia codes, such as en or ja.", "LANG")],
    mirror: Mirror = None,
    date: Date = None,
    dumps: Annotated[
        Sequence[StrPath],
        Flag(
            "A dump file to read, in place of a mirror: XML, page_props, langlinks or siteinfo.",
            "FILE",
            "dump",
            repeats=True,
        ),
    ] = (),
    exports: Annotated[
        bool, Flag("Take the articles from Wikimedia's Content File Exports, not its XML dumps.")
    ] = False,
    templates: Annotated[StrPath | None, Flag("A TOML file of more templates to expand.", "FILE")] = None,
    workers: flags.Workers = None,
    memory: flags.Memory = None,
    scheduler: Annotated[str | None, Flag("Scan the dump on the Dask cluster with this scheduler.", "ADDRESS")] = None,
    force: Annotated[bool, Flag("Replace an earlier build even if the new one has far fewer pages or QIDs.")] = False,
    data: flags.Data = None,
) -> KnowledgeBase:
    """Turn Wikipedia dumps into tables and stores.

    A language that is up to date is left alone, and an interrupted build carries on from where it stopped.

    Returns:
        The `KnowledgeBase` of the data folder.

    Example:
        >>> kb = mboe.build("gd", "simple", memory="4GB")
        >>> kb.sql("from mention_entity where mention = 'alba'")
    """
    from mboe_core.runtime.machine import Resources
    from mboe_core.tables.catalog import mend_catalog
    from mboe_dictionaries.entities.language_links import language_links
    from mboe_pipeline.build import Source, build_language
    from mboe_pipeline.wikidata.update import update_items

    for lang in langs:
        if not isinstance(lang, str):
            raise MboeError(f'{lang!r} is not a language code. Give each by itself, as in mboe.build("en", "ja").')
        if "." in lang and Path(lang).is_file():
            raise MboeError(f"{lang} is a file, where a language belongs. Put --dump before each file.")
    codes = wiki_codes(langs)
    files = [user_path(dump) for dump in path_texts(dumps)]
    if not codes:
        raise MboeError("Name at least one language, such as ja.")
    if files and len(codes) > 1:
        raise MboeError(
            f"--dump takes the files of one wiki, and {len(codes)} languages are named. Build each in turn."
        )
    if files and (mirror or exports):
        raise MboeError("--dump takes the place of a mirror. Leave out either --dump, or --mirror and --exports.")
    folder = DataFolder.at(data)
    resources = Resources.of(workers, memory, scheduler)
    # A Python caller may give the date as a number.
    source = Source(_mirror(mirror), date and str(date), exports, files, user_path(templates) if templates else None)
    # Repair the data folder's DuckDB file of views if need be, as after the folder has been moved.
    mend_catalog(folder)
    for lang in codes:
        build_language(folder, lang, source, resources, force)
    # Pages of any built language may gain QIDs through their language links to the new builds.
    update_items(folder, folder.languages(), resources)
    # Count the links between each pair of languages now. The counts are saved, for `mboe info`.
    language_links(folder)
    return KnowledgeBase(folder.root)


def _types_in_load(tables: Path, qids: Any) -> Any:
    """Return each QID's type, such as "PER", or null, from the instance-of and subclass-of tables in `tables`.

    `load_sitelinks` takes this as a callback, because its package may not import `mboe_annotate`.
    """
    from mboe_annotate.entity_types.from_wikidata import kinds_from_wikidata
    from mboe_annotate.entity_types.saved import names_of
    from mboe_core.qids import items_of

    type_codes = kinds_from_wikidata(tables, items_of(qids).to_numpy())
    return names_of(type_codes)


@with_reference
def wikidata(
    file: Annotated[
        StrPath | None, Flag("Wikidata's JSON dump, or its table wb_items_per_site. [default: fetch one]", "FILE")
    ] = None,
    *,
    mirror: Mirror = None,
    date: Date = None,
    classes: Annotated[bool, Flag("Also load instance-of and subclass-of, which give types.")] = False,
    labels: Annotated[
        Sequence[str], Flag("Also load labels, aliases and descriptions in this language.", "L", repeats=True)
    ] = (),
    workers: flags.Workers = None,
    memory: flags.Memory = None,
    force: Annotated[bool, Flag("Replace an earlier load even if the new one is far smaller.")] = False,
    data: flags.Data = None,
) -> KnowledgeBase:
    """Load Wikidata's sitelinks, for pages that lack a QID.

    A build takes its QIDs from the wiki's own dump, so this is optional. With no file, it fetches the newest
    wb_items_per_site on the mirror, or else the JSON dump. Classes and labels need the JSON dump.

    Returns:
        The `KnowledgeBase` of the data folder.

    Example:
        >>> kb = mboe.wikidata("latest-all.json.gz", classes=True, labels=["en", "ja"])
    """
    from mboe_core.runtime.machine import Resources
    from mboe_core.tables.catalog import mend_catalog
    from mboe_pipeline.wikidata.extras import Extras
    from mboe_pipeline.wikidata.load import load_sitelinks
    from mboe_pipeline.wikidata.update import update_items

    if file and mirror:
        raise MboeError("A file takes the place of a mirror. Leave out either the file or --mirror.")
    folder = DataFolder.at(data)
    resources = Resources.of(workers, memory)
    path = user_path(file) if file else None
    # Repair the data folder's DuckDB file of views if need be, as after the folder has been moved.
    mend_catalog(folder)
    load_sitelinks(
        folder,
        path,
        _mirror(mirror),
        date and str(date),
        Extras(classes, wiki_codes(labels)),
        _types_in_load,
        resources,
        force,
    )
    # Give the built languages' pages the QIDs that the new sitelinks provide.
    update_items(folder, folder.languages(), resources)
    if classes:
        # The classes are a better source of types, so the languages that have types are typed again.
        for lang in folder.languages():
            if folder.annotator(lang, "types").exists():
                from mboe_annotate.fits.fitting import fit

                fit(folder, "types", lang, FitOptions(resources=resources))
    return KnowledgeBase(folder.root)
