"""Declaring an argument once, for Python and for the command line."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, TypeVar

from mboe_core.folder import DataFolder, user_path

Result = TypeVar("Result")
# Such a function returns the files and folders that a command reads for one value of a flag.
PathsRead = Callable[[str, DataFolder], Iterable[Path]]


def plain_path(given: str, _: DataFolder) -> list[Path]:
    """Return the value itself, as a path."""
    return [user_path(given)]


@dataclass(frozen=True)
class Flag:
    """What the command line needs beyond an argument's name, type and default. It goes in the `Annotated`.

    No output may replace a file that the command reads. An argument whose type allows a path object is taken to be
    read as `plain_path` has it. Any other that leads to files has `reads`, which calls the command's own parser.
    """

    help: str
    metavar: str | None = None
    name: str | None = None  # where the flag is not named as the argument is
    repeats: bool = False
    reads: PathsRead | None = None
    is_written: bool = False  # whether the command writes to the path


def with_groups(function: Callable[..., Result]) -> Callable[..., Result]:
    """For a function with arguments that are dataclasses. Its callers give the fields, each by its own name."""
    declared = signature(function)
    groups = {}
    parameters = list[Parameter]()
    for name, parameter in declared.parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation, list(signature(parameter.annotation).parameters)
            parameters += signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @wraps(function)
    def call(*values: Any, **named: Any) -> Result:
        for name, (group, fields) in groups.items():
            named[name] = group(**{field: named.pop(field) for field in fields if field in named})
        return function(*values, **named)

    call.__signature__ = declared.replace(parameters=parameters)  # type: ignore[attr-defined]
    return call
