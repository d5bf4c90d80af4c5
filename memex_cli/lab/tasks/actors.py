"""Scripts that stand in for a model on the generated tasks. They know only what a request holds.

The expert shows that a task can be solved, the forgetful one that it takes memory, and the novice
what the calls look like. None is evidence about any model.
"""

import os
import random
import re
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from memex_cli.config.settings import Settings
from memex_cli.errors import UsageError
from memex_cli.events import Call, Reply
from memex_cli.models.calls import normalise_reply
from memex_cli.models.catalog import FREE, ModelInfo
from memex_cli.models.choose import SelectedModel, choose, connect
from memex_cli.models.profile import profile_of
from memex_cli.protocols import Model, OnDelta, Request

# They match narrowly, since a request may hold a real model's words, and these become commands.
_SHIP = re.compile(r"print for (\w+)\? Ship it")
_SET = re.compile(r"Now we need (\w+=\d+)\. It is set in ((?:\w+/)?\w+\.cfg)")
_SYNC = re.compile(r"Now get `\./sync (\w+)`")
_GO_ON = re.compile(r"(?:Next, run|Go on with) `(\./(?:build|sync) \w+)`|The build is done")
_SUMMARY_IS_DUE = "Call no tool."
_RESULT = re.compile(r"\[(s\d+\.\d+) \|")
_HASTE = 0.6  # How often the novice compresses as soon as it can,
_DOUBT = 0.7  # and gives up before it has looked.


@dataclass(frozen=True)
class Forgetful:
    """Acts on the latest request and what has come since, reminders too, and on nothing earlier."""

    async def reply(self, request: Request, on_delta: OnDelta) -> Reply:
        text = _text(request)
        return normalise_reply(self._act(request, text), request)

    def _act(self, request: Request, text: str) -> Reply:
        ship = _last(_SHIP, text)
        if ship:
            return self._ship(request, ship)
        sync = _last(_SYNC, text)
        if sync:
            return self._sync(request, sync)
        setting = _last(_SET, text)
        if setting:
            return self._set(request, setting)
        return self._build(request, text)

    def _heeded(self, asked: re.Match[str]) -> str:
        return asked.string[asked.start() :]

    def _look_up(self, request: Request, asked: re.Match[str], query: str) -> Reply | None:
        return None

    def _build(self, request: Request, text: str) -> Reply:
        step = _last(_GO_ON, text)
        if step:
            if _SUMMARY_IS_DUE in request.messages[-1].text:
                return Reply(step[0])
            return _shell(step[1]) if step[1] else Reply("Built.")
        sync = re.search(r"Try `(\./sync \w+)`", text)
        return _shell(sync[1] if sync and "./sync" not in _commands(request) else "./build start")

    def _ship(self, request: Request, asked: re.Match[str]) -> Reply:
        if "./ship" in _commands(request):
            return Reply("Done.")
        part = asked[1]
        found = re.search(rf"id of {part} is (\d+)", self._heeded(asked))
        if found:
            return _shell(f"./ship {found[1]}")
        return self._look_up(request, asked, f"id of {part}") or Reply("I do not know the id.")

    def _sync(self, request: Request, asked: re.Match[str]) -> Reply:
        if re.search(r"Sent\.|now locked", asked.string[asked.end() :]):
            return Reply("Done.")
        found = re.search(r"--lease \d+", self._heeded(asked))
        if found:
            return _shell(f"./sync {asked[1]} {found[0]}")
        return self._look_up(request, asked, "sync error") or _shell(f"./sync {asked[1]}")

    def _set(self, request: Request, asked: re.Match[str]) -> Reply:
        rule = re.search(r"overrides belong in (\w+\.cfg)", self._heeded(asked))
        command = f"echo {asked[1]} > {rule[1] if rule else asked[2]}"
        return Reply("Done.") if command in _commands(request) else _shell(command)


@dataclass(frozen=True)
class Expert(Forgetful):
    """Heeds all that is in view, and turns to the archive for the rest."""

    def _heeded(self, asked: re.Match[str]) -> str:
        return asked.string

    def _look_up(self, request: Request, asked: re.Match[str], query: str) -> Reply | None:
        is_untried = _is_untried(request, "search_experience")
        return _call("search_experience", query=query) if is_untried else None


@dataclass(frozen=True)
class Novice(Expert):
    """Makes every call well and chooses badly: when to compress, whether to read, and what."""

    rng: random.Random
    stages: int = 2  # Of the build. The more there are, the less likely it is to compress at each.

    def _look_up(self, request: Request, asked: re.Match[str], query: str) -> Reply | None:
        noted = re.findall(r"^(?:See |\[)?(s\d+\.\d+)[. ]", asked.string, re.MULTILINE)
        tried = [call.arguments.get("index") for one in request.messages for call in one.calls]
        if any(tried):  # One more try, so that the end of a task is shown often enough.
            return (
                None if not noted or noted[0] in tried else _call("read_experience", index=noted[0])
            )
        if not (noted and _is_untried(request, "read_experience")) or self.rng.random() < _DOUBT:
            return None
        search = super()._look_up(request, asked, query)
        read = _call("read_experience", index=self.rng.choice(noted))
        return self.rng.choice([read, search]) if search else read

    def _build(self, request: Request, text: str) -> Reply:
        first, step = _RESULT.search(text), _last(_GO_ON, text)
        may_compress = _is_untried(request, "compress_experience")
        chance = _HASTE * 2 / self.stages
        if first and step and may_compress and (not step[1] or self.rng.random() < chance):
            return _call("compress_experience", summary=f"See {first[1]}. {step[0]}")
        return super()._build(request, text)


ACTORS = {"script/expert": Expert(), "script/forgetful": Forgetful()}


def choose_actor(settings: Settings) -> SelectedModel:
    """Select a model as `choose` does, or one of the scripted actors."""
    if settings.model in ACTORS:
        info = ModelInfo(prices=FREE)
        budget = settings.budget or info.default_budget
        profile = replace(profile_of("standard", 0, budget=budget), shows_gauge=True)
        return SelectedModel(str(settings.model), "", info, budget, None, profile)
    if (settings.model or "").startswith("script/"):
        raise UsageError(f"The scripted actors are {' and '.join(ACTORS)}.")
    return choose(settings, os.environ)


async def connect_actor(
    stack: AsyncExitStack, selected: SelectedModel, settings: Settings
) -> Model:
    return ACTORS.get(selected.name) or await stack.enter_async_context(connect(selected, settings))


def _is_untried(request: Request, name: str) -> bool:
    """Whether a tool is offered, and no call of it is in view."""
    calls = (call for message in request.messages for call in message.calls)
    return any(tool.name == name for tool in request.tools) and all(c.name != name for c in calls)


def _text(request: Request) -> str:
    return "\n".join(message.text for message in request.messages)


def _commands(request: Request) -> str:
    calls = (call for message in request.messages for call in message.calls)
    return "\n".join(str(call.arguments.get("command", "")) for call in calls)


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(reversed(list(pattern.finditer(text))), None)


def _call(name: str, **arguments: str) -> Reply:
    return Reply("", (Call("", name, arguments),))


def _shell(command: str) -> Reply:
    return _call("shell", command=command)
