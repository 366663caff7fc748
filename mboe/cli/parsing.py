"""Making a command of a typed function. Only what the user types is passed on, so the defaults are the function's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import Parameter, Signature, getdoc, signature
from os import PathLike
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typer import Argument, Option

from mboe.cli.files import Files
from mboe.commands.output import Output
from mboe_core.flags import Flag, plain_path


def _allows_path(hint: Any) -> bool:
    return get_origin(hint) is PathLike or any(map(_allows_path, get_args(hint)))


def _flag_of(parameter: Parameter) -> Flag:
    """Return the parameter's flag. A path is an input unless its flag says otherwise, or it is the data folder."""
    flag = next(part for part in get_args(parameter.annotation) if isinstance(part, Flag))
    is_declared = flag.reads or flag.is_written or parameter.name == "data"
    return replace(flag, reads=plain_path) if _allows_path(parameter.annotation) and not is_declared else flag


def _value_type(parameter: Parameter) -> Any:
    """A number, a switch or a choice. Anything else is typed as text."""
    hint = get_args(parameter.annotation)[0]
    first = get_args(hint)[0] if get_origin(hint) in (Union, UnionType) else hint
    return first if first in (bool, int, float) or get_origin(first) is Literal else str


def _for_typer(parameter: Parameter, is_positional: bool) -> Parameter:
    flag = _flag_of(parameter)
    kind = _value_type(parameter)
    default = parameter.default
    is_variadic = parameter.kind is Parameter.VAR_POSITIONAL
    is_required = default is Parameter.empty and not is_variadic
    help = flag.help
    metavar = flag.metavar or {int: "N", float: "X", str: "NAME"}.get(kind)
    if (flag.repeats or is_variadic) and not is_positional:
        text, bracket, rest = help.partition(" [default")
        help = f"{text} Repeat it.{bracket}{rest}"
    if default not in (Parameter.empty, None, ()) and kind is not bool and "[default" not in help:
        help += f" [default: {default}]"
    if is_positional:
        shown = f"{metavar}..." if is_variadic else metavar
        info = Argument(metavar=shown, help=help)
    else:
        word = flag.name or parameter.name.replace("_", "-")
        info = Option(f"--{word}/--no-{word}" if default is True else f"--{word}", metavar=metavar, help=help)
    hint = list[kind] if flag.repeats or is_variadic else kind  # type: ignore[valid-type]
    annotation = Annotated[hint | None, info]  # type: ignore[valid-type]
    return Parameter(
        parameter.name, Parameter.KEYWORD_ONLY, default=default if is_required else None, annotation=annotation
    )


@dataclass(frozen=True)
class Command:
    """`output` says how the function's result is written, and brings the flags for that."""

    function: Callable[..., Any]
    output: type[Output] | None = None

    def _declared(self) -> Iterator[Parameter]:
        for parameter in signature(self.function).parameters.values():
            if parameter.kind is Parameter.VAR_KEYWORD:
                # Its `Annotated` has the dataclass whose fields it takes.
                fields = signature(get_args(parameter.annotation)[1]).parameters.values()
                yield from (field.replace(kind=Parameter.KEYWORD_ONLY) for field in fields)
            else:
                yield parameter
        yield from signature(self.output).parameters.values() if self.output else ()

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Of two that would be the same flag, the first counts."""
        by_word: dict[str, Parameter] = {}
        for parameter in self._declared():
            by_word.setdefault(_flag_of(parameter).name or parameter.name, parameter)
        return {parameter.name: parameter for parameter in by_word.values()}

    def flags(self) -> dict[str, Flag]:
        return {name: _flag_of(parameter) for name, parameter in self.parameters.items()}

    def label(self, name: str) -> str | None:
        """The flag as it is typed, or None for an argument that is given by position."""
        parameter = self.parameters[name]
        flag = _flag_of(parameter)
        if parameter.kind is Parameter.KEYWORD_ONLY or flag.name or name == "data":
            return f"--{flag.name or name.replace('_', '-')}"
        return None

    def run(self, **values: Any) -> None:
        given = {name: value for name, value in values.items() if value not in (None, [])}
        files = Files(self.flags(), self.label, given)
        files.check()
        output_names = signature(self.output).parameters if self.output else {}
        of_output = {name: given[name] for name in output_names if name in given}
        output = self.output(**of_output) if self.output else None
        by_position = list[Any]()
        by_name = dict[str, Any]()
        declared = signature(self.function).parameters
        for name, value in given.items():
            if name in declared and declared[name].kind is Parameter.VAR_POSITIONAL:
                by_position = [by_name.pop(earlier) for earlier in list(declared)[: list(declared).index(name)]] + value
            elif name in declared or name not in output_names:
                by_name[name] = value
        with files.naming_flags():
            result = self.function(*by_position, **by_name)
            if output:
                output.write(result)

    def for_typer(self) -> Callable[..., None]:
        def callback(**values: Any) -> None:
            self.run(**{name: values[name] for name in self.parameters})

        parameters = [_for_typer(parameter, not self.label(name)) for name, parameter in self.parameters.items()]
        callback.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        callback.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        # The rest of the docstring is for Python's callers.
        callback.__name__ = self.function.__name__
        callback.__doc__ = str(getdoc(self.function)).partition("\n\n")[0]
        return callback
