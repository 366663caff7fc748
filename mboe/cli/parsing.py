"""Turning a typed function into a command of typer's.

Each argument of the function has a `Flag` in its `Annotated` type. Only the values that the user typed are passed to
the function, so the defaults are the function's own.

A `Flag` has the argument's `help`, and may have a `name` for the command line. It also says whether it `repeats`,
whether its path `is_written`, and in `reads` how to list the files that a value makes the command read.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter, Signature, signature
from os import PathLike
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typer import Argument, Option

from mboe.cli.files import Files
from mboe.commands.output import Output
from mboe_core.flags import DEFAULT_BRACKET, Flag, command_help, declared_flag, flag_parameters, plain_path


def _allows_path(hint: Any) -> bool:
    """Return whether a type, or any type nested in it, is `os.PathLike`."""
    return get_origin(hint) is PathLike or any(map(_allows_path, get_args(hint)))


def _flag_of(parameter: Parameter) -> Flag:
    """Return the parameter's flag. By default, a path is marked as an input, which no output may replace.

    The exception is `--data`, the folder that holds all that mboe builds, since commands both read and write there.
    """
    flag = declared_flag(parameter)
    has_known_role = flag.reads or flag.is_written or parameter.name == "data"
    # `plain_path` says that the only file read is the one that the value names.
    return replace(flag, reads=plain_path) if _allows_path(parameter.annotation) and not has_known_role else flag


def _value_type(parameter: Parameter) -> Any:
    """Return the type that typer parses a value as: bool, int, float or a `Literal` of choices, and otherwise str."""
    hint = get_args(parameter.annotation)[0]  # the T of Annotated[T, Flag(...)]
    # A union, such as `int | None`, is parsed as its first member.
    first = get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint
    return first if first in (bool, int, float) or get_origin(first) is Literal else str


def _help_of(parameter: Parameter, is_repeatable: bool) -> str:
    """Return the flag's help, with a note if it can be repeated, and with its default."""
    # The help may already end with its default in words, as in "[default: every core]".
    description, bracket, default_text = _flag_of(parameter).help.partition(DEFAULT_BRACKET)
    if is_repeatable:
        description += " May be repeated."
    has_default = parameter.default not in (Parameter.empty, None, ())
    if has_default and not bracket and _value_type(parameter) is not bool:
        return f"{description} [default: {parameter.default}]"
    return f"{description}{bracket}{default_text}"


def _for_typer(parameter: Parameter, is_positional: bool) -> Parameter:
    """Return the parameter as typer wants it declared. If it is optional, it defaults to None, for "not given".

    Every parameter becomes keyword-only, so that Python allows any order. `Argument` marks a positional one.
    """
    flag = _flag_of(parameter)
    value_type = _value_type(parameter)
    is_variadic = parameter.kind is Parameter.VAR_POSITIONAL
    takes_many = flag.repeats or is_variadic
    help = _help_of(parameter, is_repeatable=takes_many and not is_positional)
    metavar = flag.metavar or {int: "N", float: "X", str: "NAME"}.get(value_type)
    if is_positional:
        declaration = Argument(metavar=metavar, help=help)
    else:
        word = flag.name or parameter.name.replace("_", "-")
        # A switch that is on by default needs a second spelling, to turn it off.
        spellings = f"--{word}/--no-{word}" if parameter.default is True else f"--{word}"
        declaration = Option(spellings, metavar=metavar, help=help)
    hint = list[value_type] if takes_many else value_type  # type: ignore[valid-type]
    annotation = Annotated[hint | None, declaration]  # type: ignore[valid-type]
    is_required = parameter.default is Parameter.empty and not is_variadic
    default = Parameter.empty if is_required else None
    return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


@dataclass(frozen=True)
class Command:
    """A function as a command. The class `output` writes the function's result, and its fields are further flags."""

    function: Callable[..., Any]
    output: type[Output] | None = None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def summary(self) -> str:
        """Return the first line of the command's help."""
        return command_help(self.function).partition("\n")[0]

    @property
    def _output_parameters(self) -> Mapping[str, Parameter]:
        return signature(self.output).parameters if self.output else {}

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Return the parameters of the function and of its output, by name. Of two with one flag, the first is kept."""
        by_flag: dict[str, Parameter] = {}
        # `flag_parameters` lists a function's parameters, with `**settings` replaced by the fields of its dataclass.
        for parameter in (*flag_parameters(self.function), *self._output_parameters.values()):
            by_flag.setdefault(_flag_of(parameter).name or parameter.name, parameter)
        return {parameter.name: parameter for parameter in by_flag.values()}

    def flags(self) -> dict[str, Flag]:
        """Return each parameter's `Flag`, by the parameter's name."""
        return {name: _flag_of(parameter) for name, parameter in self.parameters.items()}

    def label(self, name: str) -> str | None:
        """Return a parameter's flag as it is typed, such as "--text-column", or None if it is given by position."""
        parameter = self.parameters[name]
        flag = _flag_of(parameter)
        # A `Flag` with a name, and the data folder, are flags even where Python takes them by position.
        if parameter.kind is Parameter.KEYWORD_ONLY or flag.name or name == "data":
            return f"--{flag.name or name.replace('_', '-')}"
        return None

    def _arguments(self, given: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Split the values that the user typed into the function's positional and keyword arguments."""
        declared = signature(self.function).parameters
        # Leave out what only the output declares. A name that neither declares belongs to the function's `**settings`.
        kwargs = {name: given[name] for name in given if name in declared or name not in self._output_parameters}
        names = list(declared)
        for position, name in enumerate(names):
            if name in kwargs and declared[name].kind is Parameter.VAR_POSITIONAL:
                # Python takes `*args` only if the arguments before it are given by position too.
                leading = [kwargs.pop(earlier) for earlier in names[:position]]
                return [*leading, *kwargs.pop(name)], kwargs
        return [], kwargs

    def run(self, **values: Any) -> None:
        """Check the command's files, call its function with the values that the user typed, and write the result."""
        # typer passes None or [] for whatever was not typed.
        given = {name: value for name, value in values.items() if value not in (None, [])}
        files = Files(self.flags(), self.label, given)
        files.check()  # refuses an output that would replace an input or another output
        output_flags = {name: given[name] for name in self._output_parameters if name in given}
        output = self.output(**output_flags) if self.output else None
        args, kwargs = self._arguments(given)
        # If the disk fills, the error will name the flags that could send the write elsewhere.
        with files.naming_flags():
            result = self.function(*args, **kwargs)
            if output:
                output.write(result)

    def for_typer(self) -> Callable[..., None]:
        """Return a function that runs this command, with the signature and docstring from which typer makes flags."""

        def callback(**values: Any) -> None:
            self.run(**{name: values[name] for name in self.parameters})

        parameters = [
            _for_typer(parameter, is_positional=not self.label(name)) for name, parameter in self.parameters.items()
        ]
        callback.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        callback.__name__ = self.name
        callback.__doc__ = command_help(self.function)  # the docstring, up to its "Args:"
        return callback
