"""Options whose values are among those of a `Literal`."""

from collections.abc import Sequence
from typing import Any, get_args

import typer

from memex_cli.errors import UsageError, guess


def several(flag: str, help: str, metavar: str = "NAME") -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeat it, or use commas.")


def one_of(flag: str, name: str, literal: Any) -> Any:
    """Return a flag's value, once it is known to be among those of a `Literal`."""
    allowed = get_args(literal)
    if name not in allowed:
        known = f"one of {', '.join(allowed)}, not {name!r}.{guess(name, allowed)}"
        raise UsageError(f"{flag} must be {known}")
    return name


def some_of(flag: str, given: Sequence[str] | None, literal: Any) -> list[Any]:
    """Return the checked values of a repeatable flag, or all that it allows if none is given."""
    names = (name.strip() for value in given or get_args(literal) for name in value.split(","))
    return [one_of(flag, name, literal) for name in dict.fromkeys(names)]
