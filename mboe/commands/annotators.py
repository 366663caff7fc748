"""Making an annotator for a language."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, get_args

from mboe_annotate.methods import FITTED, Algorithm, Fittable
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_code
from mboe_core.resources import Resources

if TYPE_CHECKING:
    import polars as pl


def fit(
    method: Fittable,
    *files: StrPath,
    lang: str,
    data: StrPath | None = None,
    pool: Sequence[str] = (),
    test: StrPath | None = None,
    force: bool = False,
    workers: int | None = None,
    memory: str | None = None,
    encoding: str = "utf-8",
    algorithm: Algorithm | None = None,
) -> "pl.DataFrame":
    """Fit `wifi`, `esa`, `types` or the tagger `ner` on a built language. Return its scores, or else its size.

    The tagger learns from `files` if there are any. A refit keeps the earlier `pool` and `algorithm` unless others
    are given, and `pool=["none"]` pools nothing. The arguments are the flags of `mboe fit`.
    """
    if method not in FITTED:
        raise MboeError(f"Unknown method {method!r}. Fit {', '.join(FITTED)}; `ner` is the tagger that `nea` uses.")
    if pool and method != "wifi":
        raise MboeError(f"--pool goes with wifi, and the method is {method}. Leave it out.")
    if algorithm not in (None, *get_args(Algorithm)):
        raise MboeError(f"Unknown algorithm {algorithm!r}. Use {' or '.join(get_args(Algorithm))}.")
    if algorithm not in (None, "crf") and method != "ner":
        raise MboeError(f"--algorithm goes with ner, and the method is {method}. Leave it out.")
    if method != "ner" and (files or test):
        raise MboeError(f"{method} learns from the wiki itself, and takes no files. Only ner does.")
    import polars as pl

    from mboe_core.catalog import mend_catalog

    folder, lang, resources = DataFolder.at(data), wiki_code(lang), Resources.of(workers, memory)
    mend_catalog(folder)
    if method == "ner":
        from mboe_annotate.nea.saved_tagger import Training, fit_tagger

        training = Training(list(map(user_path, files)), user_path(test) if test else None, encoding, algorithm)
        return pl.DataFrame(fit_tagger(folder, lang, training, resources, force))
    if method == "types":
        from mboe_annotate.entity_types.fitting import fit_types

        return pl.DataFrame(fit_types(folder, lang, resources, force)["summary"])
    from mboe_annotate.wiki_fits import fit_on_wiki

    manifest = fit_on_wiki(folder, method, lang, pool, resources, force)
    return pl.DataFrame(manifest["scores" if method == "wifi" else "summary"])
