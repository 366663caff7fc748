"""Bringing an artifact to today's format, by a step for each version that a release wrote.

The steps work on a draft whose files are links to the original's, so they may remove a file but never write into one.
The original stays as it is until the draft is finished.
"""

import fcntl
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, user_cache
from mboe_core.runtime.progress import say
from mboe_core.saving.checksums import changed_files, has_checksums
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import file_record, fingerprint, is_writable, locked, replacing
from mboe_core.saving.migrations import dictionaries, fits, models

# By kind and version, what leads to the next version that has a step, or else to today's.
STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    **dictionaries.STEPS,
    **fits.STEPS,
    **models.STEPS,
}


def _manifest(path: Path) -> dict[str, Any]:
    return dict(json.loads((path / MANIFEST).read_bytes()))


def _may_replace(path: Path) -> bool:
    """An export is never written to, since it may be a checkout or lie in the Hub's cache."""
    if any((home / MANIFEST).exists() and "exported" in _manifest(home) for home in (path, *path.parents[:2])):
        return False
    return is_writable(path) and is_writable(path.parent) and not Path.cwd().is_relative_to(path)


def _check(path: Path, manifest: dict[str, Any], growing: Sequence[str]) -> None:
    """New checksums must not vouch for old damage. The first release recorded at most the sizes."""
    files = {path / name: size for name, size in manifest.get("sizes", {}).items()}
    damaged = [file for file, size in files.items() if not file.is_file() or file.stat().st_size != size]
    if damaged := damaged or (changed_files(path, growing) if has_checksums(path) else []):
        raise MboeError(f"{damaged[0]} is missing or damaged. Copy or make the {manifest['kind']} again.")


def _link_files(source: Path, target: Path, is_in_cache: bool) -> None:
    for file in filter(Path.is_file, source.rglob("*")):
        (link := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        (link.symlink_to if is_in_cache else link.hardlink_to)(file.resolve())


def _convert(path: Path, target: Path, version: int, growing: Sequence[str]) -> None:
    manifest = _manifest(path)
    kind = manifest["kind"]
    first = manifest["format"]
    if (kind, first) not in STEPS:
        raise MboeError(f"{path} is in {kind} format {first}, which no release of mboe wrote. Make it again.")
    _check(path, manifest, growing)
    say(f"Upgrading {path} from an earlier format, once{'' if target == path else f', into {target}'}.")
    with replacing(target) as folder:
        _link_files(path, folder, is_in_cache=target != path)
        draft = Draft(folder, manifest)
        for step in filter(None, (STEPS.get((kind, number)) for number in range(first, version))):
            step(draft)
        draft.finish({"format": version}, earlier=path)


def upgraded(path: Path, version: int, growing: Sequence[str]) -> Path:
    """Where the artifact now is in that version: in its own place if that can be replaced, else in the user's cache."""
    real = path.resolve()
    if _may_replace(real):
        # A mount point, or a file system without hard links, fails here and leaves the original as it was.
        with suppress(OSError), (real / MANIFEST).open("rb") as manifest:
            fcntl.flock(manifest, fcntl.LOCK_EX)
            # Another process may have done it meanwhile.
            if _manifest(real)["format"] < version:
                _convert(real, real, version, growing)
            return path
    contents = [file_record(file) for file in sorted(real.rglob("*")) if file.is_file()]
    home = user_cache() / "upgraded" / fingerprint(str(real), version, contents)
    with writing_to(home), locked(home):
        if not (home / real.name).exists():
            _convert(real, home / real.name, version, growing)
    return home / real.name
