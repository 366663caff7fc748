"""The wikifier's links for the recipe `linker`. The trainer and the annotators do not know each other."""

import polars as pl

from mboe_annotate.engine import Engine, Linking
from mboe_core.folder import DataFolder
from mboe_core.readers.documents import Document
from mboe_dictionaries.own_names.reading import OwnNames


def links_in(folder: DataFolder, documents: list[Document], names: OwnNames | None) -> pl.DataFrame:
    """As the rows of detection. A mention has one candidate, so its commonness is 1."""
    return Engine(folder, Linking(names=names)).annotate(documents).with_columns(commonness=1.0)
