"""What some events did to the files, redacted as `memex diff` is."""

import asyncio
from collections.abc import Sequence

from textual import work

from memex_cli.checkpoints import changes, patches
from memex_cli.checkpoints.shadow import Shadow
from memex_cli.errors import MemexError
from memex_cli.events import Changed
from memex_cli.tui.themes import BAD, MEMORY, MUTED
from memex_cli.tui.widgets.passage import Passage
from memex_cli.tui.widgets.pieces import GAP, Piece, heading
from memex_cli.tui.widgets.syntax import DIFF
from memex_cli.tui.widgets.viewer import Viewer


class DiffViewer(Viewer):
    patch = ""

    @property
    def text(self) -> str:
        return self.patch

    @work(exclusive=True)
    async def compare(self, events: Sequence[Changed], if_none: str = "No changes.") -> None:
        """Read the checkpoints in a thread, since git and a large diff take their time."""
        self.patch = ""
        self.show([])
        shadow = Shadow(self.app.repository)
        shown = events if len(events) == 1 else changes.shown(events)
        try:
            found = await asyncio.to_thread(patches.patches, shadow, shown, self.app.redactor)
        except MemexError as error:
            self.show([Passage(str(error), BAD)])
            return
        self.patch = "".join(patch for _, patch in found)
        pieces: list[Piece] = [Passage(note, MEMORY) for note in changes.notes(events, shown)]
        for change, patch in found:
            pieces += [*file_pieces(change.path, patches.kind_of(change), patch), GAP]
        self.show(pieces or [Passage(if_none, MUTED)])


def file_pieces(path: str, kind: str, patch: str) -> list[Piece]:
    """Show one file's patch, with a heading in place of the lines that name it."""
    header, mark, hunks = patch.partition("\n@@ ")
    notes = [n for n in header.split("\n") if not n.startswith(("diff --git", "--- ", "+++ "))]
    counts = " ".join(sign + str(hunks.count("\n" + sign)) for sign in "+-" if hunks)
    body = "\n".join([*notes, mark.lstrip() + hunks]).strip("\n")
    return [heading(path, detail=kind, right=counts), Passage(body, language=DIFF)]
