import shutil

import pytest
import torch

import mboe
from mboe import MboeError
from mboe_core.readers.documents import Layout
from mboe_train.encoders import Encoder, checked_tokenizer
from mboe_train.model.labels import score
from mboe_train.tasks.sib200 import read_sib200
from mboe_train.tasks.ted import read_ted
from mboe_train.tasks.user_files import read_user_task
from mboe_train.training.processes import accelerator_for

TALKS = {
    "en": ["nasa went to mars .", "we play tennis ."],
    "fr": ["la nasa va sur mars .", "le tennis ."],
    "de": ["zum mars .", "tennis ."],
}


def write_cldc(root):
    for pair in ("en-fr", "en-de", "fr-en", "de-en"):
        code = pair[:2]
        for number in (*range(20), *range(1500, 1504)):
            text = " ".join(
                f"{token}_{code}"
                for token in [*TALKS[code][number % 2].split(), *"." * (number if number < 20 else 0), "_UNK_", ""]
            )
            for topic in ("science", "culture", "global"):
                side = "positive" if (topic == "science") == (number % 2 == 0) else "negative"
                folder = root / "ted-cldc" / pair / ("test" if number >= 1500 else "train") / topic / side
                folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{number}.ted").write_text(text + "\n")


def test_ted_cldc_is_read_once_for_each_talk_without_its_suffixes(tmp_path):
    write_cldc(tmp_path)
    task = read_ted(tmp_path, "en")
    assert len(task.train) + len(task.dev) == 20
    talks = {talk.id: (talk.text, talk.label) for talk in task.tests["test", "fr"]}
    assert talks["1500"] == ("la nasa va sur mars .", ["science"])
    assert talks["1501"] == ("le tennis .", ["culture", "global"])


def test_ted_cldc_trains_to_a_table_that_marks_a_language_without_a_dictionary(kb, encoder, tmp_path):
    write_cldc(tmp_path)
    table = mboe.train(
        "ted", data=kb, dataset=tmp_path, encoder=encoder, embeddings="random", batch_size=2, name="cldc"
    )
    rows = {row["lang"]: row for row in table.iter_rows(named=True) if row["split"] == "test"}
    assert list(rows) == ["en", "de", "fr", "target average"]
    assert (rows["fr"]["metric"], rows["fr"]["score"], rows["fr"]["note"]) == ("micro-F1", 100, None)
    assert "text alone" in rows["de"]["note"]
    assert "`mboe build de`" in rows["de"]["note"]
    with pytest.raises(MboeError, match="--force"):
        mboe.train("ted", data=kb, dataset=tmp_path, encoder=encoder, name="cldc")


def test_wit3_is_split_by_talk_id_and_labelled_by_keywords(tmp_path):
    def doc(number):
        return f"<doc><keywords>talks, Global issues, art, cats</keywords><talkid>{number}</talkid><seg> a  b </seg><seg>c</seg></doc>"

    for name, numbers in (
        ("tst2010.en-de.en", (1, 2, 1499)),
        ("dev2010.en-de.en", (2, 1500)),
        ("dev2010.en-de.de", (1, 1500)),
    ):
        (tmp_path / f"IWSLT17.TED.{name}.xml").write_text(
            f"<mteval><srcset>{''.join(map(doc, numbers))}</srcset></mteval>"
        )
    task = read_ted(tmp_path, "en")
    assert sorted(talk.id for talk in task.train + task.dev) == ["1", "1499", "2"]
    assert [(talk.id, talk.text, talk.label) for talk in task.tests["test", "de"]] == [
        ("1500", "a b\nc", ["art", "global"])
    ]


def test_sib200_compares_recipes_over_seeds(kb, encoder, tmp_path):
    for name in ("eng_Latn", "fra_Latn"):
        (tmp_path / name).mkdir()
        for split in ("train", "dev", "test"):
            rows = "".join(f'{n}\t{["science", "sports"][n % 2]}\t"{split} {n} ""x"""\n' for n in range(6))
            (tmp_path / name / f"{split}.tsv").write_text(f"index_id\tcategory\ttext\n{rows}")
    table = mboe.train(
        "sib200", data=kb, dataset=tmp_path, encoder=encoder, recipes=["text", "paper"], seeds=2, epochs=2
    )
    assert table.select("recipe", "split", "lang", "documents").rows() == [
        (recipe, split, lang, 6)
        for recipe in ("text", "paper")
        for split, lang in (("dev", "en"), ("test", "en"), ("test", "fr"))
    ]
    assert (kb.path / "models/sib200-paper-seed1/manifest.json").exists()


def test_a_users_file_is_scored_on_test_files_in_other_languages(kb, encoder, tmp_path):
    for lang in ("en", "fr"):
        (tmp_path / f"my {lang}.csv").write_text(
            "text,label\n" + "".join(f"{TALKS[lang][n % 2]} {n},{n % 2}\n" for n in range(20))
        )
    table = mboe.train(
        tmp_path / "my en.csv", data=kb, lang="en", test=[f"fr={tmp_path}/my fr.csv"], encoder=encoder, batch_size=2
    )
    assert table.select("split", "lang", "documents", "score").rows() == [
        ("dev", "en", 2, 100),
        ("test", "fr", 20, 100),
    ]


@pytest.mark.parametrize(
    ("task", "address"),
    [("ted", "clg.ox.ac.uk"), ("sib200", "Davlan/sib200"), ("mldoc", "MLDoc"), ("shinra", "shinra-project")],
)
def test_an_absent_data_set_says_where_to_get_it_and_where_to_put_it(tmp_path, task, address):
    with pytest.raises(MboeError, match=f"datasets/{task}.*{address}"):
        mboe.train(task, data=tmp_path, dataset=tmp_path / "datasets" / task)


def test_scores_are_accuracy_and_micro_f1():
    assert score(["a", "b", "c", "a"], ["a", "b", "a", "a"]) == 0.75
    assert score([["a", "b"], [], ["c"]], [["a"], ["b"], ["c", "a"]]) == pytest.approx(2 * 2 / (3 + 4))


def own_labels(folder, train, test):
    for name, labels in (("train", train), ("test", test)):
        (folder / f"{name}.csv").write_text("text,label\n" + "".join(f"x,{label}\n" for label in labels))
    task = read_user_task(folder / "train.csv", Layout("en"), folder / "train.csv", [f"fr={folder}/test.csv"])
    return [document.label for document in task.train + task.tests["test", "fr"]]


@pytest.mark.parametrize(
    ("train", "test", "read"),
    [
        (["1.0", "10.0"], ["\uff11", "1E+01"], ["1", "10", "1", "10"]),
        (["250.0", "250.1"], ["250.0"], ["250.0", "250.1", "250.0"]),
        (["01", "02"], ["02"], ["01", "02", "02"]),
        (["caf\u00e9", "tea"], ["cafe\u0301"], ["caf\u00e9", "tea", "caf\u00e9"]),
    ],
)
def test_a_label_has_one_spelling_in_all_of_a_users_files(tmp_path, train, test, read):
    assert own_labels(tmp_path, train, test) == read


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (["sport", "art"], ["Sport."], "'sport' and 'Sport.' count as two"),
        (["1", "2", "n/a"], ["1"], "'n/a' counts as a class"),
    ],
)
def test_a_doubtful_label_is_kept_with_a_warning(tmp_path, capsys, train, test, message):
    assert own_labels(tmp_path, train, test) == train + test
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("content", [b"category\tbody\na\tx", b"topic\ttext\na\tx", b"category\ttext\na\t\xe9 x"])
def test_sib200s_errors_offer_no_flag_that_it_ignores(tmp_path, content):
    (tmp_path / "eng_Latn").mkdir()
    for split in ("train", "test"):
        (tmp_path / f"eng_Latn/{split}.tsv").write_bytes(content)
    with pytest.raises(MboeError, match=r"train\.tsv") as caught:
        read_sib200(tmp_path, "en")
    assert "--" not in str(caught.value)


def test_an_encoder_that_was_saved_without_its_tokenizer_is_refused(encoder, tmp_path):
    shutil.copy(f"{encoder}/config.json", tmp_path)
    with pytest.raises(MboeError, match="has no vocabulary"):
        checked_tokenizer(tmp_path)


def test_any_process_of_several_saves_a_whole_encoder(encoder, tmp_path, monkeypatch):
    loaded = Encoder.load(encoder)
    with monkeypatch.context() as second_process:
        second_process.setattr(torch.distributed, "is_initialized", lambda: True)
        second_process.setattr(torch.distributed, "get_rank", lambda: 1)
        loaded.save(tmp_path)
    assert Encoder.load(tmp_path).width == loaded.width


def test_the_launchers_accumulation_does_not_scale_the_loss(monkeypatch):
    monkeypatch.setenv("ACCELERATE_GRADIENT_ACCUMULATION_STEPS", "4")
    weight = torch.ones((), requires_grad=True)
    accelerator_for(torch.device("cpu")).backward(weight * 1)
    assert weight.grad == 1
