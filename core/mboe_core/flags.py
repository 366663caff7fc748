"""Declaring an argument once, for Python and for the command line.

A command is a function whose arguments are typed as `Annotated[type, Flag("help")]`. The command line makes its flags
from that signature, and `with_reference` makes the "Args:" section of the function's docstring from it.
"""

import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, getdoc, signature
from pathlib import Path
from typing import Any, TypeVar, get_args

from mboe_core.folder import DataFolder, user_path

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])
# A function that returns the files and folders that a command reads for one value of a flag.
PathsRead = Callable[[str, DataFolder], Iterable[Path]]

# A public command's docstring gets "Args:" just before its "Returns:". The command line shows only what precedes both.
RETURNS_HEADING = "\n\nReturns:"
ARGS_HEADING = "\n\nArgs:"
DOCSTRING_WIDTH = 100
# A flag's help may end with its default in words, as in "[default: every core]".
DEFAULT_BRACKET = " [default"


def plain_path(given: str, _: DataFolder) -> list[Path]:
    """Return the flag's value as a path, with `~` expanded. This is the `reads` of an argument that names a file."""
    return [user_path(given)]


@dataclass(frozen=True)
class Flag:
    """What the command line needs to know about an argument, beyond its name, type and default.

    No output may replace a file that the command reads. An argument whose type allows a path object counts as such an
    input. Any other argument that leads to files has `reads`, which calls the command's own parser to list them.
    """

    help: str
    metavar: str | None = None  # what stands for the value in the usage, such as FILE
    name: str | None = None  # the flag's name, if that differs from the argument's
    repeats: bool = False  # whether the flag may be given several times. In Python the argument is then a list
    reads: PathsRead | None = None
    is_written: bool = False  # whether the command writes to the path
    python_help: str = ""  # a further sentence, about values that only Python can give


def declared_flag(parameter: Parameter) -> Flag:
    """Return the `Flag` in a parameter's `Annotated` type."""
    return next(part for part in get_args(parameter.annotation) if isinstance(part, Flag))


def flag_parameters(function: Callable[..., Any]) -> Iterator[Parameter]:
    """Yield a command's parameters. `**settings: Annotated[Any, Settings]` is replaced by that dataclass's fields."""
    for parameter in signature(function).parameters.values():
        if parameter.kind is Parameter.VAR_KEYWORD:
            _, settings_class = get_args(parameter.annotation)
            for field in signature(settings_class).parameters.values():
                yield field.replace(kind=Parameter.KEYWORD_ONLY)
        else:
            yield parameter


def with_groups(function: Callable[..., Result]) -> Callable[..., Result]:
    """Replace each argument that is a dataclass by that dataclass's fields, so that commands can share flags.

    If `f(reading: Reading)` is decorated, its callers write `f(text_column="body")`, and `f` receives
    `reading=Reading(text_column="body")`. The fields can be given only by keyword.
    """
    declared = signature(function)
    groups: dict[str, tuple[type, list[str]]] = {}  # by argument name: its dataclass, and that class's field names
    parameters: list[Parameter] = []
    for name, parameter in declared.parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            fields = signature(parameter.annotation).parameters
            groups[name] = parameter.annotation, list(fields)
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        """Gather each group's keyword arguments into its dataclass, and call the decorated function."""
        for name, (group_class, field_names) in groups.items():
            values = {field: kwargs.pop(field) for field in field_names if field in kwargs}
            kwargs[name] = group_class(**values)
        return function(*args, **kwargs)

    call.__signature__ = declared.replace(parameters=parameters)  # type: ignore[attr-defined]
    return call


def _argument_entry(parameter: Parameter) -> str:
    """Return a parameter's lines in the "Args:" section of a docstring."""
    flag = declared_flag(parameter)
    star = "*" if parameter.kind is Parameter.VAR_POSITIONAL else ""
    # The default is split off so that it stays last, after the sentences that are added for Python.
    description, bracket, default_text = flag.help.partition(DEFAULT_BRACKET)
    parts = [f"{star}{parameter.name}:", description, flag.python_help]
    if flag.repeats:
        parts.append("Give a list.")
    entry = " ".join(filter(None, parts)) + bracket + default_text
    return textwrap.fill(entry, DOCSTRING_WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 8)


class _ShortSignature(Signature):
    """A signature that `help()` prints without its annotations, in which every flag's help would be repeated."""

    def __str__(self) -> str:
        parameters = [parameter.replace(annotation=Parameter.empty) for parameter in self.parameters.values()]
        return str(Signature(parameters))

    def format(self, **_: Any) -> str:
        """Return the same text for Python 3.13 and later, whose `help()` calls this method."""
        return str(self)


def with_reference(function: Function) -> Function:
    """Add an "Args:" section to a public command's docstring, before "Returns:", from the help of its flags.

    The function is changed in place. It also gets a signature that prints without annotations.
    """
    description, returns_heading, rest = (getdoc(function) or "").partition(RETURNS_HEADING)
    arguments = "\n".join(map(_argument_entry, flag_parameters(function)))
    function.__doc__ = f"{description}{ARGS_HEADING}\n{arguments}{returns_heading}{rest}"
    declared = signature(function)
    short = _ShortSignature(list(declared.parameters.values()), return_annotation=declared.return_annotation)
    function.__signature__ = short  # type: ignore[attr-defined]
    return function


def command_help(function: Callable[..., Any]) -> str:
    """Return the part of a command's docstring that the command line shows: all that comes before "Args:"."""
    return (getdoc(function) or "").partition(ARGS_HEADING)[0]
