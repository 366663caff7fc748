"""The pieces for users' own models: `kb.vectors`, `EntityCollator` and `BagOfEntities`."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import mboe
from mboe import MboeError
from mboe.torch import BagOfEntities, EntityCollator
from mboe_train.model.bag_of_entities import PaddedBags
from tests import towns as made, wikis


@pytest.fixture(scope="module")
def table(towns, encoder):
    return mboe.embed("en", encoder=encoder, name="links", data=towns)


def test_vectors_have_a_row_for_each_qid_and_zeros_for_one_with_no_page(towns, table, capsys):
    vectors = towns.vectors(pd.Series(["Q2", "Q999", " q2", None, "Q1"], dtype="string"), "ja", embeddings=table)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1, 0, 1, 0, 1], abs=1e-3)
    assert np.array_equal(vectors[0], vectors[2])
    assert not np.array_equal(vectors[0], vectors[4])
    assert "such as Q999" in capsys.readouterr().err
    assert towns.vectors([], embeddings=table).shape == (0, vectors.shape[1])


@pytest.mark.parametrize(
    ("qids", "lang", "cause"), [("Q1", "en", "in a list"), (["Atown"], "en", "not a QID"), (["Q1"], "de", "build de")]
)
def test_bad_requests_for_vectors_are_explained(towns, table, qids, lang, cause):
    with pytest.raises(MboeError, match=cause):
        towns.vectors(qids, lang, embeddings=table)


def test_the_collator_pads_what_detection_finds(towns, table):
    collator = pickle.loads(pickle.dumps(EntityCollator(towns, table)))
    batch = collator(["<b>btown</b> and atown", "nothing", "海"], ["en", "en", "ja"])
    first, second = towns.vectors(["Q1", "Q2"], embeddings=table)
    third = towns.vectors(["Q3"], embeddings=table)[0]
    none = np.zeros(collator.width)
    np.testing.assert_allclose(batch["entity_vectors"], [[second, first], [none, none], [third, none]], atol=1e-3)
    assert batch["entity_mask"].tolist() == [[True, True], [False, False], [True, False]]
    assert batch["commonness"].tolist() == [[1, 1], [0, 0], [1, 0]]
    with pytest.raises(MboeError, match="build de"):
        collator(["atown"], "de")


@pytest.mark.parametrize("texts", [[], ["nothing"], ["nothing", "atown"]])
def test_a_text_with_no_entities_gets_a_zero_vector(towns, table, texts):
    collator = EntityCollator(towns, table)
    z = BagOfEntities(8, collator.width)(torch.randn(len(texts), 8), **collator(texts, "en"))
    assert z.any(1).tolist() == [text == "atown" for text in texts]


def test_the_bag_starts_at_the_same_scale_with_any_table_and_has_the_type_of_the_text(towns):
    collator = EntityCollator(towns, "random")
    z = BagOfEntities(768, collator.width)(torch.randn(1, 768, dtype=torch.bfloat16), **collator(["atown"], "en"))
    assert (z.dtype, z.std().item()) == (torch.bfloat16, pytest.approx(0.5, abs=0.05))


def test_a_mistyped_data_folder_is_refused_and_not_made(tmp_path):
    with pytest.raises(MboeError, match="No language is built"):
        EntityCollator(tmp_path / "dtaa")
    assert not (tmp_path / "dtaa").exists()


def test_the_public_module_pools_as_the_trainer_does():
    torch.manual_seed(0)
    bag = BagOfEntities(4, 5)
    h = torch.randn(2, 4)
    vectors = torch.randn(3, 5)
    mask = torch.tensor([[True, True, True], [True, False, False]])
    padded = PaddedBags(torch.tensor([[0, 2, 0], [1, 0, 0]]), torch.rand(2, 3), mask)
    expected, _ = bag.attend(h, bag.project(vectors), padded)
    torch.testing.assert_close(bag(h, vectors[padded.entities], padded.commonness, mask.long()), expected)
    with torch.autocast("cpu", torch.bfloat16):
        halved = bag(h, vectors[padded.entities], padded.commonness, mask)
    torch.testing.assert_close(halved.float(), expected, atol=0.05, rtol=0.05)


FORKED = """
import sys, polars, torch
from mboe.torch import EntityCollator

polars.DataFrame({"a": range(100_000)}).filter(polars.col("a") > 1).sort("a")  # starts polars' threads
collator = EntityCollator(sys.argv[1], "late")
rows = ["<p>NEWTOWN</p>", "atown", "www.example.org btown", "newtown ctown"]
loader = torch.utils.data.DataLoader(
    rows, 2, collate_fn=lambda texts: collator(texts, "gd"), num_workers=2, multiprocessing_context="fork", timeout=120
)
batches = [batch["entity_vectors"] for batch in loader]
assert all(torch.equal(batch, collator(rows[at : at + 2], "gd")["entity_vectors"]) for at, batch in zip((0, 2), batches))
print([batch.any(2).sum(1).tolist() for batch in batches])
"""


def test_forked_workers_detect_entities_and_make_the_vectors_that_are_missing(encoder, tmp_path):
    mboe.embed("en", encoder=encoder, name="late", data=made.build(tmp_path))
    titles = ["Atown", "Btown", "Ctown", "Newtown"]
    kb = wikis.build(
        tmp_path, dict.fromkeys(titles, "A town."), dict(zip(titles, ["Q1", "Q2", "Q3", "Q77"], strict=True)), "gd"
    )
    result = subprocess.run([sys.executable, "-c", FORKED, kb.path], capture_output=True, text=True, check=False)
    assert result.stdout == "[[1, 1], [1, 2]]\n", result.stderr[-2000:]
