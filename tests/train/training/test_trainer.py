import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from mboe import Classifier
from mboe_train.saved.saving import open_model
from mboe_train.training import checkpoints, trainer
from tests import towns as made, wikis

MBOE_WITH_CHECKPOINTS = "import mboe.cli, mboe_train.training.checkpoints as c; c.SECONDS = 0; mboe.cli.main()"


def weights(towns, name):
    folder = towns.path / "models" / name
    return open_model(folder).arrays | load_file(folder / "encoder/model.safetensors")


@pytest.mark.parametrize("last_step", [6, 10])
def test_training_resumes_to_the_same_weights_at_the_end_of_an_epoch_or_inside_one(
    train, towns, monkeypatch, last_step
):
    steps = []
    step = trainer.Trainer.step

    def stopping(self, chosen):
        steps.append(chosen)
        if len(steps) == last_step + 1:
            raise KeyboardInterrupt
        step(self, chosen)

    train(name="unbroken")
    monkeypatch.setattr(checkpoints, "SECONDS", 0)
    monkeypatch.setattr(trainer.Trainer, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(name=f"broken{last_step}")
    train(name=f"broken{last_step}")
    assert len(steps) == 3 * 6 + 1
    np.testing.assert_equal(weights(towns, f"broken{last_step}"), weights(towns, "unbroken"))


@pytest.mark.system
def test_a_killed_run_resumes_to_the_same_scores(train, towns, encoder, tmp_path, capsys):
    arguments = [
        "train",
        tmp_path / "en.jsonl",
        "--data",
        towns.path,
        "--encoder",
        encoder,
        "--name",
        "killed",
        "--epochs",
        "6",
        "--batch-size",
        "4",
    ]
    with subprocess.Popen([sys.executable, "-c", MBOE_WITH_CHECKPOINTS, *arguments]) as process:
        wikis.wait_for((towns.path / "models/.killed.checkpoint" / checkpoints.FILE).exists)
        process.kill()
    resumed = train(name="killed", epochs=6, batch_size=4)
    assert "Carrying on from a checkpoint" in capsys.readouterr().err
    assert resumed.equals(train(name="whole", epochs=6, batch_size=4))
    np.testing.assert_equal(weights(towns, "killed"), weights(towns, "whole"))
    assert not list(towns.path.glob("models/.killed*"))


@pytest.fixture
def steady_encoder(encoder, tmp_path):
    """With no dropout, how a batch is split changes only the rounding."""
    from mboe_train.encoders import Encoder

    loaded = Encoder.load(encoder)
    loaded.network.config.update({"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0})
    loaded.save(tmp_path / "steady")
    return str(tmp_path / "steady")


def test_accumulation_gives_the_update_of_the_whole_batch(towns, steady_encoder, monkeypatch):
    monkeypatch.setattr("mboe_train.model.network.DROPOUT", 0)
    whole, split = (
        Classifier(towns, encoder=steady_encoder, epochs=3, accumulate=passes).fit(*made.examples("en", 110))
        for passes in (1, 5)
    )
    np.testing.assert_allclose(*(model.predict_proba(made.NAMES["en"]) for model in (whole, split)), atol=5e-3)


@pytest.mark.system
def test_two_processes_train_one_model_that_loads(towns, encoder, tmp_path):
    # 215 documents leave 193 to train on, so in the last batch the second process has none.
    files = [made.write(tmp_path / f"{lang}.jsonl", lang, count) for lang, count in (("en", 215), ("ja", 31))]
    launch = [
        Path(sys.executable).with_name("accelerate"),
        "launch",
        "--multi_gpu",
        "--num_processes",
        "2",
        "--main_process_port",
        "0",
    ]
    flags = [
        "--test",
        files[1],
        "--data",
        towns.path,
        "--encoder",
        encoder,
        "--name",
        "shared",
        "--epochs",
        "8",
        "--accumulate",
        "2",
        "--device",
        "cpu",
    ]
    result = subprocess.run(
        [*launch, "-m", "mboe", "train", files[0], *flags], capture_output=True, text=True, timeout=240, check=False
    )
    dev, test = wikis.json_rows(result)
    held = dev["documents"]
    assert f"on {215 - held} documents, with {held} for development, on cpu, in 2 processes" in result.stderr
    assert (test["documents"], test["entities_per_document"]) == (31, 1)
    assert test["score"] == 100 * Classifier.load("shared", towns).score(*made.examples("ja", 31), "ja") > 90


def test_batches_hold_every_example_once_and_group_lengths():
    lengths = np.random.default_rng(0).integers(1, 500, 1000).tolist()
    batches = trainer.batches(lengths, 16, np.random.default_rng(0))
    assert sorted(at for batch in batches for at in batch) == list(range(1000))
    assert sum(len(batch) * max(lengths[at] for at in batch) for batch in batches) < 1.15 * sum(lengths)
