"""The folder that a fit works in. It holds on to the builds, and keeps each finished stage for the next run."""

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
from mboe_core.runtime.progress import say
from mboe_core.saving.files import remove, replacing, share
from mboe_core.saving.open_files import through_link
from mboe_core.tables.catalog import BUILD, STORE_FILE
from mboe_core.tables.row_groups import ByPage, RowGroup, row_groups, table_batches

_TABLES = ("pages", "texts", "links", "mention_entity", "categories", "infoboxes")
_LINKS = pa.schema(
    {"source_id": pa.int64(), "anchor": pa.large_string()} | dict.fromkeys(("target_id", "start", "stop"), pa.int64())
)


@dataclass(frozen=True)
class Wiki:
    """A build's manifest, tables and store, under names that a rebuild does not remove."""

    path: Path
    manifest: dict[str, Any]

    @property
    def tables(self) -> Path:
        return self.path / "tables"

    def texts(self) -> list[RowGroup]:
        if not (groups := row_groups(self.tables / "texts")) or not self.manifest["totals"]["candidates"]:
            raise MboeError(
                f"The build of '{self.manifest['lang']}' has no articles with prose to fit on. "
                "Build it from a pages-articles dump."
            )
        return groups


def with_links(
    tables: Path, groups: list[RowGroup], more: Sequence[str] = ()
) -> Iterator[tuple[float, pa.Table, pa.Table]]:
    """The size, the texts and the links of a few articles at a time. Pages with no prose have their links there too.

    `more` names other columns of text that the links are to have.
    """
    schema = pa.schema([*_LINKS, *(pa.field(name, pa.large_string()) for name in more)])
    links = ByPage(table_batches(tables / "links", schema.names), schema)
    for group in groups:
        for texts in slices(group.read()):
            yield group.size * len(texts) / group.rows, texts, links.through(texts["page_id"][-1].as_py())
    yield 0, texts[:0], links.through(np.inf)


@dataclass(frozen=True)
class Stages:
    folder: DataFolder
    lang: str
    root: Path

    def pin(self, lang: str) -> Wiki:
        path = self.root / "builds" / lang

        def hold(build: Path) -> None:
            with replacing(path) as draft:
                tables = [name for name in BUILD.read(build)["sizes"] if Path(name).parent.name in _TABLES]
                for name in (*tables, STORE_FILE, MANIFEST):
                    share(build / name, draft / name)

        if not path.exists():
            try:
                through_link(self.folder.current(lang), hold, FileNotFoundError)
            except FileNotFoundError as error:
                raise MboeError(f"{error.filename} is missing. Run {self.folder.command(f'build {lang}')}.") from error
        return Wiki(path, BUILD.read(path))

    def run(self, name: str, make: Callable[[Path], None]) -> Path:
        """The folder that `make` fills, now or in an earlier run. Nothing may change it afterwards."""
        path = self.root / name
        if path.exists():
            say(f"{self.lang}: keeping the {name} from the run that was stopped.")
        else:
            with replacing(path) as draft:
                draft.mkdir()
                make(draft)
        return path

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        path = self.root / ".scratch"
        path.mkdir()
        try:
            yield path
        finally:
            remove(path)

    def check_space(self, needed: int) -> None:
        """Refuse to start if the disk cannot take the fit, less the stages that it has already."""
        needed -= sum(path.stat().st_size for path in self.root.glob("*/*") if path.is_file())
        if needed > (free := shutil.disk_usage(self.root).free):
            raise MboeError(
                f"This fit needs about {needed / 1e9:,.1f} GB, and the disk that holds {self.folder.root} has "
                f"{free / 1e9:,.1f} GB free. Free some space, then run the same command again."
            )


def _discard(path: Path) -> None:
    """It is renamed first, so that a kill cannot leave half a stage that looks finished."""
    remove(path.rename(path.with_name(uuid.uuid4().hex)))


@contextmanager
def in_stages(folder: DataFolder, lang: str, root: Path) -> Iterator[Stages]:
    """Call this with the lock on the root's parent. If the block fails, its finished stages stay. Other fits' go."""
    home = root.parent
    root.mkdir(exist_ok=True)
    for stale in (*home.glob("[!.]*"), *root.glob(".*"), *root.glob("builds/.*")):
        if stale.parent != home:
            remove(stale)
        elif stale != root:
            _discard(stale)
    try:
        yield Stages(folder, lang, root)
    except BaseException:
        if all(path.name == "builds" for path in root.iterdir()):
            _discard(root)
        raise
    _discard(root)
