"""The commands that share a built language: `pack` writes it for others, and `pull` fetches it."""

from pathlib import Path
from typing import Annotated

from mboe.commands import flags
from mboe.knowledge_base import KnowledgeBase
from mboe_core.flags import Flag, with_reference
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_code


@with_reference
def pack(
    lang: Annotated[str, Flag("The built language to pack.", "LANG")],
    *,
    to: Annotated[
        StrPath | None, Flag("A new or empty folder for the pack. [default: mboe-LANG]", "DIR", is_written=True)
    ] = None,
    tables: Annotated[bool, Flag("Add all the Parquet tables.")] = False,
    force: Annotated[bool, Flag("Replace an earlier pack.")] = False,
    workers: flags.Workers = None,
    data: flags.Data = None,
) -> Path:
    """Write a built language as a pack, for others to pull.

    A pack holds the dictionary, the entities' types and the wikifier, which is fitted first if need be.

    Returns:
        The path of the pack's folder.

    Example:
        >>> mboe.pack("ja", to="mboe-ja")
    """
    from mboe.packs.packing import pack_language
    from mboe_core.runtime.machine import Resources

    code = wiki_code(lang)
    target = user_path(to or f"mboe-{code}").resolve()
    pack_language(DataFolder.at(data), code, target, tables, force, Resources.of(workers, memory=None))
    return target


@with_reference
def pull(
    source: Annotated[
        StrPath, Flag("The pack: OWNER/NAME[@REVISION] on the Hugging Face Hub, a folder, or a URL.", "ID|DIR|URL")
    ],
    *,
    lang: Annotated[str | None, Flag("Refuse a pack of any other language.", "L")] = None,
    tables: Annotated[bool, Flag("Fetch all the Parquet tables too.")] = False,
    force: Annotated[bool, Flag("Replace a build or a fit of your own.")] = False,
    data: flags.Data = None,
) -> KnowledgeBase:
    """Get a language that someone has packed, with no build.

    Pulling again updates the language.

    Returns:
        The `KnowledgeBase` of the data folder.

    Example:
        >>> kb = mboe.pull("mboe-ja")
        >>> mboe.Annotator(kb).annotate(["東京に行く。"], "ja")
    """
    from mboe.packs.pulling import pull_pack
    from mboe.packs.sources import source_at
    from mboe_core.runtime.machine import Resources

    folder = DataFolder.at(data)
    pull_pack(folder, source_at(source), lang and wiki_code(lang), tables, force)
    # Pages of the languages that were built here may gain Wikidata ids (items) by their language links to the new one.
    if not all(map(folder.is_pulled, folder.languages())):
        from mboe_pipeline.wikidata.update import update_items

        update_items(folder, folder.languages(), Resources.of(workers=None, memory=None))
    return KnowledgeBase(folder.root)
