"""Upgrading an artifact to the current format, by one step for each version that a release wrote.

An *artifact* is a saved folder. Its *manifest* is a JSON file that gives its `kind` and its `format` version. An
*export* is a model that was saved for sharing, with further artifacts inside it.

The steps work on a *draft*, a new folder whose files are links to the original's. So a step may remove a file, but must
never write into one. The original stays as it is until the draft is finished.

Throughout, `growing` names the files that may have been appended to since their checksums were recorded.
"""

import fcntl
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import MANIFEST, user_cache
from mboe_core.runtime.progress import inform
from mboe_core.saving.checksums import changed_files, has_checksums
from mboe_core.saving.drafts import Draft
from mboe_core.saving.files import file_record, fingerprint, is_writable, locked, replacing
from mboe_core.saving.migrations import dictionaries, fits, models

# By kind and format version, the step that upgrades a draft to the next version listed, or else to the current one.
STEPS: dict[tuple[str, int], Callable[[Draft], None]] = {
    **dictionaries.STEPS,
    **fits.STEPS,
    **models.STEPS,
}


def _read_manifest(path: Path) -> dict[str, Any]:
    return dict(json.loads((path / MANIFEST).read_bytes()))


def _may_replace(path: Path) -> bool:
    """Return whether an artifact may be upgraded in place.

    It and its parent folder must be writable, and it must not hold the working directory. Nor may it be an export, or
    lie in one, since an export may be a Git checkout or be in the Hugging Face Hub's cache.
    """
    # An export's vectors lie two levels down in it, at `embeddings/NAME`.
    for folder in (path, *path.parents[:2]):
        if (folder / MANIFEST).exists() and "exported" in _read_manifest(folder):
            return False
    return is_writable(path) and is_writable(path.parent) and not Path.cwd().is_relative_to(path)


def _refuse_if_damaged(path: Path, manifest: dict[str, Any], growing: Sequence[str]) -> None:
    """Raise an error if an old artifact is damaged. Otherwise the upgrade's new checksums would hide that damage.

    The first release recorded no checksums, and at most the files' sizes.
    """
    sizes = {path / name: size for name, size in manifest.get("sizes", {}).items()}
    damaged = [file for file, size in sizes.items() if not file.is_file() or file.stat().st_size != size]
    if not damaged and has_checksums(path):
        damaged = changed_files(path, growing)
    if damaged:
        raise MboeError(f"{damaged[0]} is missing or damaged. Copy or make the {manifest['kind']} again.")


def _link_files(source: Path, target: Path, is_in_cache: bool) -> None:
    """Mirror the files of `source` in `target`, by hard links, or by symbolic links if `target` is in the cache."""
    for file in filter(Path.is_file, source.rglob("*")):
        link = target / file.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        if is_in_cache:
            link.symlink_to(file.resolve())
        else:
            link.hardlink_to(file.resolve())


def _convert(path: Path, target: Path, version: int, growing: Sequence[str]) -> None:
    """Write the artifact at `path` to `target` in format `version`, atomically. The two paths may be the same."""
    manifest = _read_manifest(path)
    kind = manifest["kind"]
    old_version = manifest["format"]
    if (kind, old_version) not in STEPS:
        raise MboeError(f"{path} is in {kind} format {old_version}, which no release of mboe wrote. Make it again.")
    _refuse_if_damaged(path, manifest, growing)
    destination = "" if target == path else f", into {target}"
    inform(f"Upgrading {path} from an earlier format, once{destination}.")
    with replacing(target) as folder:  # `folder` is a temporary name, which becomes `target` if the block succeeds.
        _link_files(path, folder, is_in_cache=target != path)
        draft = Draft(folder, manifest)
        for number in range(old_version, version):
            if step := STEPS.get((kind, number)):
                step(draft)
        # This writes the manifest and the checksums. Files that are still links to those in `path` are not read again.
        draft.finish({"format": version}, earlier=path)


def upgraded(path: Path, version: int, growing: Sequence[str]) -> Path:
    """Upgrade an artifact to format `version`, and return the folder that then holds it.

    That is `path` itself if it can be replaced. Otherwise it is a copy in the user's cache, which later calls reuse for
    as long as the original's files are unchanged.
    """
    real = path.resolve()
    if _may_replace(real):
        # A mount point, or a file system without hard links, fails here and leaves the original as it was.
        with suppress(OSError), (real / MANIFEST).open("rb") as manifest_file:
            fcntl.flock(manifest_file, fcntl.LOCK_EX)
            # Another process may have upgraded the artifact while this one waited for the lock.
            if _read_manifest(real)["format"] < version:
                _convert(real, real, version, growing)
            return path
    # The copy's name is a hash that covers each file's name, size and modification time.
    contents = [file_record(file) for file in sorted(real.rglob("*")) if file.is_file()]
    cache_folder = user_cache() / "upgraded" / fingerprint(str(real), version, contents)
    with writing_to(cache_folder), locked(cache_folder):
        if not (cache_folder / real.name).exists():
            _convert(real, cache_folder / real.name, version, growing)
    return cache_folder / real.name
