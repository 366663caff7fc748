"""What the command line needs to know of an argument, beyond its name, its type and its default."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    """It goes in the argument's `Annotated`. An argument that is not keyword-only is given by position."""

    help: str
    metavar: str | None = None  # a path is shown as FILE or DIR, by which it is known to be one
    name: str | None = None  # where the flag is not named as the argument is
    is_written: bool = False  # whether the command writes to the path
