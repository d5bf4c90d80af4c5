"""What an agent is built from: its spec, and the equipment that a runtime has ready."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.core.limits import Limits
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.events import Event
from memex_cli.hooks.dispatch import Dispatcher
from memex_cli.memory.side_model import SideModel
from memex_cli.models.choose import SelectedModel
from memex_cli.permissions.gate import Ask, Gate
from memex_cli.protocols import Model, OnDelta, Tool
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.session.conventions import Conventions
from memex_cli.session.resolve import RunConfig
from memex_cli.tools.mcp.server import ServerConnection
from memex_cli.tools.shell import Shell
from memex_cli.workspace.conventions.agents import AgentKind


@dataclass(frozen=True)
class AgentSpec:
    """What sets one agent apart from the next. The default is what `memex run` has."""

    prompt: str = ""  # In place of the profile's system prompt.
    tools: Callable[[Sandbox], Sequence[Tool]] = lambda sandbox: ()  # Beside the built-in ones.
    policies: Sequence[Policy] = ()  # Asked once `--check` has passed, and before the memory.
    first_policies: Sequence[Policy] = ()  # Asked before all others.
    limits: Limits | None = None  # To count over several runs. By default, the settings' afresh.
    actor: Model | None = None  # Takes the steps in the model's place, with no guide.
    is_chat: bool = False  # The user is there, and can answer what the model asks.
    is_conversing: bool = False  # A message may be only a question, which `--check` lets pass.
    kind: AgentKind | None = None  # Of a sub-agent. Its `limits` hold beside its parent's.


@dataclass(frozen=True, kw_only=True)
class Equipment:
    """What a `Runtime` has ready for one run."""

    config: RunConfig
    selected: SelectedModel
    model: Model
    memory_model: Model | SideModel  # Serves the memory, unless the settings name another.
    recorder: Recorder
    shell: Shell
    checkpoints: Checkpoints
    gate: Gate
    limits: Limits
    servers: Sequence[ServerConnection]
    conventions: Conventions
    dispatcher: Dispatcher
    ask: Ask | None
    on_delta: OnDelta
    on_child: Callable[[Event], None]  # Gets the events of sub-agents.
