"""The step for packs. Only the manifest changes, and in memory, because a pack may lie on someone else's server."""

from typing import Any


def upgraded_pack(manifest: dict[str, Any]) -> dict[str, Any]:
    """Return a pack's manifest in format 2, which lists the files of the archive. Format 1 always had one file."""
    if manifest["format"] == 1:
        return manifest | {"format": 2, "archive": ["language.bin"]}
    return manifest
