"""The demo: a tour of mboe on the miniature wiki. Each step prints a command, and then runs exactly that command."""

import shlex
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Annotated

import mboe
from mboe.commands import flags
from mboe.commands.classification import predict
from mboe.commands.output import Output
from mboe.commands.questions import detect, sql
from mboe_core.errors import needs_extra
from mboe_core.flags import Flag
from mboe_core.folder import DataFolder
from mboe_train.model.settings import MINILM

QUERY = "select lang, mention, title, qid, commonness from mention_entity where mention in ('apple', 'アップル')"
TO_DETECT = "アップルは東京に新店舗を開いた。"  # Apple opened a new store in Tokyo.
TO_CLASSIFY = "火星の写真が届いた。"  # Pictures of Mars have arrived.


def _quoted(word: str) -> str:
    """Quote a word for a shell. The query has single quotes of its own, so it reads better in double quotes."""
    return f'"{word}"' if word == QUERY else shlex.quote(word)


def _announce(title: str, *arguments: object, piped: str = "") -> None:
    """Print a step's title, and the `mboe` command that the step stands for. `piped` is its standard input."""
    echo = f"echo {shlex.quote(piped)} | " if piped else ""
    words = " ".join(_quoted(str(argument)) for argument in arguments)
    print(f"\n{title}\n$ {echo}mboe {words}", flush=True)


def _as_file(text: str, folder: str) -> str:
    """Write a text as a file of one document, which stands in for standard input. Return the file's path."""
    path = Path(folder, "input.txt")
    path.write_text(text, "utf-8")
    return str(path)


def demo(
    *,
    encoder: Annotated[str, Flag("The sentence encoder to train with. [default: a small multilingual one]")] = MINILM,
    data: flags.Data = None,
) -> None:
    """Tour mboe on a bundled miniature wiki.

    The demo builds, queries, detects, trains and predicts, in the folder `demo` inside the data folder.
    """
    from mboe.demo.mirror import LANGS, write_mirror

    # A missing torch is reported now, and not after three steps.
    with needs_extra("train"):
        import_module("mboe_train.training.fine_tuning")
    data = DataFolder.at(data).root / "demo"
    mirror = data / "mirror"
    show = Output(format="table").write
    write_mirror(mirror)
    print(f"$ export MBOE_DATA={shlex.quote(str(data))}")

    title = "1. Build the dictionaries of a miniature wiki. The first run also compiles the scanner."
    _announce(title, "build", *LANGS, "--mirror", mirror)
    mboe.build(*LANGS, data=data, mirror=mirror)

    _announce("2. Query the tables.", "sql", QUERY)
    show(sql(QUERY, data=data))

    with tempfile.TemporaryDirectory() as scratch:
        title = "3. Find entities in Japanese: Apple opened a new store in Tokyo."
        _announce(title, "detect", "--lang", "ja", piped=TO_DETECT)
        show(detect(_as_file(TO_DETECT, scratch), lang="ja", data=data).stream())

        train = Path(__file__).with_name("train.tsv")
        test = Path(__file__).with_name("test.tsv")
        settings = {"lang": "en", "test": test, "recipe": "quick", "sentence_encoder": encoder, "name": "demo"}
        # The same settings as flags: --lang en --test test.tsv ...
        words = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
        _announce("4. Train on English, and score French and Japanese.", "train", train, *words, "--force")
        show(mboe.train(train, **settings, force=True, data=data))

        title = "5. Classify Japanese with that model: Pictures of Mars have arrived."
        _announce(title, "predict", "demo", "--lang", "ja", "--explain", piped=TO_CLASSIFY)
        show(predict("demo", _as_file(TO_CLASSIFY, scratch), lang="ja", explain=True, data=data).stream())
    print("\nNext, follow docs/tutorial.md, or build a real wiki with `mboe build LANG`.")
