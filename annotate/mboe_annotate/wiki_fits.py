"""Fitting a method on a built language, or finding it already fitted."""

from collections.abc import Sequence
from typing import Any

from mboe_annotate import saved_fits
from mboe_core.artifacts import fingerprint
from mboe_core.catalog import BUILD, damaged_files
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder
from mboe_core.progress import say
from mboe_core.resources import Resources
from mboe_core.walking import row_groups
from mboe_dictionaries.dictionary import open_dictionary, store_identity


def fit_on_wiki(
    folder: DataFolder, method: str, lang: str, pool: Sequence[str], resources: Resources, force: bool
) -> dict[str, Any]:
    """Fit `wifi` or `esa`, and return its manifest."""
    langs = [lang, *sorted(set(pool) - {lang})]
    for code in langs:
        if code not in folder.languages():
            raise folder.not_built(code, "build")
    path, dictionary = folder.annotator(lang, method), open_dictionary(folder, lang)
    if len(langs) > 1 and not dictionary.has_items:
        raise MboeError(
            f"--pool joins wikis by QID, and '{lang}' has none. Build it with its page_props, or leave out --pool."
        )
    builds = {code: folder.current(code).resolve() for code in langs}
    manifests = {code: BUILD.read(build) for code, build in builds.items()}
    inputs = {code: manifest["identity"] for code, manifest in manifests.items()}
    identity = fingerprint(saved_fits.FORMATS[method].version, inputs, store_identity(dictionary))
    earlier = {} if force else saved_fits.manifest_of(folder, lang, method)
    if earlier.get("identity") == identity and not damaged_files(path, earlier):
        say(f"{path} is already fitted, on the same build with the same settings.")
        return earlier
    groups = row_groups(builds[lang] / "tables" / "texts")
    if not groups or not manifests[lang]["totals"]["candidates"]:
        raise MboeError(
            f"The build of '{lang}' has no articles with prose to fit on. Build it from a pages-articles dump."
        )

    with saved_fits.drafting(folder, lang, method) as draft:
        lexicon = saved_fits.pin_store(dictionary, draft)
        if method == "wifi":
            from mboe_annotate.wifi.learning import fit_wikifier

            wikis = [(code, build / "tables") for code, build in builds.items()]
            fields, arrays = fit_wikifier(lexicon, wikis, groups, manifests[lang]["totals"]["links"], draft, resources)
        else:
            from mboe_annotate.esa.indexing import fit_index

            fields, arrays = fit_index(lexicon, groups, draft, resources)
        about = saved_fits.provenance(lexicon) | {"identity": identity, "pool": langs[1:]}
        manifest = saved_fits.finish(draft, method, about | fields, arrays)
    say(f"Saved {path}.")
    return manifest
