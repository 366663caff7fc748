"""Listing the files that a command reads, for arguments that are not plain paths.

No output may replace an input, so the command line lists the inputs before a command runs. Each public function here
that takes a value and the data folder is the `reads` of a `Flag`: it lists the paths behind one value of that flag.
All have that signature, even those that do not need the data folder.
"""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from mboe_core.folder import DataFolder, user_path
from mboe_core.languages import split_language

# 'text' with '' for a quote, "name", or $$text$$.
_SQL_STRING = r"'(?:[^']|'')*+'|\"[^\"]*\"|\$\$(?s:.*?)\$\$"
# A comment, a quoted string (group 1) or a bare word (group 2). Comments are matched only so that a quote inside one
# starts no string.
_SQL_NAME = re.compile(rf"""--.*|/\*(?s:.*?)\*/|({_SQL_STRING})|([^\s'"(),;]+)""")
# The first argument of read_csv, parquet_scan and their kind is a string or a list of strings.
_SQL_READER = re.compile(rf"\b(?:read_\w+|\w+_scan)\s*\(\s*\[?((?:\s*(?:{_SQL_STRING})\s*,?)+)", re.IGNORECASE)


def input_path(given: str | None) -> Path | None:
    """Return the path of a command's input, or None for standard input."""
    return None if given in (None, "-") else user_path(str(given))


def of_input(given: str, _: DataFolder) -> list[Path]:
    """Return the path of an INPUT argument, or nothing for standard input."""
    path = input_path(given)
    return [path] if path else []


def after_language(given: str, folder: DataFolder) -> list[Path]:
    """Return the path in a value such as `ja=test.csv`, where the language may be left out."""
    _, name = split_language(given)
    return of_input(name, folder)


def of_model(name: str, folder: DataFolder) -> list[Path]:
    """Return a saved model's folder, and the tables, dictionaries and vectors of the data folder that it uses."""
    from mboe_train.saved import saving

    path = folder.saved_model(name)
    manifest = saving.MODEL.read(path)
    home = saving.data_folder_of(path, manifest)  # the one that holds the model, or else the one it was trained in
    # The stored files of the command's own data folder are protected anyway.
    return [path] if home == folder else [path, *home.stored_paths()]


def of_labels(given: str, _: DataFolder) -> list[Path]:
    """Return the file that `--labels` names, or nothing if it lists the labels themselves."""
    from mboe_train.tasks.user_files import labels_file

    path = labels_file(given)
    return [path] if path else []


def of_corpus(given: str, _: DataFolder) -> list[Path]:
    """Return a parallel corpus's path. For a folder, add the file of document ids that may lie beside it."""
    from mboe_annotate.evaluation.corpus import IDS_FILE

    path = user_path(given)
    return [path, path.parent / IDS_FILE] if path.is_dir() else [path]


def _unquoted(token: str) -> str:
    """Return the text of an SQL string or quoted name: 'it''s', "name" or $$text$$."""
    if token.startswith("$$"):
        return token[2:-2]
    return token[1:-1].replace("''", "'")


def _matches(pattern: str) -> list[Path]:
    """Return the path that DuckDB would read for a name, and every path that matches it as a glob."""
    expanded = user_path(pattern.removeprefix("file://"))
    return [expanded, *map(Path, glob.iglob(str(expanded), recursive=True))]  # noqa: PTH207 (it may be absolute)


def in_query(query: str, _: DataFolder) -> Iterator[Path]:
    """Yield the files and folders that an SQL query may read.

    These are the arguments of readers such as `read_csv`, and any other name that has a suffix, as in `from 'a.csv'`.
    """
    for arguments in _SQL_READER.findall(query):
        for token in re.findall(_SQL_STRING, arguments):
            yield from _matches(_unquoted(token))
    for quoted, bare in _SQL_NAME.findall(query):
        name = _unquoted(quoted) if quoted else bare
        if re.search(r"\.\w+$", name):
            yield from _matches(name)
