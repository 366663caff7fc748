import bz2
import gzip
import hashlib
import json
import random
import threading
import time
from collections import namedtuple
from datetime import timedelta
from email.utils import formatdate
from importlib.metadata import version

import pytest

import mboe
from mboe import MboeError
from mboe_pipeline.sources import http, mirror, runs
from tests import wikis


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0.01,) * 8)
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 1)


@pytest.fixture(params=["folder", "http"])
def root(request, tmp_path):
    (tmp_path / "mirror").mkdir()
    with wikis.serving(tmp_path / "mirror") as server:
        yield server.url if request.param == "http" else tmp_path / "mirror"


def titles(tmp_path, root, **options):
    return mboe.build("en", data=tmp_path / "data", mirror=root, **options).sql("from pages")["title"].to_list()


def test_the_newest_complete_run_is_chosen_and_reported(tmp_path, root, capsys):
    for date, status in (("20261001", "done"), ("20261101", "done"), ("20261201", "in-progress")):
        wikis.add_run(tmp_path / "mirror", date, wikis.articles_job({date: ""}), status=status)
    (tmp_path / "mirror/enwiki/20270101").mkdir()
    assert titles(tmp_path, root) == ["20261101"]
    assert "enwiki of 20261101" in capsys.readouterr().err
    assert titles(tmp_path, root, date="20261001") == ["20261001"]


def test_an_expired_date_lists_those_available(tmp_path, root):
    for date in ("20261101", "20261201"):
        wikis.add_run(tmp_path / "mirror", date, wikis.articles_job({"A": ""}))
    with pytest.raises(MboeError, match=r"20200501.*20261101, 20261201"):
        titles(tmp_path, root, date="20200501")
    with pytest.raises(MboeError, match="no dumps of dewiki"):
        mboe.build("de", data=tmp_path / "data", mirror=root)


def test_parts_are_taken_without_their_recombination_and_siteinfo_applies(tmp_path, root):
    first = wikis.xml({"A": "[[Bild:x]] [[B]]é"})
    second = wikis.xml({"B": ""}, first_id=2)
    general = {"wikiid": "enwiki", "linktrail": r"/^([\x{e9}]+)(.*)$/sDu"}
    siteinfo = {"query": {"general": general, "namespaces": {}, "namespacealiases": [{"id": 6, "*": "Bild"}]}}
    jobs = {
        "articlesmultistreamdump": {
            "m1.xml-p1.bz2": bz2.compress(first),
            "m-index1.txt.bz2": b"",
            "m2.xml-p2.bz2": bz2.compress(second),
        },
        "articlesmultistreamdumprecombine": {"m.xml.bz2": bz2.compress(first)},
        "namespaces": {"siteinfo-namespaces.json.gz": gzip.compress(json.dumps(siteinfo).encode())},
    }
    wikis.add_run(tmp_path / "mirror", "20261201", jobs)
    assert titles(tmp_path, root) == ["A", "B"]
    assert mboe.KnowledgeBase(tmp_path / "data").sql("select anchor from links").rows() == [("Bé",)]


def test_a_wrong_checksum_is_refused(tmp_path, root):
    path = next(wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"A": ""})).glob("*.bz2"))
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(MboeError, match="Wrong checksum"):
        titles(tmp_path, root)
    assert not list((tmp_path / "data").rglob("*.bz2*"))


def test_exports_serve_when_asked_for_or_when_no_dump_does(tmp_path, root):
    folder = tmp_path / "mirror/other/mediawiki_content_current/enwiki"
    data = bz2.compress(wikis.xml({"Export": ""}))
    (folder / "2027-01-01/xml/bzip2").mkdir(parents=True)
    (done := folder / "2026-12-01/xml/bzip2").mkdir(parents=True)
    (done / "enwiki-2026-12-01-p1p1.xml.bz2").write_bytes(data)
    (done / "SHA256SUMS").write_text(f"{hashlib.sha256(data).hexdigest()}  enwiki-2026-12-01-p1p1.xml.bz2\n")
    assert titles(tmp_path, root) == ["Export"]
    props = {"pagepropstable": {"page_props.sql.gz": gzip.compress(wikis.page_props(["Dump"], {"Dump": "Q7"}))}}
    wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"Dump": ""}) | props)
    assert titles(tmp_path, root) == ["Dump"]
    kb = mboe.build("en", data=tmp_path / "data", mirror=root, exports=True)
    assert kb.sql("select title, qid from pages").rows() == [("Export", "Q7")]


def test_too_little_disk_is_found_before_any_download(tmp_path, root, monkeypatch):
    wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"A": ""}))
    monkeypatch.setattr(mirror.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10))
    with pytest.raises(MboeError, match="GB free"):
        titles(tmp_path, root)
    assert not (tmp_path / "data/dumps").exists()


def test_an_up_to_date_build_fetches_nothing(tmp_path, capsys):
    wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"A": ""}))
    with wikis.serving(tmp_path / "mirror") as server:
        assert titles(tmp_path, server.url) == titles(tmp_path, server.url)
    assert sum(path.endswith(".bz2") for _, path, _ in server.requests) == 1
    assert "up to date" in capsys.readouterr().err


class Unreliable(wikis.Handler):
    """Fails in a new way on each request for a file, and only ever sends a part."""

    def send_dump(self, data, offset):
        turn = sum(path == self.path for _, path, _ in self.server.requests)
        if turn in (2, 3):
            self.send_response(429 if turn == 2 else 503)
            self.send_header("Retry-After", "0")
            self.end_headers()
        elif turn == 4:
            super().send_dump(data, 0, offset + 100)
        else:
            super().send_dump(data, offset, len(data) // 12)
            time.sleep(1.2 if turn == 5 else 0)


def test_a_download_survives_drops_stalls_429_and_an_ignored_range(tmp_path, monkeypatch):
    monkeypatch.setenv("MBOE_CONTACT", "someone@example.org")
    wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"A": random.Random(0).randbytes(5000).hex()}))
    with wikis.serving(tmp_path / "mirror", Unreliable) as server:
        assert titles(tmp_path, server.url) == ["A"]
    assert sum("Range" in headers for _, _, headers in server.requests) > 10
    assert all(
        h["User-Agent"].startswith("mboe/") and "(someone@example.org)" in h["User-Agent"]
        for _, _, h in server.requests
    )


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [("7", 7), ("86400", 300), (timedelta(seconds=100), 100), (timedelta(seconds=-100), 0.01), ("soon", 0.01)],
)
def test_retry_after_may_be_seconds_or_a_date(tmp_path, monkeypatch, asked, seconds):
    class Busy(wikis.Handler):
        def do_GET(self):
            self.send_response(429 if len(self.server.requests) == 1 else 200)
            wait = asked if isinstance(asked, str) else formatdate(time.time() + asked.total_seconds(), usegmt=True)
            self.send_header("Retry-After", wait)
            self.end_headers()

    client = http.Client()
    pauses = []
    monkeypatch.setattr(client.stopped, "wait", pauses.append)
    with wikis.serving(tmp_path, Busy) as server:
        client.read(server.url)
    assert pauses == [pytest.approx(seconds, rel=0.1)]


def test_a_list_of_checksums_may_have_binary_marks_folders_and_stray_bytes(tmp_path):
    digest = "ab" * 32
    (tmp_path / "sums").write_bytes(f"{digest}  a.bz2\n{digest} *xml/b.bz2\n".encode() + b"\xff\n")
    assert mirror.Mirror(tmp_path).checksums("sums") == {"a.bz2": digest, "b.bz2": digest}
    assert mirror.Mirror(tmp_path).checksums("missing") == {}


@pytest.mark.parametrize("is_sound", [True, False])
def test_a_partial_download_from_an_earlier_run_is_continued_or_replaced(tmp_path, is_sound):
    path = next(wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"A": ""})).glob("*.bz2"))
    (folder := tmp_path / "data/dumps/enwiki/20261201").mkdir(parents=True)
    (folder / f"{path.name}.part").write_bytes(path.read_bytes()[:50] if is_sound else bytes(50))
    with wikis.serving(tmp_path / "mirror") as server:
        assert titles(tmp_path, server.url) == ["A"]
    ranges = [headers["Range"] for _, name, headers in server.requests if name.endswith(".bz2")]
    assert ranges == (["bytes=50-"] if is_sound else ["bytes=50-", None])


def test_three_connections_at_most_and_scanning_while_others_download(tmp_path):
    parts = {f"m{n}.xml-p{n}.bz2": bz2.compress(wikis.xml({f"P{n}": ""}, first_id=n)) for n in range(1, 9)}
    wikis.add_run(tmp_path / "mirror", "20261201", {"articlesmultistreamdump": parts})
    slots = threading.Semaphore(3)
    seen = []

    class Counting(wikis.Handler):
        def send_dump(self, data, offset):
            seen.append(slots.acquire(blocking=False))
            time.sleep(0.05)
            for _ in range(1000 if "m8" in self.path else 0):
                if any((tmp_path / "data").glob("builds/en/shards/*/000-*/counts.json")):
                    seen.append("scanned")
                    break
                time.sleep(0.05)
            slots.release()
            super().send_dump(data, offset)

    with wikis.serving(tmp_path / "mirror", Counting) as server:
        assert len(titles(tmp_path, server.url)) == 8
    assert all(seen)
    assert "scanned" in seen


def test_a_server_that_is_down_or_keeps_failing_is_reported(tmp_path):
    class Failing(wikis.Handler):
        def do_GET(self):
            self.send_error(503)

    with wikis.serving(tmp_path, Failing) as server, pytest.raises(MboeError, match="keeps failing: HTTP 503"):
        titles(tmp_path, server.url)
    with pytest.raises(MboeError, match="Cannot reach"):
        titles(tmp_path, server.url)


def test_the_disk_check_asks_for_what_a_whole_wiki_needed(tmp_path, monkeypatch):
    path = next(wikis.add_run(tmp_path / "mirror", "20261201", wikis.articles_job({"A": ""})).glob("*.bz2"))
    monkeypatch.setattr(mirror.shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(5.7 * path.stat().st_size))
    with pytest.raises(MboeError, match="GB free"):
        titles(tmp_path, tmp_path / "mirror")


def test_without_a_contact_only_the_tool_is_named(monkeypatch):
    monkeypatch.delenv("MBOE_CONTACT", raising=False)
    assert http.user_agent() == f"mboe/{version('mboe')}"


@pytest.mark.parametrize(
    ("run", "date", "chosen"),
    [("20261101", None, "20261101"), ("20261020", None, "20270101"), ("20261020", "20261020", "20261020")],
)
def test_an_export_is_taken_when_the_run_is_over_two_months_older(tmp_path, root, capsys, run, date, chosen):
    wikis.add_run(tmp_path / "mirror", run, wikis.articles_job({"A": ""}))
    exports = tmp_path / "mirror/other/mediawiki_content_current/enwiki"
    (exports / "2027-02-01/xml/bzip2").mkdir(parents=True)
    (done := exports / "2027-01-01/xml/bzip2").mkdir(parents=True)
    (done / "a.xml.bz2").write_bytes(b"")
    (done / "SHA256SUMS").write_text(f"{'a' * 64}  a.xml.bz2\n")
    assert runs.choose_run(mirror.Mirror(root), "en", date, False).date == chosen
    assert ("known to miss" in capsys.readouterr().err) == (chosen != run)


SITEINFO = json.dumps({"query": {"general": {"linktrail": "/^([é]+)(.*)$/sDu"}, "namespaces": {}}}).encode()


@pytest.mark.parametrize(
    "data",
    [
        b"<html><title>503</title></html>",
        b'{"error": {"code": "maxlag"}}',
        gzip.compress(SITEINFO)[:-20],
        b'{"query": {"general": {"linktrail": 5}, "namespaces": {}}}',
        b'{"query": {"general": [], "namespaces": []}}',
    ],
)
def test_a_build_goes_on_without_a_bad_siteinfo_file(tmp_path, capsys, data):
    (path := tmp_path / "siteinfo-namespaces.json.gz").write_bytes(data)
    kb = mboe.build("en", data=tmp_path / "data", dumps=[*wikis.dump_files(tmp_path, {"A": "[[A]]s"}), path])
    assert kb.sql("select anchor from links").rows() == [("As",)]
    assert "going on without the siteinfo file" in capsys.readouterr().err


def test_a_siteinfo_file_that_a_mirror_mends_is_used_by_the_next_build(tmp_path, root, capsys):
    jobs = wikis.articles_job({"A": "[[A]]é"}) | {"namespaces": {"siteinfo-namespaces.json.gz": SITEINFO}}
    path = next(wikis.add_run(tmp_path / "mirror", "20261201", jobs).glob("*siteinfo*"))
    for data, anchor, is_built in ((b"<html>", "A", True), (b"<html>", "A", False), (SITEINFO, "Aé", True)):
        path.write_bytes(data)
        kb = mboe.build("en", data=tmp_path / "data", mirror=root)
        assert kb.sql("select anchor from links").rows() == [(anchor,)]
        assert ("en: building" in capsys.readouterr().err) == is_built


def test_a_run_is_complete_without_its_siteinfo(tmp_path):
    status = wikis.add_run(tmp_path, "20261201", wikis.articles_job({"A": ""})) / "dumpstatus.json"
    jobs = json.loads(status.read_text())["jobs"] | {"namespaces": {"status": "failed"}}
    status.write_text(json.dumps({"jobs": jobs}))
    assert runs.choose_run(mirror.Mirror(tmp_path), "en", None, False).date == "20261201"
