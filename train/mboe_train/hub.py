"""Find encoders' files and mboe's own models, in a local folder or on the Hugging Face Hub. This needs no torch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder, StrPath
from mboe_core.runtime.progress import warn_once

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")  # owner/name


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Turn any failure to load the encoder `name` in the block into an `MboeError` that says what to do."""
    # A name that starts in one of these ways is a path, and cannot be a Hub id.
    if str(name).startswith(("/", ".", "~")) and not Path(name).is_dir():
        raise MboeError(f"Cannot load the encoder {name}: there is no such folder. Check the path.")
    try:
        yield
    except (MboeError, ImportError):
        raise
    except Exception as error:  # each underlying library has its own exception classes
        raise MboeError(
            f"Cannot load the encoder {str(name)!r}: {first_line(error)} "
            "Give a model id on huggingface.co, or a folder that `save_pretrained` wrote."
        ) from error


def encoder_file(name: str | Path, file: str) -> Path | None:
    """Return the local path of one of an encoder's files, or None if it has no such file.

    `name` is a folder, or a Hub id whose file is downloaded if it is not in the cache.
    """
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(str(name), file))
    except LocalEntryNotFoundError as error:
        # This error usually means that the Hub cannot be reached. But a mirror's plain 404 raises it too, and the
        # cache does not record that answer. The cache gives _CACHED_NO_EXIST for a file that it knows to be absent.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        is_absent = status == HTTPStatus.NOT_FOUND or try_to_load_from_cache(str(name), file) is _CACHED_NO_EXIST
        # Warn if the encoder will load from the cache without a file that it may really have.
        if not is_absent and try_to_load_from_cache(str(name), "config.json"):
            warn_once(f"The Hub cannot be reached, so {name} is taken to have no {file}.")
        return None
    except EntryNotFoundError:
        return None


def locate(folder: DataFolder, name: StrPath) -> Path:
    """Return the folder of a saved mboe model, given its name in the data folder, its path, or its Hub id.

    A string of the form `owner/name` is a Hub id, and is downloaded, unless there is a local folder `owner`.
    """
    if not isinstance(name, str) or not _HUB_ID.fullmatch(name) or Path(name).parent.exists():
        return folder.saved_model(name)
    import huggingface_hub

    try:
        # Fetch the manifest first, to fail before downloading gigabytes of a model that is not mboe's.
        huggingface_hub.hf_hub_download(name, MANIFEST)
        return Path(huggingface_hub.snapshot_download(name))
    except Exception as error:  # each underlying library has its own exception classes
        cause = first_line(error)
        raise MboeError(
            f"{name!r} is not a folder here, and no mboe model of that id can be fetched from the Hugging Face Hub: "
            f"{cause} Give a folder that `mboe export` wrote, or the id that one was uploaded to."
        ) from error
