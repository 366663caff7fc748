"""Fitting a method on a built language, or finding it already fitted."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mboe_annotate import saved_fits
from mboe_annotate.entity_types.fitting import fit_types
from mboe_annotate.entity_types.saved import open_types
from mboe_annotate.stages import Stages, Wiki, in_stages, share
from mboe_core.catalog import STORE_FILE
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.languages import wiki_codes
from mboe_core.progress import say
from mboe_core.resources import Resources
from mboe_core.saving.files import fingerprint
from mboe_core.saving.old import damaged_files
from mboe_dictionaries.lexicon import Lexicon, open_lexicon

NO_POOL = "none"


def _identity(method: str, lexicons: Sequence[Lexicon]) -> str:
    """Only pooling reads the QIDs, so only a pooled fit depends on them."""
    lexicons = lexicons
    items = [lexicon.item_checksum() for lexicon in lexicons] if len(lexicons) > 1 else []
    return fingerprint(saved_fits.FORMATS[method].version, [lexicon.origin for lexicon in lexicons], items)


def _is_current(path: Path, manifest: dict[str, Any], method: str, lexicons: Sequence[Lexicon]) -> bool:
    if not manifest or manifest["format"] < saved_fits.FORMATS[method].version or damaged_files(path, manifest):
        return False
    if manifest["pool"] or len(lexicons) > 1:
        return bool(manifest["identity"] == _identity(method, lexicons))
    return Lexicon(path / STORE_FILE).origin == lexicons[0].origin


def _fit(
    folder: DataFolder, method: str, wikis: list[Wiki], stages: Stages, draft: Path, resources: Resources
) -> dict[str, Any]:
    groups = wikis[0].texts()
    share(wikis[0].path / STORE_FILE, draft / STORE_FILE)
    lexicons = [Lexicon(wiki.path / STORE_FILE) for wiki in wikis]
    lexicon = lexicons[0]
    if method == "wifi":
        from mboe_annotate.wifi.learning import fit_wikifier

        fit_types(folder, stages.lang, resources)
        fields, arrays = fit_wikifier(lexicon, open_types(folder, stages.lang), wikis, groups, stages, draft, resources)
    else:
        from mboe_annotate.esa.indexing import fit_index

        fields, arrays = fit_index(lexicon, groups, stages, draft, resources)
    about = {"identity": _identity(method, lexicons), "pool": [other.lang for other in lexicons[1:]]}
    return saved_fits.finish(draft, method, saved_fits.provenance(lexicon) | about | fields, arrays)


def _pooled(folder: DataFolder, method: str, lang: str, given: Sequence[str]) -> Sequence[str]:
    """The languages to borrow from: those that are given, or else those of the earlier fit."""
    if given:
        return () if given in (NO_POOL, [NO_POOL], (NO_POOL,)) else wiki_codes(given)
    kept: list[str] = saved_fits.replaced_manifest(folder, lang, method).get("pool", [])
    if gone := [code for code in kept if code not in folder.languages()]:
        raise MboeError(
            f"The earlier fit of '{lang}' pools '{gone[0]}', which is no longer built. "
            f"Run `mboe build {gone[0]}`, or fit without it: --pool {NO_POOL}."
        )
    if kept:
        say(f"{lang}: pooling {', '.join(kept)}, as the earlier fit did. To stop, give --pool {NO_POOL}.")
    return kept


def fit_on_wiki(
    folder: DataFolder, method: str, lang: str, pool: Sequence[str], resources: Resources, force: bool
) -> dict[str, Any]:
    """Fit `wifi` or `esa`, and return its manifest."""
    langs = [lang, *sorted(set(_pooled(folder, method, lang, pool)) - {lang})]
    for code in langs:
        if code not in folder.languages():
            raise folder.not_built(code, "build")
    path, lexicons = folder.annotator(lang, method), [open_lexicon(folder, code) for code in langs]
    if len(langs) > 1 and not lexicons[0].has_items:
        raise MboeError(
            f"--pool joins wikis by QID, and '{lang}' has none. Build it with its page_props, or give --pool none."
        )
    earlier = {} if force else saved_fits.manifest_of(folder, lang, method)
    if _is_current(path, earlier, method, lexicons):
        if method == "wifi":
            fit_types(folder, lang, resources)
        say(f"{path} is already fitted, on the same build with the same settings.")
        return earlier

    with (
        saved_fits.fitting_alone(folder, lang, method),
        saved_fits.drafting(path) as draft,
        in_stages(saved_fits.home_of(path), _identity(method, lexicons), lang) as stages,
    ):
        manifest = _fit(
            folder, method, [stages.pin(folder.current(code), code) for code in langs], stages, draft, resources
        )
    say(f"Saved {path}.")
    return manifest
