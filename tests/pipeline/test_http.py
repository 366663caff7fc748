"""The HTTP client, against servers on loopback."""

import gzip
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mboe import MboeError
from mboe_pipeline.dumps.files import ignore
from mboe_pipeline.sources import http
from tests import wikis

DATA = bytes(range(256)) * 4


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(http, "PAUSES", (0.001,) * 3)


def download(client, url, path, size):
    client.download(url, path, size, ignore)
    return path.read_bytes()


@pytest.mark.parametrize("free_connections", [1, 2])
def test_downloads_go_on_with_the_connections_that_another_process_leaves(tmp_path, free_connections):
    slots = threading.Semaphore(free_connections)

    class Limited(wikis.Handler):
        def do_GET(self):
            if not slots.acquire(blocking=False):
                return self.send_error(429)
            # Each transfer outlasts all the retries of a request that is refused.
            time.sleep(0.5)
            slots.release()
            return self.send_dump(DATA, 0)

    client = http.Client()
    with wikis.serving(tmp_path, Limited) as server, ThreadPoolExecutor(3) as pool:
        files = list(pool.map(lambda name: download(client, f"{server.url}/{name}", tmp_path / name, len(DATA)), "abc"))
    assert files == [DATA] * 3
    # Each connection that is too many is refused only once.
    assert len(server.requests) <= 3 + (3 - free_connections)


def test_a_server_that_allows_no_connection_is_reported_with_the_likely_cause(tmp_path):
    class Full(wikis.Handler):
        def do_GET(self):
            self.send_error(429)

    with wikis.serving(tmp_path, Full) as server, pytest.raises(MboeError, match=r"HTTP 429.*other downloads"):
        http.Client().read(server.url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the test's certificate")
def test_https_is_verified_and_needs_none_of_pythons_own_root_certificates(tmp_path, monkeypatch):
    key = tmp_path / "key.pem"
    certificate = tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Secure(wikis.Handler):
        def setup(self):
            self.request = context.wrap_socket(self.request, server_side=True)
            super().setup()

        def finish(self):
            super().finish()
            self.request.close()

    (tmp_path / "page").write_bytes(DATA)
    # The standard library's client has no root certificates in python.org's Python for macOS.
    monkeypatch.setattr(ssl, "_create_default_https_context", lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with wikis.serving(tmp_path, Secure) as server:
        url = server.url.replace("http:", "https:") + "/page"
        with pytest.raises(MboeError, match=r"Cannot reach.*certificate"):
            http.Client().read(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert http.Client().read(url) == DATA


def test_a_download_follows_a_redirect_with_its_range_and_keeps_the_files_own_bytes(tmp_path):
    compressed = gzip.compress(DATA)

    class Moved(wikis.Handler):
        def do_GET(self):
            if self.path == "/new.gz":
                return super().do_GET()
            self.send_response(302)
            self.send_header("Location", "/new.gz")
            return self.end_headers()

        def end_headers(self):
            # Some servers say this of any file whose name ends in .gz.
            self.send_header("Content-Encoding", "gzip")
            super().end_headers()

    (tmp_path / "new.gz").write_bytes(compressed)
    (tmp_path / "partial").write_bytes(compressed[:20])
    with wikis.serving(tmp_path, Moved) as server:
        assert download(http.Client(), f"{server.url}/old.gz", tmp_path / "partial", len(compressed)) == compressed
    assert [headers["Range"] for *_, headers in server.requests] == ["bytes=20-"] * 2


def test_a_download_of_unknown_size_ends_when_the_server_has_no_more(tmp_path):
    class NoMore(wikis.Handler):
        def do_GET(self):
            self.send_error(416)

    (tmp_path / "partial").write_bytes(DATA)
    with wikis.serving(tmp_path, NoMore) as server:
        assert download(http.Client(), server.url, tmp_path / "partial", 0) == DATA


def test_a_bad_address_or_setting_is_named(tmp_path, monkeypatch):
    with pytest.raises(MboeError, match=r"Invalid port.*Check the address"):
        http.Client().read("http://127.0.0.1:port/")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with wikis.serving(tmp_path) as server, pytest.raises(MboeError, match=r"No such file.*SSL_CERT_FILE"):
        http.Client().read(server.url)
