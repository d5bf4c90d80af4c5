"""One frozen record for each type of event.

To add one, define it here and list it in `Event`. The type check then names each place that must
handle it. `memex forget` empties every field that is not marked as `Kept`, so a new field cannot
outlive it by accident.
"""

from typing import Annotated, Any, Literal

from msgspec import Struct

from memex_cli.events.erasure import ERASED, Kept, OnErasure, Words
from memex_cli.events.values import (
    Call,
    Cursor,
    GitChange,
    Index,
    Output,
    Part,
    PlanItem,
    Snapshot,
    ToolSchema,
    Usage,
)


class _Record(Struct, frozen=True, kw_only=True, tag_field="type"):
    index: Kept[Index] = Index()  # Its address, which the store sets.
    time: Kept[float] = 0.0  # When the store took it, in seconds since the epoch.
    sources: Kept[tuple[Index, ...]] = ()  # The records that it rests on or was made from.
    erased: bool = False  # The user had it forgotten, and only its shape is left.


class Configured(_Record, frozen=True, tag="configured"):
    """The fixed part of every later request, and the terms that it is sent under."""

    model: Kept[str]
    budget: Kept[int]
    policy: Kept[str]
    system: str
    tools: tuple[ToolSchema, ...]
    overview: str = ""
    instructions: str = ""
    root: str = ""
    folder: str = ""  # Where commands run, from the root.
    flags: dict[str, Any] = {}  # The options that were given, which `resume` keeps.
    worktree: str = ""  # Git's name for a linked worktree; empty for the main one.
    branch: str = ""
    sees_images: Kept[bool] = False
    skills: str = ""  # The list of those that the model may load.


class Environment(_Record, frozen=True, tag="environment"):
    """A snapshot of where the agent works: the date, git's state, the project and the sandbox."""

    facts: dict[str, str]  # All of them, each under its label.
    told: tuple[str, ...] = ()  # The labels of those that are news since the last snapshot.

    @property
    def is_whole(self) -> bool:
        return len(self.told) == len(self.facts)

    @property
    def text(self) -> str:
        return "\n".join(f"{label}: {self.facts[label]}" for label in self.told)


class UserMessage(_Record, frozen=True, tag="user_message"):
    """What the user typed."""

    text: Words
    preview: str = ""  # What the model is shown instead, if the text is too long for the context.


class Attached(_Record, frozen=True, tag="attached"):
    """Piped input or an image that came with the message before it. It gives no orders."""

    output: Output


# Only stores of format 1 hold `ambiguous`, `announced` and `looping`.
Ending = Literal["complete", "cut", "garbled", "ambiguous", "announced", "looping", "refused"]


class Reply(_Record, frozen=True, tag="reply"):
    """One answer from the model. It opens a step."""

    text: Words
    calls: tuple[Call, ...] = ()
    ending: Kept[Ending] = "complete"
    reasoning: str = ""
    native: dict[str, Any] = {}  # The provider's opaque blocks, sent back as received.
    raw: str = ""  # The whole text, if calls were parsed out of it.
    usage: Kept[Usage] = Usage()
    step: Kept[int] = 0
    counted: Kept[int] = 0  # Our own count of the request, to calibrate against `usage.input`.


class CallStarted(_Record, frozen=True, tag="call_started"):
    """A call is about to run. It is recorded before any effect, so that a crash leaves a trace."""

    call_id: Kept[str]
    tool: Kept[str]
    subject: str
    snapshot: Snapshot | None = None  # The files just before it, if it can change them.


class ToolResult(_Record, frozen=True, tag="tool_result"):
    """The outcome of a call. Every call gets one, even if it never ran."""

    call_id: Kept[str]
    tool: Kept[str]
    output: Output


class Checked(_Record, frozen=True, tag="checked"):
    """A run of the user's check command."""

    output: Output


class JobEnded(_Record, frozen=True, tag="job_ended"):
    """The end of a job, and what it had printed unread. The model sees one that has a header."""

    output: Output


class UserCommand(_Record, frozen=True, tag="user_command"):
    """A command that the user ran in the chat. The model sees its output too."""

    output: Output


class Notice(_Record, frozen=True, tag="notice"):
    """Words from memex to the model."""

    text: Words
    tool: Kept[str] = ""  # The one that they tell it to call next.


class Instructed(_Record, frozen=True, tag="instructed"):
    """Instructions that came in the course of the work. Compactions carry the latest of a name."""

    kind: Kept[Literal["instructions", "rules", "skill", "command", "mode"]]
    name: str  # Of their file, skill, command or mode.
    text: Words
    in_view: bool = False  # The model has just read them itself.


class HookRan(_Record, frozen=True, tag="hook_ran"):
    """What one of the user's hooks had to say."""

    hook: Kept[str]  # Its event, such as `PostToolUse`.
    text: Words = ""  # For the model.
    note: str = ""  # For the user.


NEAR_BUDGET = "budget"
"""The author of the reminder that a compaction is near. That ends it, and it is no advice."""


class Reminder(_Record, frozen=True, tag="reminder"):
    """What the memory pass tells the model. Its sources are the indices that it rests on."""

    text: Words
    author: Kept[str]  # The name of a rule, or `model`.
    trigger: Kept[str]  # What set the pass off.
    subject: str = ""  # Its author speaks of this once.
    transient: bool = False  # It leaves the context with the next reply, which is a reset.
    files: dict[str, str] = {}  # Those that it says have changed, with their new digests.


class Silence(_Record, frozen=True, tag="silence"):
    """The memory pass had cause to speak, and did not. The model never sees this."""

    reason: Words
    author: Kept[str]
    trigger: Kept[str]


BankPart = Literal["status", "knowledge", "procedural"]


class BankEdit(_Record, frozen=True, tag="bank_edit"):
    """Adds `text` to the memory agent's bank under this event's index, or removes an entry."""

    part: Kept[BankPart]
    text: Words = ""
    removes: Kept[Index | None] = None


class Pinned(_Record, frozen=True, tag="pinned"):
    """The user wants its source kept in the context through compactions, or no longer does."""

    is_pinned: Annotated[bool, OnErasure(False)] = True
    text: Words = ""  # What is kept of it.
    origin: str = ""
    in_view: bool = False  # The model could see the text already. A later fold could not tell.


class Block(_Record, frozen=True, tag="block"):
    """Evidence that the model named, or a file that a tool returned. An image is shown to it."""

    name: str
    output: Output


class Summary(_Record, frozen=True, tag="summary"):
    """The model's own account of its progress."""

    text: Words


class Checklist(_Record, frozen=True, tag="checklist"):
    """The model's checklist, whole. A session's latest stands for it."""

    items: tuple[PlanItem, ...]

    @property
    def text(self) -> str:
        return "\n".join(map(str, self.items))

    @property
    def tally(self) -> str:
        done = sum(item.status == "done" for item in self.items)
        return f"{done} of {len(self.items)} done"


class SideCall(_Record, frozen=True, tag="side_call"):
    """A model call that is not a step."""

    role: Kept[str]
    text: Words
    usage: Kept[Usage]
    prompt: str = ""  # What it was asked, unless that was the context itself.


Cause = Literal["budget", "overflow", "model", "step", "user", "erasure", "client", "resume"]
DEFERRED = "deferred"  # The name of the part that stands in for an imported session's handover.


class Compacted(_Record, frozen=True, tag="compacted"):
    """A reset: `parts` replace the events numbered below `cut`."""

    cause: Kept[Cause]
    parts: Annotated[tuple[Part, ...], OnErasure((Part("erased", ERASED),))]
    cut: Kept[int]
    shortened: dict[int, str] = {}  # New text for kept outputs, by event number.
    clipped: Kept[dict[int, int]] = {}  # The longest string left in kept replies, by event number.
    step: Kept[int] = 0  # This and `scale` let a fold start here.
    scale: Kept[float] = 1.0
    tokens_before: Kept[int] = 0
    tokens_after: Kept[int] = 0

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts)

    @property
    def is_deferred(self) -> bool:
        return any(part.name == DEFERRED for part in self.parts)


Doubt = Literal["", "command", "session", "job", "crash", "later"]
"""Why a change may not be the agent's: its command cannot have made it, another session or a job
may have, memex died at an unknown time during the call, or it came after memex died."""


class FilesChanged(_Record, frozen=True, tag="files_changed"):
    """What a call, the check or an undo changed, as two trees among the checkpoints."""

    files: tuple[str, ...]
    before: str
    after: str
    step: Kept[int] = 0
    unsaved: tuple[str, ...] = ()  # Those of `files` whose content one of the trees lacks.
    uncertain: bool = False  # It was found only after memex had died.
    undoes: tuple[Index, ...] = ()
    doubt: Doubt = ""
    moved: bool = False  # They came with the move of HEAD in the event just before this one.
    lost: tuple[str, ...] = ()  # What was overwritten or deleted, and is in no checkpoint.


class GitChanged(_Record, frozen=True, tag="git_changed"):
    """What a call, the check or an undo did to git's own state, as two trees of checkpoints."""

    changes: tuple[GitChange, ...]
    before: str
    after: str
    step: Kept[int] = 0
    undoes: tuple[Index, ...] = ()
    doubt: Doubt = ""


Author = Literal["user", "team", "agent", "tool"]


class Remembered(_Record, frozen=True, tag="remembered"):
    """A long-term memory. Only the words of the `user` and the `team` can be rules."""

    text: Words
    author: Kept[Author]
    kind: Kept[Literal["fact", "insight"]] = "fact"
    operation: Kept[Literal["remember", "add", "update", "import", "trust"]] = "remember"
    number: Kept[int] = 0  # The 12 of `f12`. The store sets it.
    topic: str = ""
    task: str = ""  # The one that it came from, by which later tasks find it.
    files: dict[str, str] = {}  # Those that it rests on, from the root, with their hashes.
    supersedes: Kept[int | None] = None
    expires: float | None = None
    store: Kept[str] = ""  # The UUID of the store of its sources, if that is another.
    # Of its text, salted. It outlives erasure, so an import can pass it over.
    digest: Kept[str] = ""


class Retired(_Record, frozen=True, tag="retired"):
    """The memory of that number is no longer recalled. Its history stays."""

    number: Kept[int]
    reason: Words


class Episode(_Record, frozen=True, tag="episode"):
    """What became of a session so far, as code tells it. A session's latest stands for it."""

    goal: Words
    approach: str
    outcome: str
    check: str = ""
    fixes: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        fields = {
            "Goal": self.goal,
            "Approach": self.approach,
            "Outcome": self.outcome,
            "Check": self.check,
        }
        lines = [f"{name}: {text}" for name, text in fields.items() if text]
        return "\n".join([*lines, *(f"Fixed: {fix}" for fix in self.fixes)])


class Learned(_Record, frozen=True, tag="learned"):
    """A model has drawn its lessons from the session's events up to this number."""

    until: Kept[int]


class Recalled(_Record, frozen=True, tag="recalled"):
    """The memories that bear on a request: a line for each of its sources."""

    lines: tuple[str, ...]

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


class Imported(_Record, frozen=True, tag="imported"):
    """The events before this one came from another agent's recording."""

    format: Kept[str]
    model: Kept[str]
    # A salted hash of the recording's own id and start, or empty if it has neither.
    identity: Kept[str]
    # A short hash for each of its events, by which a later import finds what is new.
    prints: Kept[str]
    # The position among them of the last reply, which may have been unfinished.
    last_step: Kept[int] = 0
    start: Kept[int] = (
        0  # The position of the first of `prints`. Those before it are in `previous`.
    )
    previous: Kept[Index | None] = None
    cursor: Kept[Cursor | None] = None
    name: Kept[str] = ""  # A salted hash of its id alone, by which a sub-agent's names its parent.
    used: Kept[Usage | None] = None  # What imports have counted so far of the agent's own usage.
    edition: Kept[int] = 0  # Of the readers. Another may find other events in the same recording.
    is_live: Kept[bool] = False  # The agent was still at work, so no episode was recorded.

    @property
    def text(self) -> str:
        return f"from {self.format}, with {self.model}" if self.model else f"from {self.format}"


class Forked(_Record, frozen=True, tag="forked"):
    """The first event of a fork. Its source is the last event that it inherits."""

    step: Kept[int]


class Delegated(_Record, frozen=True, tag="delegated"):
    """The first event of a child session. The message after it is its parent's, not the user's."""

    agent: str  # The kind of sub-agent.
    call_id: Kept[str] = ""  # The parent's call that began it.
    step: Kept[int] = 0  # The parent's step.
    is_read_only: Kept[bool] = False

    @property
    def text(self) -> str:
        return f"to {self.agent}, read-only" if self.is_read_only else f"to {self.agent}"


class Damaged(_Record, frozen=True, tag="damaged"):
    """Stands in for an event that can no longer be read, and keeps its index taken."""

    was: Kept[str]

    @property
    def text(self) -> str:
        return f"{self.index} ({self.was.replace('_', ' ')}) is damaged in the store."


Reason = Literal["done", "failed", "misconfigured", "limit", "interrupted"]


class Stopped(_Record, frozen=True, tag="stopped"):
    """The last event of a run."""

    reason: Kept[Reason]
    message: str = ""
    session: Kept[str] = ""
    lost: tuple[str, ...] = ()  # What the run destroyed, or may have, that `undo` cannot restore.
    changed_tests: tuple[str, ...] = ()  # Files that the check rests on, and the agent changed.


Event = (
    Configured
    | Environment
    | UserMessage
    | Attached
    | Reply
    | CallStarted
    | ToolResult
    | Checked
    | JobEnded
    | UserCommand
    | Notice
    | Instructed
    | HookRan
    | Reminder
    | Silence
    | BankEdit
    | Pinned
    | Block
    | Summary
    | Checklist
    | SideCall
    | Compacted
    | FilesChanged
    | GitChanged
    | Remembered
    | Retired
    | Episode
    | Learned
    | Recalled
    | Imported
    | Forked
    | Delegated
    | Damaged
    | Stopped
)
WithOutput = ToolResult | Checked | JobEnded | UserCommand | Attached | Block
Changed = FilesChanged | GitChanged
# What a running account for people leaves out. It shows any other event, a new one too.
Bookkeeping = (
    Configured
    | Environment
    | CallStarted
    | Silence
    | BankEdit
    | Block
    | Summary
    | SideCall
    | Changed
    | Episode
    | Learned
    | Imported
    | Forked
    | Delegated
)


def type_of(event: Event | type[Event]) -> str:
    return str(event.__struct_config__.tag)
