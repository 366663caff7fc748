"""Making an annotator for a language."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mboe_annotate.methods import FITTED, Fittable
from mboe_core.errors import MboeError
from mboe_core.folder import DataFolder, StrPath, user_path
from mboe_core.languages import wiki_code, wiki_codes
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
) -> "pl.DataFrame":
    """Fit `wifi` or `esa` on a built language, or the tagger `ner` on files. Return its scores, or else its size.

    The arguments are the flags of `mboe fit`.
    """
    if method not in FITTED:
        raise MboeError(f"Unknown method {method!r}. Fit {', '.join(FITTED)}; `ner` is the tagger that `nea` uses.")
    if pool and method != "wifi":
        raise MboeError(f"--pool goes with wifi, and the method is {method}. Leave it out.")
    if method == "ner" and not files:
        raise MboeError(f"The tagger learns from tagged sentences. Run `mboe fit ner FILE --lang {lang}`.")
    if method != "ner" and (files or test):
        raise MboeError(f"{method} learns from the wiki itself, and takes no files. Only ner does.")
    import polars as pl

    folder, lang = DataFolder.at(data), wiki_code(lang)
    if method == "ner":
        from mboe_annotate.nea.saved_tagger import fit_tagger

        held_out = user_path(test) if test else None
        return pl.DataFrame(fit_tagger(folder, lang, list(map(user_path, files)), held_out, encoding, force))
    from mboe_annotate.wiki_fits import fit_on_wiki

    manifest = fit_on_wiki(folder, method, lang, wiki_codes(pool), Resources.of(workers, memory), force)
    return pl.DataFrame(manifest["scores" if method == "wifi" else "summary"])
