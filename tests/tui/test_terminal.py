"""The real command, in a real terminal and out of one."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from memex_cli.events import Stopped
from tests.support.harness import wait_until
from tests.support.script import shell
from tests.tui import logs

MEMEX = f"{shlex.quote(sys.executable)} -m memex_cli"


FAULTY = """
from memex_cli.cli.app import main
from memex_cli.tui.screens.inspector import InspectorScreen

def fail(self):
    key = "made-up-" + "local-value"
    raise ValueError("a fault")

InspectorScreen.action_diff = fail
main()
"""


class Terminal:
    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def shows(self, text):
        wait_until(lambda: text in self.tmux("capture-pane", "-pJ"))

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def start(self, command):
        """Run a command, and then report its exit code and whether it changed the terminal."""
        report = 'echo "exit $?, $([ "$was" = "$(stty -g)" ] && echo restored)"'
        self.keys(f"clear; was=$(stty -g); {command}; {report}", "Enter")

    def ends(self, code):
        self.shows(f"exit {code}, restored")
        modes = self.tmux("display", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}")
        assert modes.split() == ["0", "0", "1"]
        return self.tmux("capture-pane", "-pJ", "-S", "-200")


@pytest.fixture
def terminal(project):
    if not shutil.which("tmux"):
        pytest.skip("needs tmux")
    # The path of a socket must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        terminal = Terminal(str(Path(folder, "tmux")))
        terminal.tmux("new-session", "-d", "-x80", "-y24", "-c", project.root, "bash --norc")
        yield terminal
        terminal.tmux("kill-server")


@pytest.mark.slow
def test_it_follows_another_process_and_quits_cleanly(project, terminal):
    terminal.start(f"{MEMEX} tui")
    terminal.shows("There are no sessions here yet")
    logs.write(project, *logs.opening("Watch me"), *logs.step(1, "first \x1b[2J output"))
    terminal.shows("Watch me")
    terminal.keys("Enter")
    terminal.shows("1  first \\x1b[2J output")
    terminal.keys("Escape")
    logs.append(project, *logs.step(2), Stopped("done"))
    terminal.shows("done · 2 steps")
    terminal.keys("q")
    assert "Watch me" not in terminal.ends(0)


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["", "--debug"])
def test_a_crash_restores_the_terminal_and_prints_no_locals(project, terminal, flag):
    logs.write(project, *logs.opening(), *logs.step(1))
    terminal.start(f"{shlex.quote(sys.executable)} {project.write('faulty.py', FAULTY)} tui {flag}")
    terminal.shows("1 Context")
    terminal.keys("d")
    printed = terminal.ends(1)
    assert "ValueError: a fault" in printed and "made-up-local-value" not in printed
    assert ("Traceback" in printed) == bool(flag)


def test_it_says_why_it_cannot_start(project):
    logs.write(project, *logs.opening())
    assert "needs a terminal" in project.memex("tui", code=2).err
    assert "no session s9. The latest is s1" in project.memex("tui", "s9", code=2).err
    assert "needs a terminal" in project.memex("run", "Go.", "--tui", code=2).err
    assert "after the command" in project.memex("--yes", "log", code=2).err


@pytest.mark.slow
def test_a_chat_takes_a_paste_as_one_message_and_quits_cleanly(project, terminal, serve, sleep):
    server = serve(shell(sleep), "All **done**.")
    flags = shlex.join([*server.flags("openai"), "--approve", "ask"])
    terminal.start(f"{MEMEX} {flags}")
    terminal.shows("Say what you want done")
    terminal.tmux("set-buffer", "one\ntwo")
    terminal.tmux("paste-buffer", "-p")
    terminal.shows("two")
    terminal.keys("Enter")
    terminal.shows("Allow shell")
    terminal.keys("y")
    terminal.shows("running shell")
    terminal.keys("Escape")
    terminal.shows("Interrupted.")
    terminal.keys("Go on.", "Enter")
    terminal.shows("All done.")
    terminal.keys("half a thought")
    terminal.shows("half a thought")
    terminal.keys("C-q")
    printed = terminal.ends(0)
    assert "memex resume s1 --tui" in printed and "Not sent: half a thought" in printed
    assert "one\ntwo" in server.seen[0].text


@pytest.mark.slow
def test_the_chat_opens_on_a_task_lends_the_terminal_and_leaves_its_answer(
    project, terminal, serve
):
    server = serve("The first answer.", "The second answer.")
    terminal.start(f'{MEMEX} "fix the bug" {shlex.join(server.flags("openai"))}')
    terminal.shows("The first answer.")
    wait_until(lambda: terminal.tmux("display", "-p", "#{pane_title}") == "memex: fix the bug\n")
    terminal.keys("/exit", "Enter")
    assert "The first answer." in terminal.ends(0)
    terminal.start(f"OPENAI_API_KEY=made-up EDITOR='sed -i s/draft/edited/' {MEMEX} --continue")
    terminal.shows("1 step")
    terminal.keys("a draft", "C-g")
    terminal.shows("a edited")
    terminal.keys("Enter")
    terminal.shows("The second answer.")
    terminal.keys("C-q")
    assert "Session s1" in terminal.ends(0)
