"""The bridge from the classifier to the wikifier, mboe's default entity linker.

A small wiki's bags of entities get the names that its wikifier borrows from a larger one. The recipe `linker` fills a
bag with the wikifier's links alone, instead of every candidate that detection finds. The packages `mboe_train` and
`mboe_annotate` may not import each other, so the bridge is here, above both, and `mboe_train` loads it by name.
"""

from dataclasses import replace
from shutil import copyfile

import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_annotate.fits.saved import manifest_of, open_saved
from mboe_annotate.linking.linker import Link
from mboe_annotate.methods import DEFAULT_METHOD
from mboe_core.arrays import Array
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_core.saving.drafts import Draft
from mboe_core.tables.catalog import STORE_FILE
from mboe_dictionaries.own_names.reading import OwnNames

# A bag has room for doubtful entities, so this is half of the wikifier's own threshold.
_BAG_THRESHOLD = 0.3


class LinkedBags:
    """Runs the wikifiers of a data folder, with the user's own `names`. It follows refits."""

    def __init__(self, folder: DataFolder, names: OwnNames | None) -> None:
        self._folder = folder
        self._linking = Engine(folder, Linking(names=names))
        self._borrowing = Engine(folder, Linking(threshold=_BAG_THRESHOLD, names=names))

    def links(self, documents: list[Document]) -> pl.DataFrame:
        """Return the wikifier's links in the form of detection's rows.

        Those have a `commonness`, the prior p(entity | mention). A linked mention has one candidate, so that is 1.
        """
        self._linking = self._linking.refreshed()
        return self._linking.annotate(documents).with_columns(commonness=1.0)

    def borrows(self, lang: str) -> bool:
        """Return whether a language, whose wikifier is fitted, is small enough for its bags to get borrowed names."""
        return bool(manifest_of(self._folder, lang, DEFAULT_METHOD)["is_small"])

    def likely_links(self, documents: list[Document]) -> list[Link]:
        """Return the links that are likely enough for a bag, each with its document's position as `doc`."""
        self._borrowing = self._borrowing.refreshed()
        numbered = [replace(document, id=str(position)) for position, document in enumerate(documents)]
        return [link for links in self._borrowing.records(numbered) for link in links]

    def export(self, lang: str, export: DataFolder) -> Array:
        """Copy a language's wikifier and types into an exported model, and return the items that it borrows."""
        for name in ("types", DEFAULT_METHOD):
            fit = open_saved(self._folder, lang, name)
            # `pulled` says where a pack came from, which may be a local path.
            manifest = {key: value for key, value in fit.manifest.items() if key != "pulled"}
            draft = Draft(export.annotator(lang, name), manifest)
            for file in [*fit.arrays, *([STORE_FILE] if name == DEFAULT_METHOD else [])]:
                copyfile(fit.path / file, draft.path / file)
            draft.finish()
        return self._linking.linker(lang).borrowed_items()
