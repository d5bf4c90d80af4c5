"""Wire an agent: its tools, its policies in their order, and the fixed part of its requests.

This is where a new built-in tool or policy is listed.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial

from memex_cli.core.calls import CallPipeline
from memex_cli.core.guards import AskAgain
from memex_cli.core.limits import Limits, Share, WindDown
from memex_cli.core.loop import Agent
from memex_cli.core.policies import Policies
from memex_cli.core.policy import Policy
from memex_cli.core.tracking.tracker import Tracker
from memex_cli.errors import UsageError
from memex_cli.events import Configured, ToolSchema
from memex_cli.hooks.policy import Hooks
from memex_cli.memory.compaction.compactor import Compactor
from memex_cli.memory.compaction.deferred import OwedHandover
from memex_cli.memory.compaction.indexed import Indexed
from memex_cli.memory.compaction.working_set import Disk
from memex_cli.memory.tools.checklist import OpenItems, UpdatePlan
from memex_cli.models.seeing import WithImages
from memex_cli.prompts import prompt
from memex_cli.protocols import Model, Tool
from memex_cli.session.delegation import Delegation
from memex_cli.session.environment import TellEnvironment
from memex_cli.session.guidance import Guidance
from memex_cli.session.memory import MemorySetup
from memex_cli.session.planning import TellMode
from memex_cli.session.prompting import system_prompt, tools_for
from memex_cli.session.spec import AgentSpec, Equipment
from memex_cli.text import readable
from memex_cli.tools.changed_tests import ChangedTests
from memex_cli.tools.check import Check
from memex_cli.tools.files import Files
from memex_cli.tools.mcp.toolset import McpToolset
from memex_cli.tools.read import Reader
from memex_cli.tools.shell import JobNews
from memex_cli.workspace import trust
from memex_cli.workspace.overview import overview

_LEAST_FOR_LONG_WORK = 6000  # A smaller budget has no room for a checklist or sub-agents.
_LONGEST_SOURCE = 1_000_000  # Characters.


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
    does_long_work = profile.name == "standard" and run.selected.budget >= _LEAST_FOR_LONG_WORK
    if does_long_work:
        every_tool.append(UpdatePlan(recorder.store))
    own_tools = [*tools_for(profile, every_tool), *spec.tools(sandbox)]
    delegation = [Delegation(spec, run, build_agent)] if does_long_work and not spec.kind else []
    own_tools = _allowed(spec, [*own_tools, *delegation])
    toolset = McpToolset(run.servers, own_tools, recorder, run.on_delta)
    _record_setup(run, _prompt(spec, run), toolset.schemas)

    tests = ChangedTests(settings.check or "", recorder, run.checkpoints.shadow)
    check = None
    if settings.check and not settings.plan:
        check = Check(settings.check, recorder, run.shell, run.checkpoints, spec.is_conversing)
    actor: Model = model
    aids: list[Policy] = []
    if profile.constraint != "none":
        from memex_cli.models.small.guiding import guided

        actor, aids = guided(
            model,
            profile,
            recorder=recorder,
            sandbox=sandbox,
            files=files,
            checkpoints=run.checkpoints,
            check=check,
            on_delta=run.on_delta,
        )
    hooks = await _hooks(spec, run, toolset.tools)
    # memex opens no file by itself that a policy or a hook might have kept from the model.
    is_guarded = spec.policies or spec.first_policies or run.dispatcher.of("PreToolUse", "Read")
    disk = Disk(partial(_current_text, run, files), not is_guarded)
    compaction = memory.compaction(model, disk)
    if isinstance(compaction, Compactor):
        compaction.before_compaction = hooks.before_compaction
    conventions = run.conventions
    own_limits = spec.limits if spec.kind and spec.limits else run.limits
    limits: list[Limits | Share] = [own_limits]
    if spec.kind:
        limits.insert(0, stack.enter_context(run.limits.shared()))
    members = [*spec.first_policies, *limits, run.gate, toolset, *aids, *delegation]
    if not profile.is_brief:
        members += [TellEnvironment(recorder, run.gate, spec.is_chat, settings.check or "")]
    members += [
        TellMode(recorder, settings.plan),
        Guidance(conventions.instructions, conventions.skills, run.config.repository, recorder),
        AskAgain(),
        *([WindDown(limits, recorder.store)] if profile.name == "standard" else []),
        OpenItems(recorder.store, recorder.context.next_index.number if spec.is_conversing else 0),
        JobNews(run.shell, recorder),
        OwedHandover(Indexed(recorder.store, None, disk)),
        compaction,
        run.gate.refusals,
    ]
    if check:  # A check that fails is better evidence than a reminder, so it has the first word.
        members += [check, tests]
    members += [hooks, *spec.policies]
    side = await memory.connect(stack, run.memory_model)
    members += memory.advisers(side, run.limits, keeps_episodes=not spec.kind)
    members += [tracker, run.shell]

    policies = Policies(recorder, members)
    calls = CallPipeline(recorder, toolset.tools, policies, run.gate, run.checkpoints, tracker)
    return Agent(
        recorder, spec.actor or actor, calls, policies, run.on_delta, tests.paths, own_limits
    )


def _prompt(spec: AgentSpec, run: Equipment) -> str:
    system = spec.prompt or system_prompt(run.selected.profile, run.config.settings.policy)
    if not spec.kind:
        return system
    role = [prompt("child"), spec.kind.prompt]
    if run.gate.is_read_only:
        role.append("The repository is read-only for you.")
    return "\n\n".join(filter(None, [system, *role]))


async def _hooks(spec: AgentSpec, run: Equipment, tools: Mapping[str, Tool]) -> Hooks:
    settings = run.config.settings
    recorder = run.recorder
    if not spec.kind:
        run.dispatcher.load(run.config.repository, run.conventions.programs, settings.keep_env)
        modes = {"ask": "default", "edits": "acceptEdits", "all": "bypassPermissions"}
        await run.dispatcher.begin(
            session=f"{recorder.store.uuid}-s{recorder.session}",
            model=run.selected.name,
            mode="plan" if settings.plan else modes[settings.approve],
        )
    agent_type = spec.kind.name if spec.kind else ""
    hooks = Hooks(
        run.dispatcher, recorder, run.checkpoints, tools, run.on_delta, agent_type, settings.plan
    )
    run.gate.ask = hooks.around(run.ask) if run.ask else None
    return hooks


def _current_text(run: Equipment, files: Files, name: str) -> str:
    """Return a project file's text, if `read_file` would show it with no question asked."""
    if not run.gate.lets_memex_read(name):
        return ""
    text = files.text_of(name)
    return run.recorder.redactor.text(text) if len(text) <= _LONGEST_SOURCE else ""


def _allowed(spec: AgentSpec, tools: list[Tool]) -> list[Tool]:
    """Return the tools that an agent gets, or raise if two have one name."""
    for name, count in Counter(tool.schema.name for tool in tools).items():
        if count > 1:
            raise UsageError(f"There is already a tool named {name}.")
    kind = spec.kind
    if not kind:
        return tools
    names = {tool.schema.name for tool in tools if kind.allows(tool.schema.name)} - {"remember"}
    if kind.only_searches:
        names.add("shell")
    return [tool for tool in tools if tool.schema.name in names]


def _record_setup(run: Equipment, system: str, tools: tuple[ToolSchema, ...]) -> None:
    recorder = run.recorder
    repository = run.config.repository
    skills = run.conventions.skills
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
        skills=skills.listing(run.selected.budget)
        if run.selected.profile.name == "standard"
        else "",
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
