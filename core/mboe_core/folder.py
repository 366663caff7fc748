"""The layout of the data folder."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError

MANIFEST = "manifest.json"
PARAGRAPHS = "paragraphs.parquet"
StrPath = str | os.PathLike[str]


def path_text(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise MboeError(f"A path is needed, and this is a {type(path).__name__}. Save it to a file, and give its path.")
    return os.fspath(path)


def path_texts(paths: Any) -> list[str]:
    """One path or several. A frame counts as one, so that its columns are not taken for paths."""
    is_one = isinstance(paths, str | os.PathLike) or hasattr(paths, "columns")
    return [path_text(path) for path in ([paths] if is_one else paths or ())]


def user_path(path: StrPath) -> Path:
    """Return the path with `~` expanded. As in a shell, a name such as `~old.csv` is left as it is."""
    return Path(os.path.expanduser(path_text(path)))  # noqa: PTH111 (Path's own raises for an unknown user)


def default_data() -> Path:
    return user_path(os.environ.get("MBOE_DATA") or "data").resolve()


def user_cache() -> Path:
    """For what mboe would keep in a data folder, where that is read-only."""
    import platformdirs

    return platformdirs.user_cache_path("mboe")


@dataclass(frozen=True)
class DataFolder:
    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str] | None = None) -> "DataFolder":
        """The folder at `path`, else at `MBOE_DATA`, else `./data`."""
        root = user_path(path).resolve() if path else default_data()
        if root.is_file():
            raise MboeError(f"{root} is a file. --data takes the folder that holds, or will hold, the builds.")
        return cls(root)

    @property
    def is_export(self) -> bool:
        """An exported model is a data folder too, with only stores and vectors."""
        return (self.root / MANIFEST).exists()

    @property
    def flag(self) -> str:
        """What a command needs to reach this folder."""
        return "" if self.root == default_data() or self.is_export else f"--data {shlex.quote(str(self.root))}"

    def command(self, words: str) -> str:
        """A command on this folder, as a message shows it, for the user to copy."""
        return f"`mboe {words} {self.flag}".rstrip() + "`"

    @property
    def catalog(self) -> Path:
        return self.root / "catalog.duckdb"

    @property
    def wikidata(self) -> Path:
        return self.root / "wikidata"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def stored_paths(self) -> list[Path]:
        """Return the files and folders that any command may read, and that no output may therefore replace."""
        names = ("builds", "wikidata", "tables", "stores", "annotators", "embeddings")
        return [*(self.root / name for name in names), self.catalog]

    def dumps(self, database: str, date: str) -> Path:
        return self.root / "dumps" / database / date

    def builds(self, lang: str) -> Path:
        return self.root / "builds" / lang

    def current(self, lang: str) -> Path:
        return self.builds(lang) / "current"

    def table(self, table: str, lang: str) -> Path:
        return self.root / "tables" / table / f"lang={lang}"

    def store(self, lang: str) -> Path:
        return self.root / "stores" / f"{lang}.lmdb"

    def annotator(self, lang: str, method: str) -> Path:
        return self.root / "annotators" / lang / method

    def embeddings(self, name: str) -> Path:
        return self.root / "embeddings" / _checked(name)

    def model(self, name: str) -> Path:
        return self.root / "models" / _checked(name)

    def report(self, name: str) -> Path:
        return self.root / "reports" / _checked(name)

    def model_at(self, name: str | os.PathLike[str]) -> Path:
        """Where a model belongs, given its name, or a path: a path object, or a string with a slash."""
        return self.model(name) if isinstance(name, str) and "/" not in name else user_path(name)

    def saved_model(self, name: str | os.PathLike[str]) -> Path:
        """A model of that name, else the folder of that name."""
        path = self.model_at(name)
        if not path.exists() and Path(name, MANIFEST).exists():
            return Path(name)
        if not (path / MANIFEST).exists():
            saved = f"The models in {self.root} are {', '.join(self.names('models'))}. " if self.names("models") else ""
            raise MboeError(f"There is no model at {path}. {saved}`mboe train` makes one.")
        return path

    def dataset(self, task: str) -> Path:
        return self.root / "datasets" / task

    def is_built(self, lang: str) -> bool:
        return (self.current(lang) / MANIFEST).exists()

    def is_pulled(self, lang: str) -> bool:
        """Only a pack brings a sample of paragraphs."""
        return (self.current(lang) / PARAGRAPHS).exists()

    def has_tables(self, lang: str) -> bool:
        return self.is_built(lang) and (not self.is_pulled(lang) or (self.current(lang) / "tables" / "pages").exists())

    def tables(self, lang: str) -> Path:
        """The folder of a language's tables, for work that needs them all."""
        if not self.is_built(lang):
            raise self.not_built(lang, "build")
        if not self.has_tables(lang):
            raise MboeError(
                f"This needs the tables of '{lang}', which was pulled without them. {self.to_get_tables(lang)}"
            )
        return self.current(lang) / "tables"

    def to_get_tables(self, lang: str) -> str:
        return f"Run {self.command('pull PACK --tables')} if its pack has them, or {self.command(f'build {lang}')}."

    def languages(self) -> list[str]:
        """The languages that have a published build."""
        return sorted(path.parents[1].name for path in self.root.glob(f"builds/*/current/{MANIFEST}"))

    def stores(self) -> list[str]:
        """The languages that have a store, be it built here or copied."""
        return sorted(path.stem for path in self.root.glob("stores/*.lmdb") if path.exists())

    def names(self, kind: str) -> list[str]:
        """The saved `models` or `embeddings`."""
        return sorted(path.parent.name for path in self.root.glob(f"{kind}/[!.]*/{MANIFEST}"))

    def nothing_built(self) -> MboeError:
        return MboeError(
            f"Nothing is built in {self.root}. Run {self.command('build LANG')}, or name another folder with --data."
        )

    def not_built(self, lang: str, missing: str) -> MboeError:
        built = f" Built there: {', '.join(self.languages())}." if self.languages() else ""
        return MboeError(
            f"There is no {missing} for '{lang}' in {self.root}.{built} "
            f"Run {self.command(f'build {lang}')}, or name another folder with --data."
        )


def _checked(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,199}", name):
        raise MboeError(f"{name!r} cannot be a name. Use up to 200 letters, digits, dots, hyphens and underscores.")
    return name
