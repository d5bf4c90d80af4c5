"""Record which files a run changed, by whatever means."""

from collections.abc import Sequence

from memex_cli.context import Context, Policy
from memex_cli.events import Event, FilesChanged
from memex_cli.text import readable
from memex_cli.workspace.files import stamps
from memex_cli.workspace.repository import Repository


class Changes(Policy):
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._before = stamps(repository)

    async def after_stop(self, context: Context) -> Sequence[Event]:
        changed = {name for name, _ in self._before.items() ^ stamps(self._repository).items()}
        return [FilesChanged(tuple(map(readable, sorted(changed))))] if changed else ()
