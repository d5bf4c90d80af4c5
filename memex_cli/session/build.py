"""Wire an agent: its tools, its policies in their order, and the fixed part of its requests.

This is where a new built-in tool or policy is listed.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.core.calls import CallPipeline
from memex_cli.core.guards import AskAgain, Limits
from memex_cli.core.loop import Agent
from memex_cli.core.policies import Policies
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.core.tracking.tracker import Tracker
from memex_cli.errors import UsageError
from memex_cli.events import Configured, ToolSchema
from memex_cli.hooks.dispatch import Dispatcher
from memex_cli.hooks.policy import Hooks
from memex_cli.memory.compaction.compactor import Compactor
from memex_cli.memory.compaction.working_set import Disk
from memex_cli.memory.side_model import SideModel
from memex_cli.models.choose import SelectedModel
from memex_cli.models.seeing import WithImages
from memex_cli.models.small import setup as small
from memex_cli.permissions.gate import Gate
from memex_cli.protocols import Model, OnDelta, Tool
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.session.conventions import Conventions
from memex_cli.session.environment import TellEnvironment
from memex_cli.session.guidance import Guidance
from memex_cli.session.memory import MemorySetup
from memex_cli.session.planning import TellMode
from memex_cli.session.prompting import system_prompt, tools_for
from memex_cli.session.resolve import RunConfig
from memex_cli.text import readable
from memex_cli.tools.changed_tests import ChangedTests
from memex_cli.tools.check import Check
from memex_cli.tools.files import Files
from memex_cli.tools.mcp.server import ServerConnection
from memex_cli.tools.mcp.toolset import McpToolset
from memex_cli.tools.read import Reader
from memex_cli.tools.shell import JobNews, Shell
from memex_cli.workspace import trust
from memex_cli.workspace.overview import overview

_LONGEST_SOURCE = 1_000_000  # Characters.


@dataclass(frozen=True)
class AgentSpec:
    """What sets one agent apart from the next. The default is what `memex run` has."""

    prompt: str = ""  # In place of the profile's system prompt.
    tools: Callable[[Sandbox], Sequence[Tool]] = lambda sandbox: ()  # Beside the built-in ones.
    policies: Sequence[Policy] = ()  # Asked once `--check` has passed, and before the memory.
    first_policies: Sequence[Policy] = ()  # Asked before all others.
    limits: Limits | None = None  # To count over several runs. By default, the settings' afresh.
    actor: Model | None = None  # Takes the steps in the model's place, with no guide.
    is_conversing: bool = False  # A message may be only a question, which `--check` lets pass.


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
    on_delta: OnDelta


async def build_agent(spec: AgentSpec, run: Equipment, stack: AsyncExitStack) -> Agent:
    """Build an agent and record its setup. What it opens is closed with `stack`."""
    recorder = run.recorder
    settings = run.config.settings
    profile = run.selected.profile
    sandbox = run.shell.sandbox
    memory = MemorySetup(recorder, run.config.repository, settings, run.selected, run.on_delta)
    tracker = Tracker(recorder, sandbox)
    files = Files(sandbox, recorder.redactor, tracker)
    reader = Reader(sandbox, recorder.redactor, numbers_lines=profile.name == "standard")
    model = WithImages(run.model, recorder.store.blob)

    every_tool = [*run.shell.tools(), *reader.tools(), *files.tools(), *memory.tools]
    built_in = tools_for(profile, every_tool)
    own_tools = _require_unique_names([*built_in, *spec.tools(sandbox)])
    toolset = McpToolset(run.servers, own_tools, recorder, run.on_delta)
    _record_setup(run, spec.prompt or system_prompt(profile, settings.policy), toolset.schemas)

    tests = ChangedTests(settings.check or "", recorder, run.checkpoints.shadow)
    check = None
    if settings.check and not settings.plan:
        check = Check(settings.check, recorder, run.shell, run.checkpoints, spec.is_conversing)
    actor, aids = small.guided(
        model,
        profile,
        recorder=recorder,
        sandbox=sandbox,
        files=files,
        checkpoints=run.checkpoints,
        check=check,
        on_delta=run.on_delta,
    )
    hooks = await _hooks(run, toolset.tools)
    # memex opens no file by itself that a policy or a hook might have kept from the model.
    is_guarded = spec.policies or spec.first_policies or run.dispatcher.of("PreToolUse", "Read")
    compaction = memory.compaction(model, Disk(partial(_current_text, run, files), not is_guarded))
    if isinstance(compaction, Compactor):
        compaction.before_compaction = hooks.before_compaction
    conventions = run.conventions
    members = [*spec.first_policies, run.limits, run.gate, toolset, *aids]
    if not profile.is_brief:
        members += [TellEnvironment(recorder, run.gate, run.shell.keeps_jobs, settings.check or "")]
    members += [
        TellMode(recorder, settings.plan),
        Guidance(conventions.instructions, conventions.skills, run.config.repository, recorder),
        AskAgain(),
        JobNews(run.shell, recorder),
        compaction,
        run.gate.refusals,
    ]
    if check:  # A check that fails is better evidence than a reminder, so it has the first word.
        members += [check, tests]
    members += [hooks, *spec.policies]
    members += memory.advisers(await memory.connect(stack, run.memory_model), run.limits)
    members += [tracker, run.shell]

    policies = Policies(recorder, members)
    calls = CallPipeline(recorder, toolset.tools, policies, run.gate, run.checkpoints, tracker)
    return Agent(recorder, spec.actor or actor, calls, policies, run.on_delta, tests.paths)


async def _hooks(run: Equipment, tools: Mapping[str, Tool]) -> Hooks:
    settings = run.config.settings
    recorder = run.recorder
    run.dispatcher.load(run.config.repository, run.conventions.programs, settings.keep_env)
    modes = {"ask": "default", "edits": "acceptEdits", "all": "bypassPermissions"}
    await run.dispatcher.begin(
        session=f"{recorder.store.uuid}-s{recorder.session}",
        model=run.selected.name,
        mode="plan" if settings.plan else modes[settings.approve],
    )
    hooks = Hooks(run.dispatcher, recorder, run.checkpoints, tools, run.on_delta)
    if run.gate.ask:
        run.gate.ask = hooks.around(run.gate.ask)
    return hooks


def _current_text(run: Equipment, files: Files, name: str) -> str:
    """Return a project file's text, if `read_file` would show it with no question asked."""
    if not run.gate.lets_memex_read(name):
        return ""
    text = files.text_of(name)
    return run.recorder.redactor.text(text) if len(text) <= _LONGEST_SOURCE else ""


def _require_unique_names(tools: list[Tool]) -> list[Tool]:
    for name, count in Counter(tool.schema.name for tool in tools).items():
        if count > 1:
            raise UsageError(f"There is already a tool named {name}.")
    return tools


def _record_setup(run: Equipment, system: str, tools: tuple[ToolSchema, ...]) -> None:
    recorder = run.recorder
    repository = run.config.repository
    listing = ""
    if run.selected.profile.listing != "none":
        is_deep = run.selected.profile.listing == "deep"
        listing = overview(repository, recorder.context.setup.overview, is_deep)
    setup = Configured(
        model=run.selected.name,
        budget=run.selected.budget,
        policy=run.config.settings.policy,
        system=system,
        tools=tools,
        overview=listing,
        instructions=run.conventions.instructions.opening(run.selected.budget),
        skills=""
        if run.selected.profile.is_brief
        else run.conventions.skills.listing(run.selected.budget),
        root=readable(str(repository.root)),
        folder=readable(str(repository.folder.relative_to(repository.root))),
        flags=dict(run.config.flags),
        worktree=repository.worktree,
        branch=repository.branch,
        sees_images=run.selected.profile.sees_images,
    )
    recorder.record(setup)
    if not run.config.is_experiment:
        trust.vouch(repository, recorder.store.uuid, recorder.context.setup)
