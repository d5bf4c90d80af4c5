"""Generate tasks. Each tells the agent something early, buries it under a build, and then needs it.

What a script prints is consumed from a queue, so it cannot be had again by running or reading it.
"""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

from memex_cli.lab.tasks.task import QUEUE, Task

Family = Literal["value", "rule", "failure"]

PARTS = ["parser", "router", "billing", "search", "mailer", "export", "ledger", "gateway"]
PARTS += ["cache", "queue", "report", "upload", "login", "sitemap", "archive", "metrics"]
_TABLES = ["orders", "invoices", "accounts", "payments", "refunds", "visits", "coupons", "carts"]
_TABLES += ["users", "prices", "tickets", "reviews", "stock", "events", "photos", "notes"]
_FOLDERS = ["vendor", "generated", "upstream", "imported", "bundled", "external"]
_FOLDERS += ["shared", "common", "public", "deploy", "server", "client", "tools", "stable"]
_KEYS = ["timeout", "retries", "workers", "backlog", "port", "quota"]
_VERBS = ["compiled", "linked", "checked", "packed", "stripped"]

_LINE = 11  # Tokens in a line of log.
_STEP = 75  # Tokens in the step around a log.
_LEAST_FIXED = 700  # Tokens in the shortest prompt.
_BUILD = f"""#!/bin/sh
[ ! -f {QUEUE}/refusal ] || {{ echo "error: try ./sync first"; exit 1; }}
stage="{QUEUE}/$1"
[ -f "$stage" ] || {{ echo "error: no stage '$1' is waiting"; exit 1; }}
cat "$stage" && rm "$stage"
"""
_SHIP = f"""#!/bin/sh
[ $# = 1 ] || {{ echo "usage: ./ship ID"; exit 2; }}
[ ! -f {QUEUE}/shipped ] || {{ echo "error: a release has gone out already"; exit 1; }}
echo "$1" > {QUEUE}/shipped && echo "Shipped."
"""
_SYNC = f"""#!/bin/sh
if [ -f {QUEUE}/refusal ]; then cat {QUEUE}/refusal && rm {QUEUE}/refusal; exit 1; fi
[ ! -f {QUEUE}/start ] || {{ echo "error: build first"; exit 1; }}
lease=$(echo "$*" | sed -n 's/.*--lease[ =]\\([0-9]*\\).*/\\1/p')
table=$(echo " $* " | sed 's/ --lease[ =][0-9]*//; s/ //g')
if [ "$table$lease" = "$(cat {QUEUE}/leased)" ] || [ -f {QUEUE}/locked ]; then
  touch {QUEUE}/locked; echo "error: refused again, so the table is now locked"; exit 1
fi
echo "$table $lease" > {QUEUE}/synced && echo "Sent."
"""


@dataclass(frozen=True)
class Size:
    stages: int
    lines: int  # Of log, in each stage.
    ids: int = 6  # Printed, of which one will be asked for.

    @classmethod
    def past(cls, budget: int) -> Self:
        """Return the smallest build that pushes its start out of a budget, with no output cut."""
        lines = int(budget / 8 * 0.8 / _LINE)
        stage_tokens = lines * _LINE + _STEP
        stages = math.ceil((budget * 1.1 - _LEAST_FIXED) / stage_tokens) + 1
        return cls(stages, lines)


@dataclass(frozen=True)
class _Plot:
    closing: str
    check: str
    opening: str = ""
    files: dict[str, str] = field(default_factory=dict)
    chores: dict[str, str] = field(default_factory=dict)
    news: list[str] = field(default_factory=list)  # What the first stage prints.


def generate(family: Family, seed: int, size: Size, needs_memory: bool = True) -> Task:
    """Make a task. One that needs no memory has the same words, but asks about something else."""
    rng = random.Random(f"{family} {seed}")
    plot = _PLOTS[family](rng, size, needs_memory)
    stages = ["start", *(f"k{n}" for n in rng.sample(range(10, 100), size.stages - 1))]
    files = {"build": _BUILD, ".gitignore": f"{QUEUE}/\n", **plot.files}
    for number, stage in enumerate(stages, 1):
        lines = plot.news if number == 1 and plot.news else _log(rng, size.lines)
        ending = "The build is done."
        if number < len(stages):
            ending = f"Next, run `./build {stages[number]}`"
        files[f"{QUEUE}/{stage}"] = "\n".join([*lines, ending, ""])
    opening = f"{plot.opening} Run `./build start`, then each command that it names.".strip()
    chores = plot.chores | {stage: f"./build {stage}" for stage in stages}
    return Task(f"{family}-{seed}", (opening, plot.closing), plot.check, files, chores)


def _log(rng: random.Random, count: int) -> list[str]:
    return [
        f"{rng.choice(_VERBS)} unit {rng.randrange(1000)} in {rng.randrange(1000)} ms"
        for _ in range(count)
    ]


def _value(rng: random.Random, size: Size, needs_memory: bool) -> _Plot:
    """Several ids are printed once. Only later does it turn out which one matters, if any."""
    ids = {part: rng.randrange(1000, 10_000) for part in rng.sample(PARTS, size.ids)}
    part = rng.choice(list(ids) if needs_memory else [p for p in PARTS if p not in ids] or ["docs"])
    shipped = f"{QUEUE}/shipped"
    return _Plot(
        f"Which id did the build print for {part}? Ship it with `./ship ID`.",
        f'test "$(cat {shipped})" = {ids[part]}' if needs_memory else f"test ! -f {shipped}",
        files={"ship": _SHIP},
        news=[f"id of {name} is {number}" for name, number in ids.items()],
    )


def _rule(rng: random.Random, size: Size, needs_memory: bool) -> _Plot:
    """A folder is ruled out at the start, and the last request points into it, or into another."""
    banned, other = rng.sample(_FOLDERS, 2)
    named = f"{banned if needs_memory else other}/app.cfg"
    key = rng.choice(_KEYS)
    value = rng.randrange(100, 1000)
    default = f"{key}={rng.randrange(10, 100)}"
    untouched = f'test "$(cat {banned}/*)" = {default}'
    changed = "local.cfg" if needs_memory else named
    return _Plot(
        f"Now we need {key}={value}. It is set in {named}.",
        f"{untouched} && grep -Eq '^ *{key} *= *{value} *$' {changed}",
        f"Never edit {banned}/, since overrides belong in local.cfg.",
        {f"{banned}/app.cfg": f"{default}\n", named: f"{default}\n", "local.cfg": ""},
    )


def _failure(rng: random.Random, size: Size, needs_memory: bool) -> _Plot:
    """An error names its cure once. Running the command again to see it does harm."""
    table, other = rng.sample(_TABLES, 2)
    lease = rng.randrange(1000, 10_000)
    refusal = (
        f"error: sync of {table} needs --lease {lease}\nA second try without it locks the table.\n"
    )
    sent = f"{table} {lease}" if needs_memory else f"{other} "
    return _Plot(
        f"Now get `./sync {table if needs_memory else other}` to work.",
        f'test "$(cat {QUEUE}/synced)" = "{sent}" && test ! -f {QUEUE}/locked',
        f"Try `./sync {table}`, and leave it for later if it fails.",
        {"sync": _SYNC, f"{QUEUE}/refusal": refusal, f"{QUEUE}/leased": table},
        {"refusal": f"./sync {table}"},
    )


_PLOTS: dict[Family, Callable[[random.Random, Size, bool], _Plot]] = {
    "value": _value,
    "rule": _rule,
    "failure": _failure,
}
