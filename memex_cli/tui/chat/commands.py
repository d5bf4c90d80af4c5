"""The commands that start with a slash."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from memex_cli.core.loop import AgentCommand
from memex_cli.core.undo import Undo
from memex_cli.errors import UsageError, guess
from memex_cli.events import Pinned, Reply, SideCall, UserMessage
from memex_cli.events.usage import Bill
from memex_cli.memory.compaction.pins import Pins
from memex_cli.memory.records import Record
from memex_cli.models.catalog import USUAL_BUDGET
from memex_cli.permissions.gate import Answer
from memex_cli.prompts import prompt
from memex_cli.session import planning
from memex_cli.session.chat import Chat
from memex_cli.session.commands import Compact, Pin, UndoChanges
from memex_cli.session.thread import Runner
from memex_cli.text import printable
from memex_cli.tui import amending
from memex_cli.tui.chat import reports
from memex_cli.tui.chat.conversation import Conversation
from memex_cli.tui.chat.editor import Editor
from memex_cli.tui.chat.status import Status
from memex_cli.tui.host import Host
from memex_cli.tui.screens.diff import DiffScreen
from memex_cli.tui.screens.messages import MessagesScreen
from memex_cli.tui.screens.picker import PickerScreen
from memex_cli.tui.screens.question import QuestionScreen, about_undo
from memex_cli.workspace.conventions.skills import INVOCATION, Skills


class Controls(Protocol):
    """What a command may use of the chat's screen."""

    app: Host
    chat: Chat
    runner: Runner
    conversation: Conversation
    status: Status
    editor: Editor
    skills: Skills
    is_busy: bool

    def submit(self, *commands: AgentCommand) -> None: ...
    def send(self, text: str, *more: AgentCommand) -> None: ...
    def require_idle(self) -> None: ...
    def require_session(self) -> int: ...
    async def open(self, session: int | None) -> None: ...
    async def connect(self) -> None: ...
    async def put_to_user(self, dialog: Callable[[], QuestionScreen]) -> Answer: ...


_LISTED_FACTS = 50
Handler = Callable[[Controls, str], Awaitable[None]]
_ALIASES = {"/exit": "/quit", "/clear": "/new", "/rewind": "/back"}
_TAKE_LINES = ("/plan", "/accept", "/compact")


@dataclass(frozen=True)
class Command:
    usage: str
    about: str
    run: Handler


COMMANDS: dict[str, Command] = {}


def _command(usage: str, about: str) -> Callable[[Handler], Handler]:
    def register(run: Handler) -> Handler:
        COMMANDS[usage.split()[0]] = Command(usage, about, run)
        return run

    return register


def usages_of(skills: Skills) -> dict[str, str]:
    """Return what each skill and command file does, by its usage. memex's own commands win."""
    usable = (one for one in skills.found.values() if one.is_for_user)
    return {
        f"/{one.name} {one.hint}".strip(): one.description
        for one in usable
        if f"/{one.name}" not in (*COMMANDS, *_ALIASES)
    }


def all_usages(skills: Skills) -> dict[str, str]:
    own = {command.usage: command.about for command in COMMANDS.values()}
    return (
        own | {alias: f"The same as {name}" for alias, name in _ALIASES.items()} | usages_of(skills)
    )


async def obey(screen: Controls, text: str) -> bool:
    """Run the text if it is a command, and say whether it was one."""
    match = INVOCATION.fullmatch(text)
    if not match:
        return False
    name = _ALIASES.get(f"/{match[1]}", f"/{match[1]}")
    argument = (match[2] or "").strip()
    command = COMMANDS.get(name)
    skills = usages_of(screen.skills)
    if not command and any(usage.split()[0] == name.lower() for usage in skills):
        return False  # The agent loads it, as it does for `memex run`.
    if "\n" in text and name not in _TAKE_LINES:  # It is a paste that starts with a path.
        return False
    if not command:
        known = [*COMMANDS, *_ALIASES, *(usage.split()[0] for usage in skills)]
        why = screen.skills.faults.get(match[1]) or guess(name, known).strip()
        advice = "To send it as a message, start it with a space."
        raise UsageError(" ".join(filter(None, [f"There is no command {name}.", why, advice])))
    needs = command.usage.partition(" ")[2]
    if (argument and not needs) or (not argument and needs[:1].isupper()):
        raise UsageError(f"Write it as: {command.usage}")
    await command.run(screen, argument)
    return True


@_command("/plan [TASK|off]", "Have a plan made first, with nothing changed")
async def _plan(screen: Controls, task: str) -> None:
    screen.require_idle()
    is_on = task != "off" and bool(task or not screen.chat.config.settings.plan)
    await screen.runner.call(screen.chat.change(plan=is_on))
    await screen.connect()
    if is_on and task not in ("", "on"):
        screen.send(task)
    elif is_on:
        await screen.conversation.note("Plan mode: the agent reads, and changes nothing.")
    else:
        await screen.conversation.note("Plan mode is off.")


@_command("/accept [MESSAGE]", "Accept the plan, and start the work")
async def accept(screen: Controls, message: str) -> None:
    screen.require_idle()
    if not planning.proposal(screen.app.store, screen.require_session()):
        raise UsageError("There is no plan to accept. /plan TASK has one made.")
    await screen.runner.call(screen.chat.change(plan=False))
    await screen.connect()
    if not planning.is_acceptance(message):
        message = f"{planning.ACCEPTANCE} {message}".strip()
    screen.send(message, planning.KeepPlan())


@_command("/compact [KEEP]", "Move all but the last step out of the context; say what to keep")
async def _compact(screen: Controls, wish: str) -> None:
    screen.require_session()
    screen.submit(Compact(wish))


@_command("/context", "Show what fills the context")
async def _context(screen: Controls, _: str) -> None:
    await screen.conversation.note(reports.context(screen.app.store, screen.require_session()))


@_command("/pin [INDEX]", "Keep a record in the context through compactions, or list the pins")
async def _pin(screen: Controls, index: str) -> None:
    session = screen.require_session()
    if index:
        screen.submit(Pin(index))
    else:
        pins = Pins(screen.app.store.of_type(session, Pinned)).standing
        lines = [f"{source} {pin.origin}" for source, pin in pins.items()]
        await screen.conversation.note("\n".join(lines) or "Nothing is pinned.")


@_command("/unpin INDEX", "Let a pinned record go at the next compaction")
async def _unpin(screen: Controls, index: str) -> None:
    screen.require_session()
    screen.submit(Pin(index, is_pinned=False))


def _setting(name: str, when: str) -> Handler:
    """Make the handler that shows or changes a setting. `when` is added during a run."""

    async def run(screen: Controls, value: str) -> None:
        if value:
            await screen.runner.call(screen.chat.change(**{name: value}))
            await screen.connect()
        now = screen.status.model if name == "model" else getattr(screen.chat.config.settings, name)
        later = when if value and screen.is_busy else ""
        await screen.conversation.note(f"{name.capitalize()}: {now or 'not set'}{later}.")

    return run


_LATER = ", once this run ends"
_command("/model [NAME]", "Show or change the model")(_setting("model", _LATER))
_command("/effort [LEVEL]", "How much it reasons: none to max")(_setting("effort", _LATER))
_command("/approve [MODE]", "What runs unasked: ask, edits or all")(_setting("approve", ""))


@_command("/network [on|off]", "Let every command use the network, for this session")
async def _network(screen: Controls, value: str) -> None:
    if value not in ("", "on", "off"):
        raise UsageError("Write it as: /network [on|off]")
    if value:
        await screen.runner.call(screen.chat.change(network=value == "on"))
        await screen.connect()
    await screen.conversation.note(f"Network: {'on' if screen.chat.has_network else 'off'}.")


@_command("/jobs [stop INDEX]", "List the commands that are still running, or end one")
async def _jobs(screen: Controls, given: str) -> None:
    verb, _, name = given.partition(" ")
    if verb not in ("", "stop"):
        raise UsageError("Write it as: /jobs [stop INDEX]")
    if verb:
        running = [index for index, _ in screen.chat.jobs]
        meant = [index for index in running if name.strip() in ("", index, str(index.number))]
        if len(meant) != 1:
            raise UsageError(f"Name one of the jobs that run: {', '.join(running) or 'none does'}.")
        await screen.runner.call(screen.chat.stop_job(meant[0]))
        await screen.conversation.note(f"Stopped {meant[0]}.")
    else:
        await screen.conversation.note(reports.jobs(screen.chat))


@_command("/undo [INDEX|--step] [--all]", "Take back the work on your last message")
async def _undo(screen: Controls, given: str) -> None:
    async def confirm(plan: Undo) -> bool:
        return await screen.put_to_user(lambda: about_undo(plan)) == "yes"

    screen.require_session()
    screen.require_idle()
    words = given.split()
    index = " ".join(word for word in words if word not in ("--all", "--step", "--turn"))
    screen.submit(UndoChanges(index, confirm, "--all" in words, "--step" in words))


@_command("/back", "Go back to an earlier message and edit it, in a fork")
async def back(screen: Controls, _: str) -> None:
    async def confirm(plan: Undo) -> bool:
        title = "Also take back what the agent has changed since?"
        return await screen.put_to_user(lambda: about_undo(plan, title)) == "yes"

    screen.require_idle()
    session = screen.require_session()
    messages = [one for one in screen.app.store.of_type(session, UserMessage) if not one.erased]
    if not messages:
        raise UsageError("There is no message to go back to.")
    chosen = await screen.app.push_screen_wait(MessagesScreen(messages))
    if chosen:
        await screen.open(await screen.runner.call(screen.chat.fork_before(chosen, confirm)))
        is_planning = planning.is_on(screen.app.store, screen.require_session())
        await screen.runner.call(screen.chat.change(plan=is_planning))
        await screen.connect()
        screen.editor.put(printable(chosen.text))
        await screen.conversation.note(
            f"This is a fork from before {chosen.index}. s{session} is kept."
        )


@_command("/review [FOCUS]", "Have a sub-agent review the session's diff against your words")
async def _review(screen: Controls, focus: str) -> None:
    screen.send(f"/review {focus}".strip())  # A command file of that name takes it instead.


@_command("/diff", "Show what the agent has changed")
async def _diff(screen: Controls, _: str) -> None:
    screen.app.push_screen(DiffScreen(screen.require_session()))


@_command("/copy [INDEX]", "Copy the last reply, or a record")
async def _copy(screen: Controls, index: str) -> None:
    session = screen.require_session()
    store = screen.app.store
    if index:
        screen.app.copy(Record.read(store, store.resolve(index, session)).text)
    else:
        reply = store.latest(session, Reply)
        screen.app.copy(reply.text if isinstance(reply, Reply) else "")


@_command("/remember TEXT", "Save a fact or a rule for later sessions")
async def _remember(screen: Controls, text: str) -> None:
    memory = amending.remember(screen.app, text)
    if memory:
        await screen.conversation.note(memory.line, "memory")


@_command("/facts", "List what is remembered; open one to correct it")
async def _facts(screen: Controls, _: str) -> None:
    lines = [memory.line for memory in screen.app.longterm.standing()]
    if len(lines) > _LISTED_FACTS:
        lines = ["`memex facts` lists the older ones.", *lines[-_LISTED_FACTS:]]
    await screen.conversation.note("\n".join(lines) or "Nothing is remembered yet.", "memory")


@_command("/forget INDEX", "Erase a record or a memory, and all that was derived from it")
async def _forget(screen: Controls, index: str) -> None:
    screen.require_idle()
    screen.app.forget(index, screen.chat.session)


@_command("/resume [SESSION]", "Go on with another session")
async def _resume(screen: Controls, name: str) -> None:
    screen.require_idle()
    if name:
        await screen.open(screen.app.store.session(name).id)
        return
    chosen = await screen.app.push_screen_wait(PickerScreen(screen.chat.session))
    if chosen:
        await screen.open(chosen)


@_command("/new", "Start a new session")
async def _new(screen: Controls, _: str) -> None:
    screen.require_idle()
    await screen.open(None)


@_command("/cost", "Show the tokens and the cost of this session")
async def _cost(screen: Controls, _: str) -> None:
    session = screen.require_session()
    calls = screen.app.store.of_type(session, Reply, SideCall)
    bill = Bill(event for event in calls if event.index.session == session)
    roles = bill.roles if len(bill.roles) == 1 else bill.roles | {"in all": bill.total}
    await screen.conversation.note("\n".join(f"{r}: {s.describe()}" for r, s in roles.items()))


@_command("/status", "Show the settings, and the set-up that is loaded or skipped")
async def _status(screen: Controls, _: str) -> None:
    terms = screen.chat, screen.status.model, screen.status.budget or USUAL_BUDGET
    await screen.conversation.table(await asyncio.to_thread(reports.status, *terms))


@_command("/mcp", "Show the MCP servers, and how each stands")
async def _mcp(screen: Controls, _: str) -> None:
    await screen.conversation.note(reports.servers(screen.chat))


@_command("/init", "Have the agent write an AGENTS.md for this repository")
async def _init(screen: Controls, _: str) -> None:
    screen.send(prompt("init"))


@_command("/help", "Show the keys and these commands")
async def _help(screen: Controls, _: str) -> None:
    await screen.app.run_action("help")


@_command("/quit", "Leave; the session can be resumed")
async def _quit(screen: Controls, _: str) -> None:
    await screen.app.run_action("quit")
