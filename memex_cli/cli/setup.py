"""`memex init` and `memex trust`."""

from typing import Annotated

import typer

from memex_cli.cli.output import remark, repository, say
from memex_cli.errors import UsageError
from memex_cli.events import to_json
from memex_cli.store import Store


def init() -> None:
    """Create the store, and a settings file that documents every key."""
    from memex_cli.settings import REPOSITORY_FILE, example

    here = repository()
    with Store(here.store):
        say(f"The store is {here.store}")
    path = here.root / REPOSITORY_FILE
    try:
        with path.open("x") as file:
            file.write(example())
        say(f"Wrote {path}")
    except FileExistsError:
        say(f"Kept {path}")
    remark('Next: memex run "your task"')


def trust(
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
) -> None:
    """Let this repository's .memex.toml set anything, until it changes."""
    from memex_cli.settings import REPOSITORY_FILE
    from memex_cli.workspace import trust as trusting

    here = repository()
    path = here.root / REPOSITORY_FILE
    if revoke:
        trusting.revoke(here)
        say(f"{path} is not trusted.")
    elif not path.exists():
        raise UsageError(f"There is no {path} to trust. `memex init` writes one.")
    else:
        values = trusting.grant(here)
        say(f"Trusted {path}, which sets{':' if values else ' nothing.'}")
        for key, value in values.items():
            say(f"  {key} = {to_json(value)}")
