import os

import pytest
from hypothesis import HealthCheck, settings

import mboe
from mboe.demo.mirror import LANGS, write_mirror

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ.pop("MBOE_DATA", None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def kb(tmp_path_factory):
    """The demo's wiki, built in its three languages."""
    folder = tmp_path_factory.mktemp("miniature")
    write_mirror(folder / "mirror")
    return mboe.build(*LANGS, data=folder / "data", mirror=folder / "mirror")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A tiny random BERT that spells words out, and knows only Latin letters."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("encoder")
    letters = "abcdefghijklmnopqrstuvwxyz0123456789.,"
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    BertTokenizer(vocab={token: number for number, token in enumerate(tokens)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
    BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **sizes)).save_pretrained(folder)
    return str(folder)
