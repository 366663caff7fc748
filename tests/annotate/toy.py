"""A whole method in one file: each text is about the entity that has the longest title."""

import numpy as np
import polars as pl

from mboe_annotate.fits.fitting import keep_store, wiki_identity
from mboe_annotate.fits.saved import open_fitted
from mboe_annotate.linking.linker import Linker


def fit(job):
    def write(draft, stages):
        lexicon = keep_store(stages.pin(job.lang), draft)
        titles = lexicon.describe(np.arange(len(lexicon.page_ids)))["title"]
        draft.add({"lengths": titles.str.len_chars().to_numpy()})
        return {"summary": [{"entities": len(titles)}]}

    return job.save(wiki_identity(1, [job.lexicon(job.lang)]), write)["summary"]


class Longest(Linker):
    def __init__(self, engine, lang):
        fitted = open_fitted(engine.folder, lang, "toy")
        super().__init__(engine.finder(fitted.lexicon))
        self._entity = fitted["lengths"].argmax()

    def link(self, clean, threshold, allowed):
        links = pl.select(doc=pl.int_range(len(clean.texts)), entity=self._entity, confidence=1.0)
        return self.described(links if allowed is None or allowed[self._entity] else links.clear())
