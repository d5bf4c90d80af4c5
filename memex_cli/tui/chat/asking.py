"""Put the agent's questions to the user, from the agent's thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future

from textual.screen import Screen

from memex_cli.permissions.gate import Answer
from memex_cli.tui.chat.editor import Editor
from memex_cli.tui.screens.prompt import PromptScreen
from memex_cli.tui.screens.question import QuestionScreen

_TYPING_SECONDS = 1.0  # A question waits for this long a pause, so that no stray key answers it.
Dialog = Callable[[], QuestionScreen]


async def ask(
    chat: Screen[None], editor: Editor, dialog: Dialog, waiting: Future[Answer]
) -> tuple[Answer | None, str]:
    """Return the answer, or None if there was none; and with `instead`, what to do."""
    if not chat.is_active:
        chat.notify("The agent has a question. Go back to the chat to answer it.")
    while not chat.is_active or time.monotonic() - editor.last_key < _TYPING_SECONDS:
        await asyncio.sleep(0.1)
    while not waiting.cancelled():
        screen = dialog()
        given = await chat.app.push_screen_wait(screen)
        editor.insert(screen.typed)
        if given != "instead":
            return given, ""
        prompt = PromptScreen("Decline, and do this instead", "Tell the agent what you want")
        instead = await chat.app.push_screen_wait(prompt)
        if instead:
            return given, instead
    return "no", ""
