"""The chat's title: the line at the top, and the name of the terminal's tab."""

from memex_cli.session.chat import Chat
from memex_cli.text import plural
from memex_cli.tui import terminal
from memex_cli.tui.host import Host
from memex_cli.tui.links import brief
from memex_cli.tui.themes import MUTED
from memex_cli.tui.widgets.title import Title


class ChatTitle(Title):
    app: Host
    _subject = _of_terminal = ""

    def describe(self, chat: Chat) -> None:
        repository = chat.config.repository
        name, self._subject = "", repository.folder.name
        facts = [repository.branch]
        if chat.session:
            session = self.app.store.session(chat.session)
            name, self._subject = f"s{session.id}", session.title
            facts += [plural(session.steps, "step"), self.app.store.amount(session)]
        self.update(name, self._subject, brief(" · ".join(filter(None, facts)), MUTED))

    def name_terminal(self, sign: str) -> None:
        """Tell the terminal's tab what this chat is about, and whether it works or waits."""
        title = f"{sign}memex: {self._subject}"
        if title != self._of_terminal and not self.app.is_headless:
            terminal.set_title(title)
        self._of_terminal = title
