"""Downloading a task's data from the Hugging Face Hub, into the data folder."""

from pkgutil import resolve_name

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import warn
from mboe_core.saving.files import locked, replacing
from mboe_train.hub import first_line
from mboe_train.tasks import FETCHERS

# It lists the languages that have been asked for. Files in a folder without it are the user's own.
RECORD = ".fetched"
EVERY_LANGUAGE = "*"


def fetch_if_needed(folder: DataFolder, task: str, source: str, needs_build: bool) -> None:
    home = folder.dataset(task)
    built = set(folder.stores())
    record = home / RECORD
    if not record.exists() and any(home.glob("[!.]*")):
        return
    to_build = [source] * (source not in built) + ["fr", "ja"] * (not built - {source})
    command = folder.command(f"build {' '.join(dict.fromkeys(to_build))}")
    if needs_build and source not in built:
        raise MboeError(
            f"{task} trains in '{source}', which is not built, and scores the built languages. Run {command}."
        )
    if not built - {source}:
        warn(f"{task} scores only the built languages. To score others, run a command such as {command}.")
    with writing_to(home), locked(home):
        asked = set(record.read_text("utf-8").split()) if record.exists() else set()
        if EVERY_LANGUAGE in asked or not (wanted := (built | {source}) - asked):
            return
        record.touch()
        try:
            asked |= resolve_name(FETCHERS[task])(home, wanted)
        except Exception as error:  # each of the libraries underneath has its own kinds
            raise MboeError(
                f"The data of {task} could not be fetched: {first_line(error)} "
                "Run the same command again, or name a copy with --dataset."
            ) from error
        with replacing(record) as draft:
            draft.write_text(" ".join(sorted(asked)), "utf-8")
