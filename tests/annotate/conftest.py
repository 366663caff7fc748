from unittest.mock import patch

import pytest

import mboe
from mboe_annotate.wifi.training import learning
from tests import senses


@pytest.fixture(scope="session")
def wiki(tmp_path_factory):
    """English with every method, French with two, and Japanese with the concept index alone.

    The English wikifier learns trees of its own. The French one has too few links, and uses the general model.
    """
    folder = tmp_path_factory.mktemp("senses")
    kb = senses.build(folder)
    with patch.object(learning, "SETTINGS", learning.SETTINGS._replace(min_labelled_spans=2000)):
        for lang in ("en", "fr"):
            mboe.fit("wifi", lang=lang, data=kb, workers=1)
    for lang in ("en", "fr", "ja"):
        mboe.fit("esa", lang=lang, data=kb, workers=1)
    mboe.fit("ner", senses.write_names(folder / "names.conll"), lang="en", data=kb)
    return kb
