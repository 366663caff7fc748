"""Dumps, mirrors and servers that the tests write for themselves."""

import bz2
import gzip
import hashlib
import json
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import pytest

import mboe
from mboe_core.languages import database_name

SHARED = Path(__file__).parents[2] / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.exists(), reason=f"the real samples are not at {SHARED}")
NAMESPACES = {"Talk": 1, "Template": 10}
TABLES = ("pages", "texts", "links", "mentions", "mention_entity", "interlanguage", "langlinks")


def header(lang="en", version="0.11"):
    return (
        f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-{version}/" version="{version}">\n<siteinfo>'
        f"<dbname>{database_name(lang)}</dbname><namespaces>"
        '<namespace key="0" /><namespace key="1">Talk</namespace></namespaces></siteinfo>\n'
    )


def page(page_id, title, text):
    target = re.match(r"#REDIRECT \[\[(.*)]]", text)
    return (
        f"<page><title>{escape(title)}</title><ns>{NAMESPACES.get(title.partition(':')[0], 0)}</ns><id>{page_id}</id>"
        + (f"<redirect title={quoteattr(target[1])} />" if target else "")
        + f"<revision><id>9{page_id}</id><contributor><id>5</id></contributor><text>{escape(text)}</text></revision></page>\n"
    )


def xml(pages, lang="en", first_id=1):
    """`pages` maps titles to wikitext. Page ids count up in its order."""
    body = "".join(page(number, *entry) for number, entry in enumerate(pages.items(), first_id))
    return (header(lang) + body + "</mediawiki>\n").encode()


def sql(table, rows):
    def value(item):
        return "'" + item.replace("\\", "\\\\").replace("'", "\\'") + "'" if isinstance(item, str) else str(item)

    body = ",".join(f"({','.join(map(value, row))})" for row in rows)
    return f"INSERT INTO `{table}` VALUES {body};\n".encode()


def page_props(pages, items):
    """`items` maps titles to a QID, or to "disambiguation"."""
    ids = {title: number for number, title in enumerate(pages, 1)}
    rows = [(ids[t], "wikibase_item", v, 0) if v[0] == "Q" else (ids[t], v, "", 0) for t, v in items.items()]
    return sql("page_props", rows)


def dump_files(folder, pages, items=None, lang="en", langlinks=None):
    ids = {title: number for number, title in enumerate(pages, 1)}
    contents = {"pages-articles.xml.bz2": bz2.compress(xml(pages, lang))}
    if items:
        contents["page_props.sql.gz"] = gzip.compress(page_props(pages, items), mtime=0)
    if langlinks:
        contents["langlinks.sql.gz"] = gzip.compress(sql("langlinks", [(ids[t], *to) for t, *to in langlinks]), mtime=0)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{database_name(lang)}-20261201-{name}" for name in contents]
    for path, data in zip(paths, contents.values(), strict=True):
        path.write_bytes(data)
    return paths


def build(folder, pages, items=None, lang="en", langlinks=None, **options):
    files = dump_files(folder / "dumps", pages, items, lang, langlinks)
    return mboe.build(lang, data=folder / "data", dumps=files, **options)


def add_run(mirror, date, jobs, lang="en", status="done"):
    """`jobs` maps a job's name to its files, as {suffix: bytes}."""
    folder = mirror / database_name(lang) / date
    folder.mkdir(parents=True, exist_ok=True)
    listed = {}
    for job, files in jobs.items():
        listed[job] = {"status": status, "files": {}}
        for suffix, data in files.items():
            name = f"{database_name(lang)}-{date}-{suffix}"
            (folder / name).write_bytes(data)
            listed[job]["files"][name] = {"size": len(data), "sha1": hashlib.sha1(data).hexdigest()}
    (folder / "dumpstatus.json").write_text(json.dumps({"jobs": listed}))
    return folder


def articles_job(pages, lang="en"):
    return {"articlesdump": {"pages-articles.xml.bz2": bz2.compress(xml(pages, lang))}}


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, honours Range, and refuses library-default agents as Wikimedia does."""

    def log_message(self, *_):
        pass

    def parse_request(self):
        if not super().parse_request():
            return False
        self.server.requests.append((self.command, self.path, self.headers))
        if re.search("python-urllib|python-requests", self.headers.get("User-Agent", "python-urllib"), re.IGNORECASE):
            self.send_error(403)
            return False
        return True

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if path.suffix in (".bz2", ".gz") and path.is_file():
            self.send_dump(path.read_bytes(), int(re.sub(r"\D", "", self.headers.get("Range", "0"))))
        else:
            super().do_GET()

    def send_dump(self, data, offset, limit=None):
        self.send_response(206 if offset else 200)
        self.send_header("Content-Length", str(len(data) - offset))
        self.end_headers()
        self.wfile.write(data[offset:][:limit])


@contextmanager
def serving(folder, handler=Handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=str(folder))) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def all_rows(kb):
    return {table: kb.sql(f"from {table} order by all").rows() for table in TABLES}


def command(*arguments):
    return [sys.executable, "-m", "mboe", *map(str, arguments)]


def run(*arguments, stdin=""):
    return subprocess.run(command(*arguments), input=stdin, capture_output=True, text=True, check=False)


def json_rows(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]
