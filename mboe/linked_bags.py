"""The bridge from the classifier to the entity linker, for the classifier's recipe (variant) `linker`.

That recipe fills a document's bag of entities with the links of the wikifier, mboe's default linker, instead of every
candidate that detection finds. The packages `mboe_train` and `mboe_annotate` may not import each other, so the bridge
is here, above both, and `mboe_train.model.bags` loads it by name.
"""

import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries.own_names.reading import OwnNames


def links_in(folder: DataFolder, documents: list[Document], names: OwnNames | None) -> pl.DataFrame:
    """Run the wikifier, with the user's own `names`, and return its links in the form of detection's rows.

    Those rows have a `commonness`, the prior p(entity | mention). A linked mention has one candidate, so that is 1.
    """
    return Engine(folder, Linking(names=names)).annotate(documents).with_columns(commonness=1.0)
