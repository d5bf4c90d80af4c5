"""A bug fix to look at. The model and the memory pass are scripts; all else really runs."""

from memex_cli.config.settings import Settings
from memex_cli.core.policy import Policy
from memex_cli.events import BankEdit, Reminder, SideCall, Silence, ToolResult, Usage, to_json
from memex_cli.models.catalog import ModelInfo
from memex_cli.models.choose import SelectedModel
from memex_cli.session.resolve import RunConfig
from memex_cli.session.runtime import Observer, Runtime
from memex_cli.session.spec import AgentSpec
from memex_cli.text import tokens
from tests.support.harness import git
from tests.support.script import Answer, ScriptedModel, call, shell
from tests.tui import billing

TASK = "March invoices are wrong for some customers. Find out why and fix it. Don't edit the tests."
BUDGET = 5000
TESTS = "python -m pytest -q --tb=short"
PRICES = 3e-6, 0.3e-6, 15e-6  # For a token in, cached and out.
DAYS = "        return (self.end - self.start).days\n"
ROUNDED = "        return round((self.end - self.start).total_seconds() / 86400, 2)\n"
LOCAL = '''\
        """Calendar days, of which one may last 23 hours or 25."""
        first, last = (t.astimezone(self.zone).date() for t in (self.start, self.end))
        return (last - first).days
'''
SECONDS = """\
    seconds = (period.end - period.start).total_seconds()
    return per_day * int(seconds // SECONDS_PER_DAY)
"""
PROBE = (
    'python -c "from billing.periods import *; '
    "p = Period.month(2025, 3, ZoneInfo('Europe/Berlin')); print(p.end - p.start)\""
)


def saying(text, answer):
    return Answer(text, answer.calls)


def edit(path, old, new):
    return call("edit_file", path=f"billing/{path}", old=old, new=new)


def read(path):
    return call("read_file", path=path)


class Passes(Policy):
    """A scripted memory pass. It runs once a step, however often the policies go round."""

    _passed = None

    async def before_request(self, context):
        is_new, self._passed = context.step != self._passed, context.step
        return self.after_step(context) if is_new else []


class Story(Passes):
    def __init__(self):
        self.events = []
        self._previous = []

    def at(self, subject, position=0):
        """The index of a result so far, by a part of its command or path."""
        results = [event for event in self.events if isinstance(event, ToolResult)]
        return [result.index for result in results if subject in result.output.subject][position]

    def steps(self):
        yield saying("I'll start with last night's invoice run.", shell("cat logs/invoices.log"))
        yield saying(
            "Some invoices count 30 days in March. Which ones?",
            shell("grep ERROR logs/invoices.log | cut -d' ' -f5 | sort | uniq -c"),
        )
        yield saying("Only zones with daylight saving time. Do the tests see it?", shell(TESTS))
        yield saying("They do, for March alone.", read("tests/test_billing.py"))
        yield saying("Next, how a charge is worked out.", read("billing/proration.py"))
        yield saying("It divides by Period.days.", read("billing/periods.py"))
        yield saying("March should be an hour short in UTC. Checking.", shell(PROBE))
        yield saying("Does New York fail the same way?", shell("grep New_York logs/invoices.log"))
        yield saying("Yes: .days drops the 23-hour day.", edit("periods.py", DAYS, ROUNDED))
        yield saying("Running the tests.", shell(TESTS))
        compress = call("compress_experience", summary=self._summary(), blocks=self._blocks())
        yield saying("Fractions are wrong too. Saving what I know.", compress)
        yield saying("I'll count local dates instead.", edit("periods.py", ROUNDED, LOCAL))
        yield saying("Running the tests.", shell(TESTS))
        yield saying(
            "Upgrades pass. The allowance fails as it did at the start.",
            call("read_experience", index=self.at(TESTS), grep="allowance"),
        )
        yield saying(
            "Who else counts days?", shell("grep -rn 'total_seconds\\|86_400' billing/*.py")
        )
        yield saying("usage.py has its own copy of the bug.", read("billing/usage.py"))
        yield saying(
            "It should use Period.days.",
            edit("usage.py", SECONDS, "    return per_day * period.days\n"),
        )
        yield saying(
            "That leaves a constant unused.", edit("usage.py", "SECONDS_PER_DAY = 86_400\n\n", "")
        )
        yield "Both places now count calendar days."
        yield saying("I haven't run the tests since those edits.", shell(TESTS))
        yield saying(
            "All pass. Which invoices need reissuing?", shell("grep ERROR logs/invoices.log")
        )
        yield saying("And how many were right?", shell("grep INFO logs/invoices.log"))
        yield saying("Last, October, with its 25-hour day.", shell(f"{TESTS} -k 10"))
        yield saying("A look at the change.", shell("git diff"))
        yield (
            "Fixed. Days were counted by subtracting UTC times, so a month in which the clocks go "
            f"forward lost one ({self.at('Period.month')}). Period.days now counts local dates, "
            f"and the allowance uses it. The tests pass ({self.at(TESTS, 3)}). The invoices to "
            f"reissue are listed in {self.at('grep ERROR', -1)}."
        )

    def _summary(self):
        return (
            f"March counts 30 days in zones with daylight saving ({self.at('uniq')}). "
            "Cause: Period.days subtracts UTC times, and March is 30 days 23 h "
            f"({self.at('Period.month')}). Fractional days broke more ({self.at(TESTS, 1)}). "
            "Next: count local dates, then look at the failing allowance test."
        )

    def _blocks(self):
        return [{"name": "first-failures", "index": self.at(TESTS)}]

    def after_step(self, context):
        match context.step:
            case 1:
                return [Silence("No hidden record matches the errors.", "match", "result")]
            case 3:
                known = "Only Europe/Berlin and America/New_York are short by a day."
                how = f"`{TESTS}` reproduces it: two tests fail, both for March."
                return [
                    *self._pass("The agent has just seen both failures."),
                    BankEdit("knowledge", known, sources=(self.at("uniq"),)),
                    BankEdit("procedural", how, sources=(self.at(TESTS),)),
                ]
            case 10:
                known = "Periods are kept in UTC, so March 2025 in Berlin lasts 30 days 23 hours."
                how = "Rounding seconds to fractional days fails: Decimal refuses a float."
                return [
                    *self._pass("The failure is fresh, and its cause is in view."),
                    BankEdit("knowledge", known, sources=(self.at("Period.month"),)),
                    BankEdit("procedural", how, sources=(self.at(TESTS, 1),)),
                    BankEdit(
                        "status", "Cause found. The first fix failed; allowance not yet read."
                    ),
                ]
            case 13:
                first = self.at(TESTS)
                text = (
                    f"test_allowance[3-31] failed with the same values in {first}, before any edit "
                    "to Period.days. That suggests a second place that counts days."
                )
                sources = first, self.at(TESTS, 2)
                return [self._call(), Reminder(text, "model", "failure", sources=sources)]
        return []

    async def before_finish(self, context):
        if context.step != 19:
            return []
        sources = self.at("usage.py", -1), self.at(TESTS, 2)
        text = "billing/usage.py was edited ({}) after the last test run, which failed ({})."
        return [Reminder(text.format(*sources), "unchecked", "finish", sources=sources)]

    def _pass(self, reason):
        return [self._call(), Silence(reason, "model", "failure")]

    def _call(self):
        seen = [e.output.shown for e in self.events if isinstance(e, ToolResult)][-8:]
        prompt = "\n".join([TASK, *(text[:800] for text in seen)])
        return SideCall("memory", "", _priced(tokens.count(prompt), 0, 90), prompt)

    def usage(self, request):
        """Count as a provider with a prefix cache would."""
        pieces = [request.system + to_json(request.tools)]
        pieces += [message.text + to_json(message.calls) for message in request.messages]
        sizes = [tokens.count(piece) + 12 for piece in pieces]
        same = [a == b for a, b in zip(pieces, self._previous, strict=False)]
        self._previous = pieces
        return _priced(sum(sizes), sum(sizes[: [*same, False].index(False)]), 70)


def _priced(sent, cached, out):
    cost = sum(n * price for n, price in zip((sent - cached, cached, out), PRICES, strict=True))
    return Usage(sent, out, cached, cost=cost)


async def play(project):
    for name, text in {**billing.FILES, "logs/invoices.log": billing.invoice_log()}.items():
        project.write(name, text)
    git(project.root, "add", "-A")
    git(project.root, "commit", "-qm", "Bill by local months")
    story = Story()
    await run_with(project, ScriptedModel(story.steps(), story.usage), story, BUDGET, story.events)


async def run_with(project, model, policy, budget, events):
    """Run the real agent with one more policy, and gather its events as they are recorded."""
    settings = Settings(approve="all", budget=budget, sandbox="off", memory="off")
    runtime = Runtime(
        RunConfig(project.repository, settings, is_experiment=True),
        Observer(events.append),
        selected=SelectedModel("scripted", "", ModelInfo(), budget, None),
        model=model,
    )
    async with runtime, runtime.open_agent(AgentSpec(policies=[policy])) as agent:
        stop = await agent.run(TASK)
    assert stop.reason == "done", stop.message
