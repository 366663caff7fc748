"""An encoder's files, from a folder or from the Hugging Face Hub. This needs no torch.

Finding a model by its name, its path, or its id on the Hugging Face Hub.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder, StrPath
from mboe_core.runtime.progress import warn_once


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    if str(name).startswith(("/", ".", "~")) and not Path(name).is_dir():
        raise MboeError(f"Cannot load the encoder {name}: there is no such folder. Check the path.")
    try:
        yield
    except (MboeError, ImportError):
        raise
    except Exception as error:  # each of the libraries underneath has its own kinds
        raise MboeError(
            f"Cannot load the encoder {str(name)!r}: {first_line(error)} "
            "Give a model id on huggingface.co, or a folder that `save_pretrained` wrote."
        ) from error


def encoder_file(name: str | Path, file: str) -> Path | None:
    """None if the encoder has no such file."""
    if Path(name).is_dir():
        return Path(name, file) if Path(name, file).is_file() else None
    from huggingface_hub import _CACHED_NO_EXIST, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(str(name), file))
    except LocalEntryNotFoundError as error:
        # A mirror's plain 404 ends here too, and is not kept in the cache.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        is_known = status == HTTPStatus.NOT_FOUND or try_to_load_from_cache(str(name), file) is _CACHED_NO_EXIST
        if not is_known and try_to_load_from_cache(str(name), "config.json"):
            warn_once(f"The Hub cannot be reached, so {name} is taken to have no {file}.")
        return None
    except EntryNotFoundError:
        return None


def locate(folder: DataFolder, name: StrPath) -> Path:
    """`owner/name` is a Hub id, unless the folder `owner` is here."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) or Path(name).parent.exists():
        return folder.saved_model(name)
    import huggingface_hub

    try:
        # The manifest comes first, so that no gigabytes are fetched of a model that is not mboe's.
        huggingface_hub.hf_hub_download(name, MANIFEST)
        return Path(huggingface_hub.snapshot_download(name))
    except Exception as error:  # each of the libraries underneath has its own kinds
        cause = first_line(error)
        raise MboeError(
            f"{name!r} is not a folder here, and no mboe model of that id can be fetched from the Hugging Face Hub: "
            f"{cause} Give a folder that `mboe export` wrote, or the id that one was uploaded to."
        ) from error
