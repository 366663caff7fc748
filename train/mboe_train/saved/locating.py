"""Finding a model by its name, its path, or its id on the Hugging Face Hub."""

import re
from pathlib import Path

from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder, StrPath
from mboe_train.hub_files import first_line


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
