import asyncio
import html
import json
import shutil
import signal
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import patch

import httpx
import pytest
from fastapi.testclient import TestClient

import mboe
from mboe.explorer.guards import MAX_CONNECTIONS
from mboe.explorer.routes import WORKERS, make_app
from mboe.explorer.schemas import MAX_REQUEST_BYTES, AnnotateResponse
from mboe_annotate.fits.saved import open_fitted
from mboe_core.folder import DataFolder
from tests import explored, wikis

NESTED_NAMES = "name,qid\n" + "".join(f"{'b ' * words},Q5\n" for words in range(1, 51))


@pytest.fixture(scope="module")
def data(kb, encoder, tmp_path_factory):
    return explored.build(kb, encoder, tmp_path_factory.mktemp("explored"))


@pytest.fixture(scope="module")
def client(data):
    return TestClient(make_app(DataFolder.at(data), ["localhost"]), "http://localhost")


def post(client, route, **body):
    response = client.post(f"/api/{route}", json=body)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.parametrize("options", [{}, {"method": "wifi", "explain": True}, {"alternatives": 2}])
def test_an_annotation_has_exactly_the_fields_of_the_published_schema(client, options):
    answer = post(client, "annotate", texts=['"Japan" beat\nFrance.', ""], lang="en", **options)
    assert answer["documents"][0]["mentions"]
    assert AnnotateResponse.model_validate(answer).model_dump() == answer


def test_a_batch_gets_each_texts_mentions_with_candidates(client):
    first, empty, last = post(client, "annotate", texts=["😀 apple", "", "日本"], lang=["en", "en", "ja"])["documents"]
    [mention] = first["mentions"]
    assert (mention["start"], mention["stop"], empty["mentions"], last["mentions"][0]["qid"]) == (2, 7, [], "Q17")
    assert {candidate["qid"] for candidate in mention["candidates"]} == {"Q312", "Q89"}
    assert sum(candidate["commonness"] for candidate in mention["candidates"]) == pytest.approx(1)
    assert post(client, "annotate", texts=[], lang="en") == {"documents": [], "warnings": []}


def test_given_spans_get_one_mention_each_and_one_outside_its_text_is_refused(client):
    body = {"texts": ["😀 Japan's zxqv", "Japan"], "lang": "en", "alternatives": 1}
    first, second = post(client, "annotate", **body, spans=[[[2, 9, "LOC"], {"start": 10, "stop": 14}], []])[
        "documents"
    ]
    assert [(mention["text"], mention["qid"]) for mention in first["mentions"]] == [("Japan's", "Q17"), ("zxqv", None)]
    assert second["mentions"] == []
    refusal = client.post("/api/annotate", json=body | {"spans": [[], [[0, 6]]]})
    assert (refusal.status_code, "outside its text" in refusal.text) == (400, True)


@pytest.mark.parametrize(("method", "start"), [("wifi", 0), ("esa", None)])
def test_fitted_methods_are_listed_and_answer(client, method, start):
    assert method in next(row for row in client.get("/api/info").json()["languages"] if row["lang"] == "en")["methods"]
    best = post(client, "annotate", texts=["Japan is an island country"], lang="en", method=method)["documents"][0]
    assert (best["mentions"][0]["qid"], best["mentions"][0]["start"]) == ("Q17", start)


def test_an_entity_has_names_titles_and_neighbours_and_a_key_is_never_sql(client):
    japan, apple, none = post(client, "entities", keys=["Q17", "アップル", "'; drop view pages; --"], lang="fr")[
        "entities"
    ]
    assert (japan["title"], japan["names"][0]["mention"], none) == ("Japon", "japon", None)
    assert {title["lang"]: title["title"] for title in japan["titles"]} == {
        "ar": "اليابان",
        "en": "Japan",
        "fr": "Japon",
        "ja": "日本",
    }
    assert len(japan["neighbours"]) == 12
    assert japan["links"][0] == {"qid": "Q1490", "title": "Tokyo"}
    assert {apple["qid"], apple["others"][0]["qid"]} == {"Q312", "Q89"}


def test_classifying_agrees_with_the_model_and_writes_nothing(client, data):
    before = {path: path.stat().st_mtime_ns for path in data.rglob("*")}
    texts = [f"طوكيو {html.escape(explored.MARKUP)}", "x"]
    answer = post(client, "classify", model="demo", texts=texts, lang=["ar", "de"])
    assert {path: path.stat().st_mtime_ns for path in data.rglob("*")} == before
    assert {entity["qid"] for entity in answer["documents"][0]["entities"]} == {"Q1490", "Q666"}
    assert "mboe build de" in answer["warnings"][0]
    expected = mboe.Classifier.load("demo", data).predict_proba(texts, ["ar", "de"])
    assert list(answer["documents"][0]["scores"].values()) == pytest.approx(expected[0], abs=1e-4)


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("annotate", {"texts": ["a"], "lang": "de"}, 400, "mboe build de"),
        ("annotate", {"texts": ["a"], "lang": "../en"}, 400, "Unknown language"),
        ("annotate", {"texts": ["a"], "lang": "fr", "method": "wifi"}, 400, "mboe fit wifi --lang fr"),
        ("annotate", {"texts": ["a"], "lang": ["en", "fr"]}, 400, "1 texts and 2 languages"),
        ("annotate", {"texts": ["a"], "lang": "en", "names": "name\nAcme"}, 400, "The table of own names, line 2"),
        ("annotate", {"texts": ["b " * 3000], "lang": "en", "names": NESTED_NAMES}, 400, "over 4 times for each word"),
        ("annotate", {"texts": "a", "lang": "en"}, 422, "texts: Input should be a valid list"),
        ("annotate", {"texts": [""] * 257, "lang": "en"}, 422, "at most 256"),
        ("annotate", {"texts": ["a" * MAX_REQUEST_BYTES], "lang": "en"}, 413, "1,000,000 bytes"),
        ("entities", {"keys": ["http://["]}, 400, "not an address"),
        ("classify", {"texts": ["a"], "lang": "en", "model": "../models/demo"}, 400, "The models are demo"),
    ],
)
def test_a_refusal_has_the_cause(client, route, body, status, cause):
    response = client.post(f"/api/{route}", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code == status
    assert cause in response.json()["detail"]


def test_another_host_is_refused_and_the_page_may_load_nothing_from_outside(client):
    refused = client.get("/api/info", headers={"Host": "rebound.example"})
    assert (refused.status_code, "--allow-host" in refused.json()["detail"]) == (400, True)
    assert client.get("/docs").headers["Content-Security-Policy"].startswith("default-src 'self'")


def test_a_rebuild_is_followed(tmp_path):
    kb = wikis.build(tmp_path, {"Oak": ""}, {"Oak": "Q1"})
    client = TestClient(make_app(DataFolder.at(kb), ["localhost"]), "http://localhost")
    for qid in ("Q1", "Q2"):
        wikis.build(tmp_path, {"Oak": ""}, {"Oak": qid})
        assert post(client, "annotate", texts=["oak"], lang="en")["documents"][0]["mentions"][0]["qid"] == qid


def test_a_fit_is_opened_once_and_freed_when_it_is_replaced(tmp_path):
    folder = DataFolder.at(wikis.build(tmp_path, {"Oak": "A tree.", "Forest": "It has an [[oak]]."}))
    mboe.fit("esa", lang="en", data=folder.root)
    first = weakref.ref(open_fitted(folder, "en", "esa"))
    assert first() is open_fitted(folder, "en", "esa")
    mboe.fit("esa", lang="en", data=folder.root, force=True)
    open_fitted(folder, "en", "esa")
    assert first() is None


@pytest.mark.system
def test_the_server_is_on_loopback_refuses_a_large_request_unread_outlasts_idle_clients_and_stops_quietly(data):
    with explored.running(data) as server:
        assert server.url.startswith("http://127.0.0.1:")
        with socket.create_connection(("127.0.0.1", port := int(server.url.rpartition(":")[2])), 30) as connection:
            connection.sendall(b"POST /api/annotate HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999999999\r\n\r\n")
            assert connection.recv(100).startswith(b"HTTP/1.1 413")
        chunks = (b" " * 100_000 for _ in range(11))
        assert httpx.post(f"{server.url}/api/annotate", content=chunks, trust_env=False).status_code == 413
        unfinished = b"POST /api/search HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
        for sent in (b"", b"GET / HT", unfinished):
            with ExitStack() as idle:
                for _ in range(MAX_CONNECTIONS + 20):
                    idle.enter_context(socket.create_connection(("127.0.0.1", port), 30)).sendall(sent)
                assert httpx.get(f"{server.url}/api/info", trust_env=False, timeout=30).status_code == 200
        assert "Choose another --port" in wikis.run("serve", "--port", port, "--data", data).stderr
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=30)[1] == "Interrupted.\n"


def test_half_an_emoji_is_read(client):
    body = json.dumps({"texts": ["\ud83d Japan"], "lang": "en"})
    answer = client.post("/api/annotate", content=body, headers={"Content-Type": "application/json"}).json()
    assert answer["documents"][0]["mentions"][0]["start"] == 2


def test_candidates_are_the_command_lines_and_what_is_cut_says_so(tmp_path):
    senses = {f"Oak {number}": "" for number in range(30)}
    links = " ".join(f"[[{title}|oak]] " * (20 if at < 10 else 1) for at, title in enumerate(senses))
    kb = wikis.build(tmp_path, senses | {"Wood": "word " * 200 + links})
    client = TestClient(make_app(DataFolder.at(kb), ["localhost"]), "http://localhost")
    [mention] = post(client, "annotate", texts=["oak"], lang="en")["documents"][0]["mentions"]
    assert [own["title"] for own in mention["candidates"]] == kb.dictionary("en").detect(["oak"])["title"].to_list()
    assert (len(mention["candidates"]), mention["rarer_candidates"]) == (10, 20)
    assert [own["cut"] for own in post(client, "entities", keys=["Wood", "oak"])["entities"]] == [
        ["lead", "links"],
        ["others"],
    ]
    assert post(client, "search", text="oak", top=3)["has_more"]


def test_trained_models_of_every_kind_classify_with_labels_that_are_keys_of_the_scores(data, encoder, tmp_path):
    copy = shutil.copytree(data, tmp_path / "data", symlinks=True)
    texts = ["Mars and NASA", "sumo and tennis", "the Moon", "tennis"] * 3
    options = {"encoder": encoder, "epochs": 1}
    mboe.Classifier(copy, recipe="text", **options).fit(texts, [True, False] * 6).save("text")
    several = mboe.Classifier(copy, recipe="quick", encoder=encoder).fit(texts, [["space", "far"], ["sport"]] * 6)
    with patch("mboe_train.wiki_statistics.SHORTEST", 1):
        several.adapt("ja").save("several")
    mboe.export("several", copy / "models/exported", data=copy)
    client = TestClient(make_app(DataFolder.at(copy), ["localhost"]), "http://localhost")
    answers = {
        name: post(client, "classify", model=name, texts=["Mars and NASA", "火星"], lang="auto")["documents"]
        for name in ("text", "several", "exported")
    }
    assert all(set(own["labels"]) <= set(own["scores"]) for answer in answers.values() for own in answer)
    assert (len(answers["text"][0]["labels"]), answers["text"][0]["entities"]) == (1, [])
    assert answers["several"][0]["labels"] == answers["exported"][0]["labels"] == ["far", "space"]
    assert [own["is_adapted"] for own in answers["exported"]] == [False, True]
    assert client.get("/api/info").json()["adapted"]["several"] == ["ja"]


def test_the_count_of_rarer_candidates_leaves_out_blocked_senses_and_other_types(client):
    def counts(**options):
        [mention] = post(client, "annotate", texts=["an apple"], lang="en", **options)["documents"][0]["mentions"]
        return len(mention["candidates"]), mention["rarer_candidates"]

    block = "name,qid,action\napple,Q312,block"
    assert counts() == (2, 0)
    assert counts(names=block) == counts(names=block, method="wifi", threshold=0) == (1, 0)
    assert counts(types=["ORG"]) == counts(names="name,qid\napple,Q5") == (1, 0)


@pytest.mark.parametrize("method", ["detect", "wifi"])
def test_every_request_gets_the_warnings_about_its_names_and_the_servers(data, tmp_path, method):
    (path := tmp_path / "names.csv").write_text("name,id,tipe\nAcme,a,ORG")
    client = TestClient(make_app(DataFolder.at(data), ["localhost"], path), "http://localhost")
    names = "name,qid,action,language\nJapan,Q5,block,en"
    for _ in range(2):
        servers, own, block = post(client, "annotate", texts=["Japan"], lang="en", method=method, names=names)[
            "warnings"
        ]
        assert "the column 'tipe' is not used" in servers
        assert own.startswith("The table of own names: the column 'language' is not used")
        assert "'Japan' has no sense 'Q5' to block" in block


@pytest.mark.parametrize(("route", "options"), [("annotate", {}), ("classify", {"model": "demo"})])
def test_every_request_gets_the_warnings_about_its_language_once(client, route, options):
    french = "Le gouvernement a annoncé hier une nouvelle loi sur les transports."
    for _ in range(2):
        warnings = post(client, route, texts=[french], lang="en", **options)["warnings"]
        assert warnings == ["The text looks like 'fr', and is read as 'en'."]


def test_a_language_that_auto_cannot_recognise_is_listed_once_and_warns_no_request(client):
    with patch("mboe_core.readers.identifying.is_identifiable", lambda lang: lang != "ar"):
        assert post(client, "annotate", texts=["Japan"], lang="auto")["warnings"] == []
        assert post(client, "classify", texts=["Japan"], lang="auto", model="demo")["warnings"] == []
        languages = client.get("/api/info").json()["languages"]
    assert [language["lang"] for language in languages if not language["is_identifiable"]] == ["ar"]


def test_a_skipped_text_has_the_reason(client):
    texts = [
        "The government of Japan announced a new law yesterday.",
        "Le gouvernement du Japon a annoncé hier une nouvelle loi.",
        "Die Regierung von Japan hat gestern ein neues Gesetz angekündigt.",
    ]
    read, not_fitted, not_built = post(client, "annotate", texts=texts, lang="auto", method="wifi")["documents"]
    assert read["reason"] is None
    assert "mboe fit wifi --lang fr" in not_fitted["reason"]
    assert "mboe build de" in not_built["reason"]


@pytest.mark.parametrize("method", ["detect", "wifi"])
def test_a_mention_that_cleaning_has_changed_has_the_candidates_of_its_plain_form(client, method):
    texts = ["at the Olympic Games", "at the #OlympicGames", "<p>at the Olympic <b>Games</b></p>"]
    documents = post(client, "annotate", texts=texts, lang="en", method=method, threshold=0)["documents"]
    plain, *changed = (document["mentions"][-1] for document in documents)
    assert [candidate["title"] for candidate in plain["candidates"]] == ["Olympic Games"]
    assert [mention["candidates"] for mention in changed] == [plain["candidates"]] * 2


def test_classifying_takes_the_servers_names_and_a_mistake_in_them_leaves_the_rest_working(data, tmp_path):
    (path := tmp_path / "names.csv").write_text("name,qid\nZorp,Q111\n")
    client = TestClient(make_app(DataFolder.at(data), ["localhost"], path), "http://localhost")
    request = {"model": "demo", "texts": ["Zorp"], "lang": "en"}

    def qids():
        return [entity["qid"] for entity in post(client, "classify", **request)["documents"][0]["entities"]]

    assert qids() == ["Q111"]
    path.write_text("name,qid\nZorp,Q17x\n")
    info = client.get("/api/info").json()
    assert info["models"] == ["demo"]
    assert "line 2: 'Q17x' is not a QID" in info["own_names_error"]
    assert client.post("/api/classify", json=request).json()["detail"] == info["own_names_error"]
    path.write_text("name,qid\nZorp,Q17\n")
    assert qids() == ["Q17"]


def test_a_static_model_answers_as_predict_does_with_its_words_and_after_a_rebuild(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("mboe_train.wiki_statistics.SHORTEST", 1)
    pages = {"Oak": "A tall tree.", "Fox": "A red animal.", "Elm": "A plant.", "Wood": "[[Oak]], [[Fox]], [[Elm]]."}
    items = {"Oak": "Q1", "Fox": "Q2", "Elm": "Q3"}
    kb = wikis.build(tmp_path, pages, items)
    model = mboe.Classifier(kb, recipe="static", sentence_encoder=encoder)
    model.fit([f"{text} {'a' * count}" for count in range(6) for text in ("Oak xxx", "Fox yyy")], ["tree", "fox"] * 6)
    model.save("static")
    client = TestClient(make_app(DataFolder.at(kb), ["localhost"]), "http://localhost")
    request = {"model": "static", "texts": ["Elm xxx"], "lang": "en"}

    [before] = post(client, "classify", **request)["documents"]
    wikis.build(tmp_path, pages | {"Elm": "A red animal, xxx."}, items)
    [after] = post(client, "classify", **request)["documents"]
    fresh = mboe.Classifier.load("static", kb).explain(request["texts"]).row(0, named=True)
    assert after["scores"] == pytest.approx(fresh["scores"], abs=1e-6)
    assert after["scores"] != pytest.approx(before["scores"], abs=1e-4)
    assert after["words"] == fresh["words"] != []


def test_slow_texts_hold_up_no_lookup_and_one_whose_client_has_left_is_dropped(client):
    begun = threading.Semaphore(0)
    may_end = threading.Event()
    seen = []

    def slow(_, request):
        seen.extend(request.texts)
        begun.release()
        may_end.wait(20)
        return b'{"documents": [], "warnings": []}'

    async def ask_and_leave():
        messages = [{"type": "http.request", "body": b'{"texts": ["left"], "lang": "en"}'}]
        headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]

        async def receive():
            return messages.pop() if messages else {"type": "http.disconnect"}

        scope = {"type": "http", "method": "POST", "path": "/api/annotate", "query_string": b"", "headers": headers}
        await client.app(scope, receive, asyncio.Queue().put)

    with patch("mboe.explorer.texts.annotate", slow), ThreadPoolExecutor(WORKERS + 1) as clients:
        held = [clients.submit(post, client, "annotate", texts=["slow"], lang="en") for _ in range(WORKERS)]
        assert all(begun.acquire(timeout=20) for _ in held)
        assert post(client, "search", text="Japan", lang="en")["matches"][0]["qid"] == "Q17"
        clients.submit(asyncio.run, ask_and_leave()).result()
        assert not any(request.done() for request in held)
        may_end.set()
        post(client, "annotate", texts=["later"], lang="en")
    assert seen == ["slow"] * WORKERS + ["later"]
