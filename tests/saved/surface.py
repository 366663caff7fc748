"""The public surface, a promise to a line. `python -m tests.saved.surface` appends what is new to surface.txt."""

import inspect
import re
from importlib.metadata import entry_points
from itertools import count
from pathlib import Path
from typing import get_type_hints

import spacy
from typer.main import get_command

import mboe
from mboe.cli import app
from mboe.explorer.routes import make_app
from mboe_core.folder import DataFolder

PINNED = Path(__file__).with_name("surface.txt")


def _signature(name, function):
    yield name
    parameters = [
        parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"
    ]
    for position, parameter in enumerate(parameters):
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name} {stars}{parameter.name}{default}" + f" at {position}" * (parameter.kind < parameter.KEYWORD_ONLY)


def python_names():
    for name in mboe.__all__:
        value = getattr(mboe, name)
        if value is mboe.MboeError:
            yield f"mboe.{name} is a {value.__base__.__name__}"
            continue
        yield from _signature(f"mboe.{name}", value)
        for member, kind in vars(value).items() if inspect.isclass(value) else ():
            if isinstance(kind, property):
                yield f"mboe.{name}.{member}"
            elif not member.startswith("_") and not member.endswith("_request"):
                yield from _signature(f"mboe.{name}.{member}", getattr(value, member))


def commands():
    for name, command in get_command(app).commands.items():
        yield f"mboe {name}"
        hints = get_type_hints(command.callback)
        positions = count()
        for parameter in command.params:
            spelled = parameter.opts[0] if parameter.param_type_name == "option" else f"argument {next(positions)}"
            shape = " repeated" * (parameter.multiple or parameter.nargs < 0) + " required" * parameter.required
            yield f"mboe {name} {spelled}{shape}" + f" = {parameter.default}" * (parameter.default is not None)
            choices = re.findall(r"'(\w+)'(?!>)", str(hints[parameter.name]))
            yield from (f"mboe {name} {spelled} takes {choice}" for choice in choices)


def routes():
    spec = make_app(DataFolder.at("unused"), []).openapi()
    yield from (f"{method.upper()} {path}" for path, methods in spec["paths"].items() for method in methods)
    for name, schema in spec["components"]["schemas"].items():
        yield from (
            f"JSON {name}.{field}" + " required" * (field in schema.get("required", ()))
            for field in schema["properties"]
        )


def spacy_settings():
    yield from (f"spaCy factory {point.name}" for point in entry_points(group="spacy_factories", name="mboe"))
    yield from (
        f"spaCy {name}={value!r}" for name, value in spacy.blank("en").get_factory_meta("mboe").default_config.items()
    )


def _loosened(line):
    """What a promise may turn into without breaking a program: required may become optional, and single repeated."""
    if line.startswith("mboe "):
        name, repeated, required, default = re.fullmatch(r"(.*?)( repeated)?( required)?( = .*)?", line).groups("")
        rest = "( required| = .*)?" if required else re.escape(default)
        return f"{re.escape(name)}( repeated){'' if repeated else '?'}{rest}"
    if request := re.fullmatch(r"(JSON \w+Request\.\w+) required", line):
        return f"{re.escape(request[1])}( required)?"
    if argument := re.fullmatch(r"(mboe\.\S+ \w+)( at \d+)?", line):
        return f"{re.escape(argument[1])}(=.*)?{argument[2] or ''}"
    return re.escape(line)


def broken(pinned, now):
    """The promises that the present surface does not keep."""
    return [line for line in pinned if line not in now and not any(re.fullmatch(_loosened(line), new) for new in now)]


def current():
    return [*python_names(), *commands(), *routes(), *spacy_settings()]


if __name__ == "__main__":
    known = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in dict.fromkeys([*known, *current()])))
