"""Pass on streamed text with its secrets taken out, since an editor can take nothing back."""

import asyncio
import string
from collections.abc import Callable

from memex_cli.secrets.redactor import RedactedStream, Redactor
from memex_cli.text import decode, valid

_GATHER_SECONDS = 0.05  # Redacting each token by itself would cost more than it shows.
_OF_A_WORD = string.ascii_letters + string.digits + string.punctuation


class Speech:
    """The text, or the reasoning, of one reply."""

    def __init__(self, redactor: Redactor, say: Callable[[str], None]) -> None:
        self._stream = RedactedStream(redactor)
        self._say = say
        self._waiting = self._said = ""
        self._timer: asyncio.TimerHandle | None = None

    def add(self, text: str) -> None:
        self._waiting += text
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._pass_on)

    def finish(self, recorded: str) -> None:
        """Say what the recorded reply has beyond what was streamed."""
        self.drop()
        said = self._said.lstrip()
        if recorded.lstrip().startswith(said):
            self._say(recorded.lstrip()[len(said) :])
            return
        self.flush()
        if recorded.strip() not in self._said:
            self._say(f"\n\n{recorded}")

    def flush(self) -> None:
        """Say all that is held back, since the text has come to its end."""
        rest, self._waiting = self._waiting, ""
        self._feed(rest, is_last=True)

    def drop(self) -> None:
        """Say no more. What is held back may be the first half of a secret."""
        if self._timer:
            self._timer.cancel()

    def _pass_on(self) -> None:
        self._timer = None
        whole_words = self._waiting.rstrip(_OF_A_WORD)
        self._waiting = self._waiting[len(whole_words) :]
        self._feed(whole_words, is_last=False)

    def _feed(self, text: str, is_last: bool) -> None:
        safe = decode(self._stream.feed(valid(text).encode(), is_last)[0])
        self._said += safe
        self._say(safe)
