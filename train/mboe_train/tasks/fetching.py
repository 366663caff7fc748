"""Download a task's data set from the Hugging Face Hub into the data folder.

Only the languages that can be used are fetched: the source language, which is trained on, and the built ones, whose
dictionaries are in the data folder.
"""

from pkgutil import resolve_name

from mboe_core.errors import MboeError, writing_to
from mboe_core.folder import DataFolder
from mboe_core.runtime.progress import warn
from mboe_core.saving.files import locked, replacing
from mboe_train.hub import first_line
from mboe_train.tasks import FETCHERS

# This file lists the languages that have been requested from the Hub. In a folder without it, the files are the user's.
RECORD = ".fetched"
EVERY_LANGUAGE = "*"  # in that list, for a data set that comes whole


def fetch_if_needed(folder: DataFolder, task: str, source: str, needs_build: bool) -> None:
    """Download the task's data for the `source` language and the built ones, except what was fetched before.

    Nothing is done if the user has put files of their own in the task's folder. With `needs_build`, it is an error for
    the source language not to be built.
    """
    task_folder = folder.dataset(task)
    built = set(folder.stores())  # a store is a language's compiled dictionary
    record = task_folder / RECORD
    if not record.exists() and any(task_folder.glob("[!.]*")):  # any file that is not hidden
        return
    built_targets = built - {source}
    # The languages for the command that the messages suggest. French and Japanese are only examples.
    to_build = [] if source in built else [source]
    if not built_targets:
        to_build += ["fr", "ja"]
    command = folder.command(f"build {' '.join(dict.fromkeys(to_build))}")
    if needs_build and source not in built:
        raise MboeError(
            f"{task} trains in '{source}', which is not built, and scores the built languages. Run {command}."
        )
    if not built_targets:
        warn(f"{task} scores only the built languages. To score others, run a command such as {command}.")
    # `writing_to` turns a full disk into a readable error, and `locked` waits for any other process that is fetching.
    with writing_to(task_folder), locked(task_folder):
        fetched = set(record.read_text("utf-8").split()) if record.exists() else set()
        wanted = (built | {source}) - fetched
        if EVERY_LANGUAGE in fetched or not wanted:
            return
        record.touch()  # so that an interrupted download is not taken for the user's own files
        try:
            # Import and call the task's downloader, which returns the languages that need not be requested again.
            fetched |= resolve_name(FETCHERS[task])(task_folder, wanted)
        except Exception as error:  # each of the underlying libraries raises its own types
            raise MboeError(
                f"The data of {task} could not be fetched: {first_line(error)} "
                "Run the same command again, or name a copy with --dataset."
            ) from error
        with replacing(record) as draft:
            draft.write_text(" ".join(sorted(fetched)), "utf-8")
