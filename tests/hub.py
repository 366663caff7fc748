"""As much of the Hugging Face Hub as downloading needs, with the served folder as a model and as the data sets."""

import hashlib
import json
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests import wikis

REPOSITORY = "someone/towns"
COMMIT = "a" * 40
NAMES = rf"(?:{REPOSITORY}|someone/mboe-ja|Davlan/sib200|IWSLT/ted_talks_iwslt)"


class Handler(wikis.Handler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        root = Path(self.directory)
        path = unquote(urlsplit(self.path).path)
        files = {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}
        name = re.sub(rf"^(/datasets)?/{NAMES}/resolve/\w+/", "", path)
        if re.match(rf"/api/\w+/{NAMES}/tree", path):
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in files.items()
            ]
            body = json.dumps(tree).encode()
        elif re.match(rf"/api/\w+/{NAMES}", path):
            body = json.dumps(
                {"id": REPOSITORY, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            ).encode()
        else:
            body = files.get(name)
        self.send_response(404 if body is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(body or b"").hexdigest()}"')
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body or b""
