import json

import pytest

from mboe import MboeError
from mboe.papers.results import Results
from mboe_train.markdown import escaped
from mboe_train.training import runs
from tests import towns as made


def test_a_grid_writes_a_report_and_a_card_for_each_model(train, towns):
    table = train(recipes=["text", "paper", "paper-minus-50"], seeds=2, name="grid", epochs=8)
    folder = towns.path / "reports/grid"
    report = json.loads((folder / "report.json").read_text())
    text, paper, halved = report["recipes"]
    assert paper["target_average"] == table.filter(recipe="paper", lang="ja")["score"].item()
    assert paper["gain"] == pytest.approx(paper["target_average"] - text["target_average"])
    assert paper["gain"] > halved["gain"] > 0
    example = report["examples"][0]
    assert example["baseline_is_wrong"]
    assert example["entities"][0]["title"] in example["text"]
    page = (folder / "report.md").read_text()
    assert example["text"] in page
    for plot in ("averages", "removal", "gains"):
        assert f"({plot}.png)" in page
        assert (folder / f"{plot}.png").read_bytes().startswith(b"\x89PNG")
    card = (towns.path / "models/grid-paper-seed1/README.md").read_text()
    assert "| test | ja | 30 | 1.0 | " in card
    assert "| seed | 1 |" in card
    assert "embeddings" not in (towns.path / "models/grid-text-seed1/README.md").read_text()
    assert f"| paper | {100 * paper['gain'] / text['target_average']:+.1f} |" in page


def test_the_statistics_are_those_worked_out_by_hand():
    def run(recipe, seed, scores):
        rows = [
            {"split": "test", "lang": lang, "documents": 1, "entities_per_document": entities, "score": score}
            for lang, entities, score in zip(["en", "fr", "ru", "ja"], [9, 1, 2, 3], [0, *scores], strict=True)
        ]
        return recipe, seed, rows

    text = [run("text", seed, [score] * 3) for seed, score in enumerate([40, 50, 60])]
    paper = [run("paper", seed, [score + 1, score, score - 1]) for seed, score in enumerate([41, 52, 63])]
    summary = Results.of("en", text + paper).summary("paper")
    # The gains are 1, 2 and 3, so t = √12. With two degrees of freedom, p = 1 - t / √(2 + t²).
    assert (summary["target_average"], summary["gain"]) == (52, 2)
    assert summary["p_value"] == pytest.approx(1 - (12 / 14) ** 0.5)
    assert summary["interval"] == pytest.approx(4.3027 * 11 / 3**0.5, rel=1e-4)
    assert summary["correlation"] == pytest.approx(-1)
    assert Results.of("en", [text[0], paper[0]]).summary("paper")["p_value"] is None


def test_users_text_stays_text_in_markdown():
    assert escaped("<b>a|b</b>\n![x](http://y)") == r"\<b\>a\|b\</b\> !\[x\](http\://y)"


@pytest.mark.parametrize("force", [False, True])
def test_a_grid_that_was_stopped_trains_only_what_is_left(train, monkeypatch, force):
    options = {"recipes": ["text", "paper"], "name": f"stopped{force}", "epochs": 1, "force": force}
    trained = []
    fit = runs.fit

    def stopping(*arguments):
        trained.append(arguments[3].recipe)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(runs, "fit", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(**options)
    first = train(**options)
    assert trained == ["text", "paper", "paper"]
    assert train(**options).equals(first)
    assert len(trained) == (5 if force else 3)
    with pytest.raises(MboeError, match=r"with epochs 1\. .*--force"):
        train(**options | {"epochs": 2, "force": False})


def test_a_grid_that_grows_trains_only_its_new_runs_and_features_the_papers_model(train, towns, monkeypatch):
    trained = []
    fit = runs.fit
    monkeypatch.setattr(runs, "fit", lambda *given: trained.append((given[3].recipe, given[3].seed)) or fit(*given))
    train(name="grown", epochs=1)
    train(name="grown", epochs=1, recipes=["cosine", "paper"])
    train(name="grown", epochs=1, recipes=["cosine", "paper"], seeds=2)
    assert trained == [("paper", 0), ("cosine", 0), ("cosine", 1), ("paper", 1)]
    report = json.loads((towns.path / "reports/grown/report.json").read_text())
    assert {example["model"] for example in report["examples"]} == {"grown"}


def test_a_missing_sentence_encoder_is_found_before_any_training(train, monkeypatch):
    monkeypatch.setattr(runs, "fit", lambda *_: pytest.fail("trained"))
    with pytest.raises(MboeError, match="no such folder"):
        train(name="early", recipes=["text", "frozen"], sentence_encoder="./missing")


def test_a_new_test_file_is_scored_without_training_again(train, tmp_path, monkeypatch):
    train(name="rescored", epochs=1)
    monkeypatch.setattr(runs, "fit", lambda *_: pytest.fail("trained again"))
    table = train(name="rescored", epochs=1, test=[made.write(tmp_path / "more.jsonl", "ja", 7)])
    assert table.filter(lang="ja")["documents"].to_list() == [7]
