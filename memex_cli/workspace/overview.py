"""Tell the model where it starts, and what is there."""

import os
import platform

from memex_cli.text import readable, tokens
from memex_cli.workspace.files import list_files
from memex_cli.workspace.repository import Repository

_LISTING_TOKENS = 70


def overview(repository: Repository, earlier: str = "", is_deep: bool = False) -> str:
    """Name the files at hand, since a model that has seen no path invents one.

    With `is_deep` those in folders are named too, if all of them fit.
    """
    place = f"The working folder is {readable(str(repository.folder))}, on {platform.system()}."
    if repository.is_too_wide:
        place += " It is not a project, so writing there needs the user's approval."
    if earlier.startswith(place):  # A fresh listing would void the provider's cache.
        return earlier
    # Unlike `is_dir`, this does not raise for a link that loops or leads somewhere closed.
    entries = sorted(
        (not os.path.isdir(path), path.name)  # noqa: PTH112
        for path in repository.folder.iterdir()
        if not path.name.startswith((".", "__"))
    )
    names = [readable(name) if is_file else f"{readable(name)}/" for is_file, name in entries]
    if is_deep and not repository.is_too_wide:
        paths = (repository.name(repository.root / name) for name in list_files(repository)[:100])
        every = sorted(readable(path) for path in paths if not path.startswith("."))
        if every and tokens.take(every, _LISTING_TOKENS, tokens.estimate) == every:
            names = every
    shown = tokens.take(names, _LISTING_TOKENS, tokens.estimate)
    if len(shown) < len(names):
        shown = [*shown, "…"]
    listing = ", ".join(shown) or "nothing"
    return f"{place} It holds: {listing}"
