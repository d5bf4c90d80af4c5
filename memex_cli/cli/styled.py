"""Print a run's progress on a terminal: styled lines, and below them what is under way."""

from collections.abc import Callable, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from memex_cli.text import one_line, printable

_LATEST_LINES = 6


class Terminal:
    def __init__(self, job_lines: Callable[[int], list[str] | None]) -> None:
        """`job_lines` gives so many of the latest lines of the command being waited for, if any."""
        self._job_lines = job_lines
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._spinner = Spinner("dots", style="cyan")
        self._live: Live | None = None
        self._doing = self._streamed = ""

    def print(self, pieces: Sequence[tuple[str, str]], fit: bool = False, end: str = "\n") -> None:
        """Print one line. With `fit`, it is cut to the terminal's width."""
        text = Text.assemble(*((printable(words), style) for words, style in pieces))
        if fit:
            text.truncate(self._console.width, overflow="ellipsis")
        self._console.print(text, soft_wrap=True, end=end)

    def show(self, doing: str, more: str = "") -> None:
        """Say what is under way, and add to the text that is being streamed."""
        self._doing = doing
        self._streamed = (self._streamed + more)[-1500:]
        if self._live is None and self._console.is_interactive:
            self._live = Live(
                console=self._console,
                get_renderable=self._render,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start()

    def forget_streamed(self) -> None:
        self._streamed = ""

    def _render(self) -> Group:
        width = self._console.width
        lines = Text(printable(self._streamed), "dim").wrap(self._console, width)
        self._spinner.text = Text(one_line(printable(self._doing), width - 3), "dim")
        latest = list(lines)[-_LATEST_LINES:] if self._streamed else []
        printed = self._job_lines(_LATEST_LINES)
        if printed is not None:
            latest = [Text(f"    {line}", "dim", no_wrap=True) for line in printed]
        return Group(*latest, self._spinner)

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
