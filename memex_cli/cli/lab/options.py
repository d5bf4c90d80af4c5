"""Options that several of these commands have."""

from typing import Annotated

import typer

ApiBase = Annotated[
    str | None, typer.Option(metavar="URL", help="The address of the model's server.")
]
MaxCost = Annotated[
    float | None,
    typer.Option(metavar="USD", help="Stop the whole command at this cost. By default 100."),
]
