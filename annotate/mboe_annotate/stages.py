"""The folder that a fit works in. It holds on to the builds, and keeps each finished stage for the next run."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.catalog import BUILD, STORE_FILE
from mboe_core.errors import MboeError
from mboe_core.open_files import through_link
from mboe_core.progress import say
from mboe_core.saving.files import MANIFEST, remove, replacing
from mboe_core.walking import RowGroup, row_groups

_TABLES = ("pages", "texts", "links", "mention_entity", "categories", "infoboxes")


def share(source: Path, target: Path) -> None:
    """Give a file a second name, so that it outlives its folder."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.hardlink_to(source.resolve())
    except OSError:  # the builds are on another disk, or this one has no hard links
        shutil.copyfile(source, target)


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


@dataclass(frozen=True)
class Stages:
    root: Path
    lang: str

    def pin(self, current: Path, lang: str) -> Wiki:
        path = self.root / "builds" / lang

        def hold(build: Path) -> None:
            with replacing(path) as draft:
                tables = [name for name in BUILD.read(build)["sizes"] if Path(name).parent.name in _TABLES]
                for name in (*tables, STORE_FILE, MANIFEST):
                    share(build / name, draft / name)

        if not path.exists():
            try:
                through_link(current, hold, FileNotFoundError)
            except FileNotFoundError as error:
                raise MboeError(f"{error.filename} is missing. Run `mboe build {lang}`.") from error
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
                f"This fit needs about {needed / 1e9:,.1f} GB, and the disk that holds {self.root.parents[3]} has "
                f"{free / 1e9:,.1f} GB free. Free some space, then run the same command again."
            )


def _discard(path: Path) -> None:
    """It is renamed first, so that a kill cannot leave half a stage that looks finished."""
    remove(path.rename(path.with_name(uuid.uuid4().hex)))


@contextmanager
def in_stages(home: Path, identity: str, lang: str) -> Iterator[Stages]:
    """Call this with the lock on `home`. If the block fails, its finished stages stay. Those of other fits go."""
    root = home / identity
    root.mkdir(exist_ok=True)
    for stale in (*home.glob("[!.]*"), *root.glob(".*"), *root.glob("builds/.*")):
        if stale.parent != home:
            remove(stale)
        elif stale != root:
            _discard(stale)
    try:
        yield Stages(root, lang)
    except BaseException:
        if all(path.name == "builds" for path in root.iterdir()):
            _discard(root)
        raise
    _discard(root)


def publish(stage: Path, names: Sequence[str], draft: Path) -> None:
    for name in names:
        share(stage / name, draft / name)
