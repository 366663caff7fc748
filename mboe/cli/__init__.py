"""The command line. Commands import what they need when they run, so that `mboe --help` is quick."""

import atexit
import errno
import gc
import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from mboe.cli.parsing import Command
from mboe.commands import annotation, building, classification, embedding, evaluation, questions, sharing, training
from mboe.commands.job_output import JobOutput
from mboe.commands.output import Output
from mboe.demo import compiling
from mboe.demo.tour import demo
from mboe.explorer.server import serve
from mboe_core.errors import MboeError
from mboe_core.runtime.machine import thread_limit
from mboe_core.runtime.progress import warn

# The commands, under the headings that `mboe --help` gives them.
# A command's second argument is the class that writes its result.
COMMAND_GROUPS = {
    "Dictionaries": (
        Command(building.build),
        Command(building.wikidata),
        Command(sharing.pack),
        Command(sharing.pull),
        Command(questions.sql, Output),
        Command(questions.lookup, Output),
        Command(questions.search, Output),
        Command(questions.detect, JobOutput),
    ),
    "Linking": (
        Command(annotation.fit, Output),
        Command(annotation.annotate, JobOutput),
        Command(annotation.reconcile, Output),
        Command(annotation.track, Output),
        Command(annotation.topics, Output),
        Command(annotation.similar, Output),
        Command(evaluation.score, Output),
        Command(evaluation.compare, Output),
    ),
    "Classification": (
        Command(training.train, Output),
        Command(classification.predict, JobOutput),
        Command(classification.evaluate, classification.EvaluationOutput),
        Command(classification.adapt),
        Command(classification.export),
        Command(embedding.embed, embedding.TableSummary),
    ),
    "Other": (
        Command(questions.info, questions.InventoryOutput),
        Command(serve),
        Command(demo),
        Command(compiling.compile),
    ),
}
COMMANDS = tuple(chain.from_iterable(COMMAND_GROUPS.values()))

INTERRUPTED = 130  # the exit status after Ctrl-C
SECONDS_TO_UNWIND = 1  # how long a command has to clean up after Ctrl-C


class _GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands under their headings, each with the whole first line of its docstring."""
        name_width = max(len(command.name) for command in COMMANDS)
        for heading, commands in COMMAND_GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(command.name.ljust(name_width), command.summary) for command in commands])


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Warn of a flag that is repeated but takes one value. The parser would drop the earlier values silently."""
        # The parser's third result has an entry for each time that a flag was typed. Parsing consumes the list.
        _values, _leftovers, typed_flags = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(typed_flags).items():
            is_switch = getattr(flag, "is_flag", False)  # it takes no value, like --force
            if times > 1 and not flag.multiple and not is_switch:
                warn(f"`{ctx.command_path}` takes one {flag.opts[0]}, so only the last of the {times} counts.")
        return super().parse_args(ctx, args)


def _show_version(is_asked: bool) -> None:
    """Print the version and exit, if `--version` was given. typer calls this on every run."""
    if is_asked:
        from importlib.metadata import version

        print(f"mboe {version('mboe')}")
        raise typer.Exit


# typer takes the flags of `mboe` itself from this signature, and the top of `mboe --help` from the docstring.
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Entity dictionaries from any Wikipedia, and classifiers that carry over from one language to the others."""


def command_line(commands: Sequence[Command] = COMMANDS) -> typer.Typer:
    """Return the typer application that runs these commands."""
    app = typer.Typer(
        cls=_GroupedCommands,
        callback=_options,
        epilog="`mboe COMMAND --help` explains a command. `mboe demo` shows the main ones.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in commands:
        # `for_typer` wraps the command in a function whose name, signature and docstring give typer its flags and help.
        app.command(cls=_Command)(command.for_typer())
    return app


class _NoPandas:
    """An import hook that hides pandas. Arrow and DuckDB would import pandas only to recognise its frames."""

    @staticmethod
    def find_spec(name: str, *_: Any, **__: Any) -> None:
        """Fail an import of pandas. Any other module is left to the usual finders."""
        if name == "pandas":
            raise ModuleNotFoundError("A build does without pandas.", name=name)


def main() -> None:
    """Run the `mboe` command. Bad input and Ctrl-C end it with a short message, and with no traceback."""
    # Hiding pandas saves a build the time of importing it. With --scheduler it is not hidden, because Dask would report
    # that its workers have a package that the client lacks.
    if sys.argv[1:2] == ["build"] and not any(word.startswith("--scheduler") for word in sys.argv):
        sys.meta_path.insert(0, _NoPandas())
    # Importing the numeric libraries makes a million objects that live to the end. The garbage collector would keep
    # walking them, so it is made to run rarely. Freezing them saves its last walk at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The numeric libraries count the host's cores, even if a container's CPU quota allows fewer. `thread_limit` gives
    # that quota, or None if there is none or the user has set OMP_NUM_THREADS.
    if threads := thread_limit():
        os.environ["OMP_NUM_THREADS"] = str(threads)
    # OpenBLAS's idle threads would each spin for 2**28 cycles when NumPy is imported, and again after every product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # DuckDB and numba turn KeyboardInterrupt into errors of their own, so Ctrl-C is noted here as it arrives.
    interrupts: list[int] = []

    def interrupt(signal_number: int, _frame: object) -> None:
        """Handle Ctrl-C: record it, start a timer that forces the exit, and unwind the command."""
        interrupts.append(signal_number)
        # DuckDB waits for its other threads, however long they take. So the process exits anyway after a moment.
        threading.Timer(SECONDS_TO_UNWIND, _leave, ("Interrupted.", INTERRUPTED)).start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        try:
            # Only the named command is set up: making every command's flags takes longer than a short command runs.
            named = [command for command in COMMANDS if sys.argv[1:2] == [command.name]]
            command_line(named or COMMANDS)(prog_name="mboe")
        finally:
            if interrupts:
                _leave("Interrupted.", INTERRUPTED)
    except MboeError as error:
        _leave(f"Error: {error}")
    except OSError as error:
        fix = "Free some space." if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Check the path."
        _leave(f"Error: {error.filename}: {error.strerror}. {fix}" if error.filename else f"Error: {error}")


def _leave(message: str, status: int = 1) -> None:
    """Print a message and exit at once, without waiting for threads. Their downloads and scans are safe to abandon."""
    print(message, file=sys.stderr, flush=True)
    # Flushing may fail, since the error being reported may be that standard output is on a full disk.
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
