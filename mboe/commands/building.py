"""Building dictionaries."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from mboe.commands import flags
from mboe.knowledge_base import KnowledgeBase
from mboe_annotate.methods import FitOptions
from mboe_core.errors import MboeError
from mboe_core.flags import Flag
from mboe_core.folder import DataFolder, StrPath, path_texts, user_path
from mboe_core.languages import wiki_codes

WIKIMEDIA = "https://dumps.wikimedia.org"
Mirror = Annotated[StrPath | None, Flag(f"[default: MBOE_MIRROR, else {WIKIMEDIA}]", "URL|DIR")]
Date = Annotated[str | None, Flag("[default: the newest complete run]", "YYYYMMDD")]


def _mirror(given: StrPath | None) -> str:
    return os.fspath(given or os.environ.get("MBOE_MIRROR") or WIKIMEDIA)


def build(
    *langs: Annotated[str, Flag("Wikipedia codes, such as en or ja.", "LANG")],
    mirror: Mirror = None,
    date: Date = None,
    dumps: Annotated[
        Sequence[StrPath],
        Flag("A file in place of a mirror: XML, page_props, langlinks or siteinfo.", "FILE", "dump", repeats=True),
    ] = (),
    exports: Annotated[bool, Flag("Take the articles from the Content File Exports.")] = False,
    templates: Annotated[StrPath | None, Flag("More templates to expand, as TOML.", "FILE")] = None,
    workers: flags.Workers = None,
    memory: flags.Memory = None,
    scheduler: Annotated[str | None, Flag("Scan on this Dask cluster.", "ADDRESS")] = None,
    force: Annotated[bool, Flag("Replace a build by one that has much less.")] = False,
    data: flags.Data = None,
) -> KnowledgeBase:
    """Turn Wikipedia dumps into tables and stores.

    A language that is up to date is left alone, and an interrupted build carries on.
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
    source = Source(_mirror(mirror), date and str(date), exports, files, user_path(templates) if templates else None)
    mend_catalog(folder)
    for lang in codes:
        build_language(folder, lang, source, resources, force)
    update_items(folder, folder.languages(), resources)
    language_links(folder)
    return KnowledgeBase(folder.root)


def _types_in_load(tables: Path, qids: Any) -> Any:
    from mboe_annotate.entity_types.from_wikidata import kinds_from_wikidata
    from mboe_annotate.entity_types.saved import names_of
    from mboe_core.qids import items_of

    return names_of(kinds_from_wikidata(tables, items_of(qids).to_numpy()))


def wikidata(
    file: Annotated[StrPath | None, Flag("The JSON dump or wb_items_per_site. [default: fetch one]", "FILE")] = None,
    *,
    mirror: Mirror = None,
    date: Date = None,
    classes: Annotated[bool, Flag("Also load instance-of and subclass-of, which give types.")] = False,
    labels: Annotated[Sequence[str], Flag("Also load labels, aliases and descriptions.", "L", repeats=True)] = (),
    workers: flags.Workers = None,
    memory: flags.Memory = None,
    force: Annotated[bool, Flag("Replace a load by one that has much less.")] = False,
    data: flags.Data = None,
) -> KnowledgeBase:
    """Load Wikidata's sitelinks, and give their items to the pages that lack one.

    Without `file`, the newest `wb_items_per_site` on the mirror is fetched, or the JSON dump if it has none.
    From the JSON dump, `classes` also loads what each item is, and `labels` its terms in those languages.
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
    update_items(folder, folder.languages(), resources)
    for lang in folder.languages() if classes else ():
        if folder.annotator(lang, "types").exists():
            from mboe_annotate.fits.fitting import fit

            fit(folder, "types", lang, FitOptions(resources=resources))
    return KnowledgeBase(folder.root)
