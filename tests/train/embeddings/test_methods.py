import bz2
import gzip
import random
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import mboe
from mboe import Classifier, MboeError
from mboe.papers import complex as complex_model
from mboe.papers.triples import read_graph
from mboe_core.folder import DataFolder
from mboe_dictionaries.vectors import VectorTable
from mboe_train.embeddings.on_demand import Embeddings
from mboe_train.embeddings.wikipedia2vec import skipgram, training
from tests import wikis
from tests.towns import NAMES, examples

GROUPS = 4
MEMBERS = 10


def table_of(kb, name):
    return VectorTable(kb.path / "embeddings" / name)


@pytest.fixture(scope="module")
def clusters(tmp_path_factory):
    """Groups of articles that share words and link each other. The last of each group is only in French."""
    folder = tmp_path_factory.mktemp("clusters")
    generator = random.Random(0)
    for lang, members in (("en", MEMBERS - 1), ("fr", MEMBERS)):
        pages = {}
        items = {}
        for group, member in np.ndindex(GROUPS, members):
            words = (
                f"{lang}{group}x{generator.randrange(30)} [[{lang.title()} {group} {generator.randrange(members)}|it]]"
                for _ in range(300)
            )
            pages[title := f"{lang.title()} {group} {member}"] = " ".join(words)
            items[title] = f"Q{100 * (group + 1) + member}"
        kb = wikis.build(folder, pages | {"Old name": f"#REDIRECT [[{lang.title()} 0 0]]"}, items, lang)
    return kb


def groups_of_neighbours(kb, key, **options):
    (row,) = kb.lookup(key, "fr", **options)["neighbours"].to_list()
    return {int(neighbour["qid"][1]) for neighbour in row}


def test_a_pair_is_one_step_of_negative_sampling():
    inputs, outputs = np.random.default_rng(0).normal(size=(2, 6, 9)).astype(np.float32)
    expected_inputs = inputs.copy()
    expected_outputs = outputs.copy()
    for source, target in ((0, 1), (1, 0)):
        gradient = 0
        for other, truth in [(target, 1)] + [(5, 0)] * skipgram.NEGATIVES:
            step = 0.1 * (truth - 1 / (1 + np.exp(-expected_inputs[source] @ expected_outputs[other])))
            gradient = gradient + step * expected_outputs[other]
            expected_outputs[other] += step * expected_inputs[source]
        expected_inputs[source] += gradient
    corpus = skipgram.Corpus(
        np.empty(0, np.int32), np.zeros(2, np.int64), np.empty((0, 3), np.int32), np.array([[0, 1]], np.int32)
    )
    noise = skipgram.Noise(np.array([4], np.int32), np.array([5], np.int32))
    assert (
        skipgram.train(skipgram.Vectors(inputs, outputs), noise, corpus, np.float32(0.1), skipgram.Scratch.of(0, 9))
        == 2
    )
    np.testing.assert_allclose([inputs, outputs], [expected_inputs, expected_outputs], atol=1e-5)


def test_joint_training_places_an_entity_that_english_lacks_among_its_kin(clusters):
    assert "neighbours" not in clusters.lookup("Fr 0 0").columns
    assert mboe.embed("en", "fr", data=clusters, method="wikipedia2vec", width=16, epochs=20) == "wikipedia2vec"
    assert len(table_of(clusters, "wikipedia2vec")) == GROUPS * MEMBERS
    assert [groups_of_neighbours(clusters, f"Fr {group} 9") for group in range(GROUPS)] == [{1}, {2}, {3}, {4}]
    (row,) = wikis.json_rows(wikis.run("lookup", "Q100", "--lang", "fr", "--neighbours", 2, "--data", clusters.path))
    assert [neighbour["title"][:4] for neighbour in row["neighbours"]] == ["Fr 0"] * 2
    with pytest.raises(MboeError, match="no embeddings 'absent'"):
        clusters.lookup("Q100", embeddings="absent")


def test_stopped_training_carries_on_from_its_checkpoint(clusters, monkeypatch, capsys):
    options = {"data": clusters, "method": "wikipedia2vec", "width": 8, "workers": 1}
    saves = []
    save = training._save_checkpoint

    def stopping(*arguments, **arrays):
        saves.append(save(*arguments, **arrays))
        if len(saves) == 2:
            raise KeyboardInterrupt

    mboe.embed("en", name="whole", **options)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "_save_checkpoint", stopping)
    with pytest.raises(KeyboardInterrupt):
        mboe.embed("en", name="stopped", **options)
    mboe.embed("en", name="stopped", **options)
    assert "Carrying on from a checkpoint, at 40%" in capsys.readouterr().err
    np.testing.assert_array_equal(*(table_of(clusters, name).sample() for name in ("whole", "stopped")))


@pytest.mark.parametrize(
    ("name", "pack", "text"),
    [
        ("a.txt.bz2", bz2.compress, "4 2\nword 9 9\nENTITY/Old_name 1 2\nENTITY/En_1_0 3 4 \nENTITY/Gone 5 6\n"),
        ("b.txt.gz", gzip.compress, "word\t9 9\nENTITY/Old name\t1 2\nENTITY/En 1 0\t3 4\nENTITY/Gone\t5 6\n"),
        (
            "c.txt",
            bytes,
            "\ufeffwo\u00a0rd 9 9\r\nENTITY/Old_name 7 7\r\n\r\nENTITY/En_0_0 1 2\r\nENTITY/En_1_0 3 4\r\nENTITY/Gone 5 6",
        ),
    ],
)
def test_imported_titles_are_resolved_through_redirects(clusters, tmp_path, capsys, name, pack, text):
    (tmp_path / name).write_bytes(pack(text.encode()))
    table = table_of(clusters, mboe.embed("en", data=clusters, import_file=tmp_path / name))
    assert (len(table), table.read(np.array([100, 200])).tolist()) == (2, [[1, 2], [3, 4]])
    assert "1 words, 1 titles that lead to no QID" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"3 2\nENTITY/En_0_0 1 2\n", "header says 3"),
        (b"ENTITY/En_0_0 1 2\nENTITY/En_0_1 1", "line 2 has 1 numbers"),
        (b"ENTITY/En_0_0 nan 2\n", "not finite"),
        (b"word 1 2\n", "no entities"),
        (b"ENTITY/Fr_0_0 1 2\n", "Name the language"),
        (b"\x80\x04\x95", "not UTF-8"),
    ],
)
def test_a_bad_file_of_vectors_is_explained_and_leaves_no_table(clusters, tmp_path, data, message):
    (tmp_path / "bad.txt").write_bytes(data)
    with pytest.raises(MboeError, match=message):
        mboe.embed("en", data=clusters, import_file=tmp_path / "bad.txt")
    assert not list(clusters.path.glob("embeddings/*bad*"))


def test_an_import_with_no_language_is_refused_even_beside_an_export(clusters, tmp_path):
    (tmp_path / "in.txt").write_text("ENTITY/En_0_0 1 2\n")
    with pytest.raises(MboeError, match="the one language that the titles are in"):
        mboe.embed(data=clusters, import_file=tmp_path / "in.txt", name="own", export=tmp_path / "out.txt")


def test_a_key_like_a_qid_is_a_word_in_a_file_with_titles(clusters, tmp_path):
    for name, text, items in (("cased", "Q3 1 2\nENTITY/En_0_0 3 4\n", [100]), ("qids", "Q3 1 2\nword 3 4\n", [3])):
        (tmp_path / name).write_text(text)
        table = table_of(clusters, mboe.embed("en", data=clusters, import_file=tmp_path / name))
        assert (len(table), table.rows(np.array(items)).tolist()) == (1, [0])


def test_narrow_imported_vectors_train_a_model_and_the_entities_they_lack_get_random_ones(towns, encoder, tmp_path):
    lines = (
        f"ENTITY/{name.title()} {' '.join(map(str, np.eye(3)[at % 3]))}\n" for at, name in enumerate(NAMES["en"][:9])
    )
    (tmp_path / "narrow.txt").write_text("".join(lines))
    mboe.embed("en", data=towns, import_file=tmp_path / "narrow.txt")
    model = Classifier(towns, encoder=encoder, recipe="paper", embeddings="narrow").fit(*examples("en", 200, range(6)))
    assert model.score(*examples("ja", 50, range(6, 9)), "ja") == 1
    first, second = (Embeddings(DataFolder.at(towns), table_of(towns, "narrow"), torch.device("cpu")) for _ in range(2))
    stand_ins = first.read(np.arange(10, 2010))
    assert len(np.unique(stand_ins, axis=0)) > 1990
    np.testing.assert_allclose(stand_ins.astype(float).std(0), first.table.sample().std(0), rtol=0.1)
    np.testing.assert_array_equal(second.read(np.array([11])), stand_ins[1:2])


def test_the_complex_score_is_the_real_part_of_a_complex_product():
    rows = torch.randn(3, 1, 8, generator=torch.Generator().manual_seed(0))
    subject, relation, thing = (torch.complex(*row.chunk(2, 1)) for row in rows)
    ours = complex_model.product(rows[0], rows[1]) @ rows[2].T
    assert float(ours) == pytest.approx(float((subject * relation * thing.conj()).sum().real), abs=1e-5)


def write_graph(folder):
    triples = [
        f"Q{a}\tP{1 + (a < b)}\tQ{b}\n" for a in range(1, 61) for b in range(1, 61) if a != b and a // 10 == b // 10
    ]
    random.Random(0).shuffle(triples)
    for split, lines in (("train", triples[40:]), ("valid", triples[:20]), ("test", triples[20:40])):
        (folder / f"graph_{split}.txt").write_text("".join(lines))
    return folder / "graph_train.txt"


@pytest.mark.parametrize("scores_at_once", [1, 200, complex_model.SCORES_AT_ONCE])
def test_filtered_mrr_matches_a_naive_ranking(tmp_path, monkeypatch, scores_at_once):
    monkeypatch.setattr(complex_model, "SCORES_AT_ONCE", scores_at_once)
    graph = read_graph(write_graph(tmp_path))
    torch.manual_seed(0)
    model = complex_model.ComplEx(len(graph.items), graph.relations, 8).requires_grad_(False)
    known = {tuple(row) for split in graph.splits for row in graph.queries(split).tolist()}
    reciprocals = []
    for subject, relation, answer in graph.queries("test").tolist():
        query = complex_model.product(model.entities.weight[[subject]], model.relations.weight[[relation]])
        scores = (query @ model.entities.weight.T)[0]
        rivals = [score for other, score in enumerate(scores) if (subject, relation, other) not in known]
        reciprocals.append(1 / (1 + sum(score > scores[answer] for score in rivals)))
    assert complex_model.filtered_mrr(model, graph, "test") == pytest.approx(np.mean(reciprocals), rel=1e-5)


def test_complex_predicts_held_out_triples_with_no_wiki(tmp_path):
    mboe.embed(data=tmp_path, triples=write_graph(tmp_path), width=32, epochs=60)
    assert VectorTable(tmp_path / "embeddings/complex").manifest["totals"]["test_mrr"] > 0.6


def test_queries_that_ask_the_same_share_their_answers(tmp_path):
    (tmp_path / "train.txt").write_text("".join(f"Q{item}\tP31\tQ5\n" for item in range(10, 90)))
    graph = read_graph(tmp_path / "train.txt")
    *_, one, other = graph.answers(graph.queries("train"))
    assert sorted(graph.items[one]) == list(range(10, 90))
    assert np.shares_memory(one, other)


def test_a_complex_table_is_saved_before_it_is_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(complex_model, "filtered_mrr", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        mboe.embed(data=tmp_path, triples=write_graph(tmp_path), width=8, epochs=1)
    assert len(VectorTable(tmp_path / "embeddings/complex")) == 59


@pytest.mark.parametrize("lacking", ["memory", "disk"])
def test_a_complex_table_that_would_not_fit_is_refused_before_training(tmp_path, monkeypatch, lacking):
    if lacking == "memory":
        monkeypatch.setattr(complex_model, "physical_memory", lambda: 400_000)
    else:
        monkeypatch.setattr(complex_model.shutil, "disk_usage", lambda _: Mock(free=50_000))
    triples = write_graph(tmp_path)
    assert mboe.embed(data=tmp_path, triples=triples, width=8, epochs=1, name="narrow") == "narrow"
    monkeypatch.setattr(complex_model, "_train", Mock(side_effect=AssertionError))
    with pytest.raises(MboeError, match=f"GB of {lacking}.*Lower --width"):
        mboe.embed(data=tmp_path, triples=triples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "glove"}, "Unknown method"),
        ({"method": "complex"}, "--triples FILE goes with"),
        ({"method": "random", "width": 5}, "does not apply"),
        ({"method": "wikipedia2vec", "width": 0}, "from 1 to"),
        ({"method": "wikipedia2vec", "min_links": 10**6, "name": "none"}, "Lower --min-links"),
        ({"triples": __file__}, "line 1 is not a triple"),
    ],
)
def test_bad_settings_for_vectors_are_explained(clusters, options, message):
    with pytest.raises(MboeError, match=message):
        mboe.embed("en", data=clusters, **options)
