"""The layout of the *data folder*, where mboe keeps everything that it downloads, builds and trains.

- `lang` is a Wikipedia's subdomain, such as `ja`.
- A *build* is what `mboe build` makes from one Wikipedia's dump: Parquet *tables* and a store. It is *published* when
  the link `builds/LANG/current` points to it.
- A *store* is the LMDB file with a language's dictionary of mentions, which detection reads.
- A *pack* is a build in a form for sharing. `mboe pull` installs one, with or without its tables.
- An *export* is a trained classifier that was saved together with the stores and vectors that it needs.
- A *manifest* is the JSON file that describes a saved folder. A folder counts as saved once it has one.

docs/formats.md shows the whole tree.
"""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mboe_core.errors import MboeError

MANIFEST = "manifest.json"
PARAGRAPHS = "paragraphs.parquet"  # the sample paragraphs that come with a pack
StrPath = str | os.PathLike[str]


def path_text(path: object) -> str:
    """Return a path as a string, and refuse any other kind of value, such as a data frame."""
    if not isinstance(path, str | os.PathLike):
        raise MboeError(f"A path is needed, and this is a {type(path).__name__}. Save it to a file, and give its path.")
    return os.fspath(path)


def path_texts(paths: Any) -> list[str]:
    """Return one path, several paths or None as a list of strings."""
    # A data frame is refused as a single value, so that its columns are not taken for paths.
    if isinstance(paths, str | os.PathLike) or hasattr(paths, "columns"):
        return [path_text(paths)]
    return [path_text(path) for path in paths or ()]


def user_path(path: StrPath) -> Path:
    """Return the path with `~` expanded. As in a shell, a name such as `~old.csv` is left as it is."""
    return Path(os.path.expanduser(path_text(path)))  # noqa: PTH111 (Path's own raises for an unknown user)


def default_data() -> Path:
    """Return the data folder to use when none is named: `$MBOE_DATA`, or else `./data`."""
    return user_path(os.environ.get("MBOE_DATA") or "data").resolve()


def user_cache() -> Path:
    """Return the user's cache folder, which takes what mboe would otherwise keep in a data folder that is read-only."""
    import platformdirs

    return platformdirs.user_cache_path("mboe")


@dataclass(frozen=True)
class DataFolder:
    """The paths inside one data folder, what it contains, and the errors for what it lacks."""

    root: Path

    @classmethod
    def at(cls, path: str | os.PathLike[str] | None = None) -> "DataFolder":
        """Return the data folder at `path`, or by default at `$MBOE_DATA`, or else `./data`. It need not exist yet."""
        root = user_path(path).resolve() if path else default_data()
        if root.is_file():
            raise MboeError(f"{root} is a file. --data takes the folder that holds, or will hold, the builds.")
        return cls(root)

    @property
    def is_export(self) -> bool:
        """Whether this is an exported model, which serves as a data folder that has only stores and vectors."""
        return (self.root / MANIFEST).exists()

    @property
    def flag(self) -> str:
        """The `--data` flag that a command needs to reach this folder, or "" for the default folder or an export."""
        return "" if self.root == default_data() or self.is_export else f"--data {shlex.quote(str(self.root))}"

    def command(self, words: str) -> str:
        """Return `mboe WORDS --data ROOT` in backticks, for a message that tells the user what to run."""
        return f"`mboe {words} {self.flag}".rstrip() + "`"

    @property
    def catalog(self) -> Path:
        """The DuckDB file that has a view of each table."""
        return self.root / "catalog.duckdb"

    @property
    def wikidata(self) -> Path:
        """The folder of what has been loaded from Wikidata. Its link `current` points to the load in use."""
        return self.root / "wikidata"

    @property
    def cache(self) -> Path:
        """The folder of intermediate results that can be made again, and so are safe to delete."""
        return self.root / "cache"

    def stored_paths(self) -> list[Path]:
        """Return the files and folders that any command may read, and that no output may therefore replace."""
        names = ("builds", "wikidata", "tables", "stores", "annotators", "embeddings")
        return [*(self.root / name for name in names), self.catalog]

    def dumps(self, database: str, date: str) -> Path:
        """Return the folder of one downloaded dump. `database` is Wikimedia's name for the wiki, such as `jawiki`."""
        return self.root / "dumps" / database / date

    def builds(self, lang: str) -> Path:
        """Return the folder that holds a language's builds."""
        return self.root / "builds" / lang

    def current(self, lang: str) -> Path:
        """Return the symbolic link to a language's published build."""
        return self.builds(lang) / "current"

    def table(self, table: str, lang: str) -> Path:
        """Return the link to one language's part of a table. Its name makes it a Hive partition for DuckDB."""
        return self.root / "tables" / table / f"lang={lang}"

    def store(self, lang: str) -> Path:
        return self.root / "stores" / f"{lang}.lmdb"

    def annotator(self, lang: str, method: str) -> Path:
        """Return the folder of the annotator that `mboe fit` trains for a language and an annotation method."""
        return self.root / "annotators" / lang / method

    def embeddings(self, name: str) -> Path:
        """Return the folder of a named table of entity vectors."""
        return self.root / "embeddings" / checked_name(name)

    def model(self, name: str) -> Path:
        return self.root / "models" / checked_name(name)

    def report(self, name: str) -> Path:
        return self.root / "reports" / checked_name(name)

    def model_at(self, name: str | os.PathLike[str]) -> Path:
        """Return the folder for a model's name or path. A path object, or a string with a slash, counts as a path."""
        return self.model(name) if isinstance(name, str) and "/" not in name else user_path(name)

    def saved_model(self, name: str | os.PathLike[str]) -> Path:
        """Return the folder of an existing model, or raise an error that lists the saved ones.

        A bare name is looked for in the data folder first, and then in the working directory.
        """
        path = self.model_at(name)
        if not path.exists() and Path(name, MANIFEST).exists():
            return Path(name)
        if not (path / MANIFEST).exists():
            saved = f"The models in {self.root} are {', '.join(self.names('models'))}. " if self.names("models") else ""
            raise MboeError(f"There is no model at {path}. {saved}`mboe train` makes one.")
        return path

    def dataset(self, task: str) -> Path:
        """Return the folder for the data set of a named classification task."""
        return self.root / "datasets" / task

    def is_built(self, lang: str) -> bool:
        """Return whether the language has a published build, whether it was built here or pulled."""
        return (self.current(lang) / MANIFEST).exists()

    def is_pulled(self, lang: str) -> bool:
        """Return whether the language's build came from a pack. Only such a build has the file of sample paragraphs."""
        return (self.current(lang) / PARAGRAPHS).exists()

    def has_tables(self, lang: str) -> bool:
        """Return whether the language has all its tables. A pack may have been pulled without them."""
        if not self.is_built(lang):
            return False
        # A pack that was pulled without its tables still brings a few small ones, but never `pages`.
        return not self.is_pulled(lang) or (self.current(lang) / "tables" / "pages").exists()

    def tables(self, lang: str) -> Path:
        """Return the folder of a language's tables, or raise an error if it does not have them all."""
        if not self.is_built(lang):
            raise self.not_built(lang, "build")
        if not self.has_tables(lang):
            raise MboeError(
                f"This needs the tables of '{lang}', which was pulled without them. {self.to_get_tables(lang)}"
            )
        return self.current(lang) / "tables"

    def to_get_tables(self, lang: str) -> str:
        """Return the sentence that tells the user how to get a language's missing tables."""
        return f"Run {self.command('pull PACK --tables')} if its pack has them, or {self.command(f'build {lang}')}."

    def languages(self) -> list[str]:
        """Return the languages that have a published build."""
        # Each path is `builds/LANG/current/MANIFEST`, so `parents[1]` is the language's folder.
        return sorted(path.parents[1].name for path in self.root.glob(f"builds/*/current/{MANIFEST}"))

    def stores(self) -> list[str]:
        """Return the languages that have a store, whether built here or copied in. A dangling link is left out."""
        return sorted(path.stem for path in self.root.glob("stores/*.lmdb") if path.exists())

    def names(self, kind: str) -> list[str]:
        """Return the names saved under `kind`, which is "models" or "embeddings". Hidden folders are left out."""
        return sorted(path.parent.name for path in self.root.glob(f"{kind}/[!.]*/{MANIFEST}"))

    def nothing_built(self) -> MboeError:
        """Return the error for a data folder that has no build."""
        return MboeError(
            f"Nothing is built in {self.root}. Run {self.command('build LANG')}, or name another folder with --data."
        )

    def not_built(self, lang: str, missing: str) -> MboeError:
        """Return the error for a language that lacks something. `missing` names that thing, such as "build"."""
        built = f" Built there: {', '.join(self.languages())}." if self.languages() else ""
        return MboeError(
            f"There is no {missing} for '{lang}' in {self.root}.{built} "
            f"Run {self.command(f'build {lang}')}, or name another folder with --data."
        )


def checked_name(name: str) -> str:
    """Return a user's name for something that is saved, and refuse one that is not a plain folder name."""
    if not re.fullmatch(r"\w[\w.+-]{0,199}", name):
        raise MboeError(f"{name!r} cannot be a name. Use up to 200 letters, digits, dots, hyphens and underscores.")
    return name
