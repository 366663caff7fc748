"""The work folder of a running `mboe fit`, which lets a stopped fit resume and survive a rebuild of its wiki.

A *build* is the tables and the store (the compiled dictionary) that `mboe build` makes from a wiki's dump. A *stage* is
a step of the fit that writes a folder. The layout is:

    .NAME/                  locked by the process that is fitting NAME
        FINGERPRINT/        the `root`, named after the fit's inputs and format
            builds/LANG/    hard links to the files of a build
            STAGE/          a finished stage
            .anything       scratch files, or a stage that is being written
"""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mboe_annotate.batches.sections import slices
from mboe_core.errors import MboeError
from mboe_core.folder import MANIFEST, DataFolder
from mboe_core.runtime.progress import inform
from mboe_core.saving.files import remove, replacing, share
from mboe_core.saving.open_files import through_link
from mboe_core.tables.catalog import BUILD, STORE_FILE
from mboe_core.tables.row_groups import ByPage, RowGroup, row_groups, table_batches

_PINNED_TABLES = ("pages", "texts", "links", "mention_entity", "categories", "infoboxes")
_LINK_COLUMNS = pa.schema(
    {"source_id": pa.int64(), "anchor": pa.large_string()} | dict.fromkeys(("target_id", "start", "stop"), pa.int64())
)


@dataclass(frozen=True)
class Wiki:
    """A pinned build: its manifest, and hard links to its tables and store, which a rebuild does not remove."""

    path: Path
    manifest: dict[str, Any]

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    def texts(self) -> list[RowGroup]:
        """Return the Parquet row groups of the articles' text, or raise an error if there is nothing to fit on."""
        groups = row_groups(self.tables / "texts")
        # The total "candidates" counts the pairs of a phrase and an entity in the dictionary.
        if not groups or not self.manifest["totals"]["candidates"]:
            raise MboeError(
                f"The build of '{self.manifest['lang']}' has no articles with prose to fit on. "
                "Build it from a pages-articles dump."
            )
        return groups


def with_links(
    tables: Path, groups: list[RowGroup], extra_columns: Sequence[str] = ()
) -> Iterator[tuple[float, pa.Table, pa.Table]]:
    """Yield a wiki's articles a few at a time, as (their bytes, for a progress bar; their texts; their links).

    Both tables are in order of page id. A page with no prose has no text, but its links are yielded too.
    `extra_columns` names more string columns to read from the table of links. `groups`, the Parquet row groups of the
    texts, must not be empty.
    """
    schema = pa.schema([*_LINK_COLUMNS, *(pa.field(name, pa.large_string()) for name in extra_columns)])
    # `links.through(page_id)` returns the links that have not been read yet, up to and including that page's.
    links = ByPage(table_batches(tables / "links", schema.names), schema)
    for group in groups:
        for texts in slices(group.read()):  # runs of whole articles, each with about the same amount of text
            size = group.size * len(texts) / group.rows  # this slice's share of the group's uncompressed bytes
            last_page_id = texts["page_id"][-1].as_py()
            yield size, texts, links.through(last_page_id)
    # The links of the pages that come after the last text.
    yield 0, texts[:0], links.through(np.inf)


@dataclass(frozen=True)
class Stages:
    """The work folder, `root`, of one fit in the language `lang`."""

    folder: DataFolder
    lang: str
    root: Path

    def pin(self, lang: str) -> Wiki:
        """Hard-link a language's current build into the work folder, unless an earlier run did, and return it."""
        path = self.root / "builds" / lang

        def link_files(build: Path) -> None:
            """Hard-link the build's files into a draft folder, which becomes `path` once it is complete."""
            with replacing(path) as draft:
                all_files = BUILD.read(build)["sizes"]  # the manifest's size of each file, by its relative path
                table_files = [name for name in all_files if Path(name).parent.name in _PINNED_TABLES]
                for name in (*table_files, STORE_FILE, MANIFEST):
                    share(build / name, draft / name)

        if not path.exists():
            try:
                # `current` is a symbolic link. If a rebuild switches it meanwhile, this tries the new build.
                through_link(self.folder.current(lang), link_files, FileNotFoundError)
            except FileNotFoundError as error:
                raise MboeError(f"{error.filename} is missing. Run {self.folder.command(f'build {lang}')}.") from error
        return Wiki(path, BUILD.read(path))

    def run(self, name: str, make: Callable[[Path], None]) -> Path:
        """Have `make` fill the folder of the stage `name`, unless an earlier run did, and return that folder.

        A later run may reuse the folder, so nothing may change it afterwards.
        """
        path = self.root / name
        if path.exists():
            inform(f"{self.lang}: keeping the {name} from the run that was stopped.")
        else:
            with replacing(path) as draft:  # a hidden name, which is renamed to `path` if the block succeeds
                draft.mkdir()
                make(draft)
        return path

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an empty folder that is removed afterwards."""
        path = self.root / ".scratch"
        path.mkdir()
        try:
            yield path
        finally:
            remove(path)

    def check_space(self, needed: int) -> None:
        """Raise an error if the disk lacks `needed` bytes, less those that finished stages already take."""
        # This pattern finds the files directly inside each stage. The pinned builds lie deeper, and are not counted.
        needed -= sum(path.stat().st_size for path in self.root.glob("*/*") if path.is_file())
        free = shutil.disk_usage(self.root).free
        if needed > free:
            raise MboeError(
                f"This fit needs about {needed / 1e9:,.1f} GB, and the disk that holds {self.folder.root} has "
                f"{free / 1e9:,.1f} GB free. Free some space, then run the same command again."
            )


def _discard(path: Path) -> None:
    """Delete a work folder. It is renamed first, so that a kill cannot leave half a stage that looks finished."""
    remove(path.rename(path.with_name(uuid.uuid4().hex)))


@contextmanager
def in_stages(folder: DataFolder, lang: str, root: Path) -> Iterator[Stages]:
    """Yield the work folder `root`, and delete it once the fit succeeds. The caller must hold the lock on its parent.

    If the fit fails, its finished stages stay for the next run. Those of a fit on other inputs are deleted.
    """
    root.mkdir(exist_ok=True)
    other_roots = [path for path in root.parent.glob("[!.]*") if path != root]  # "[!.]" spares the lock file
    unfinished = [*root.glob(".*"), *root.glob("builds/.*")]
    for path in other_roots:
        _discard(path)
    for path in unfinished:
        remove(path)
    try:
        yield Stages(folder, lang, root)
    except BaseException:
        has_no_stage = all(path.name == "builds" for path in root.iterdir())
        if has_no_stage:
            _discard(root)
        raise
    _discard(root)
