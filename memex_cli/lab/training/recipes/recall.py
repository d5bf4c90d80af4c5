"""MoT-GRPO: learn what to search from trees, and what to have written from hindsight."""

import random
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from statistics import mean

from memex_cli.core.recorder import Recorder
from memex_cli.events import Event, Remembered, Retired, SideCall, UserMessage
from memex_cli.lab.scores import f1
from memex_cli.lab.tasks.task import scratch
from memex_cli.lab.training.conversation import Conversation, Exchange
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.plans import RecallPlan
from memex_cli.lab.training.recipe import Group, Marks, Recipe, as_trained
from memex_cli.lab.training.recipes.histories import History, Question, Teacher, make_history
from memex_cli.lab.training.rows import Row, segments, with_advantages
from memex_cli.lab.training.trees import Node, Operation, advantages, hindsight
from memex_cli.memory.longterm.ask import Inquiry
from memex_cli.memory.longterm.learner import Learner
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.side_model import SideModel
from memex_cli.protocols import Model
from memex_cli.secrets.redactor import Redactor
from memex_cli.store import Store


@dataclass
class _Memory:
    """A history in a store, with the facts that a model drew from it."""

    plan: RecallPlan
    history: History
    longterm: Memories
    searcher: HybridSearch
    made: list[Event] = field(default_factory=list)

    def side(self, model: Model) -> SideModel:
        return as_trained(model, self.plan.budget, self.plan.prompt)

    async def ask(self, question: Question, model: Conversation) -> list[Node]:
        """Run the product's own loop, and return its steps as a chain of nodes."""
        calls: list[Event] = []
        inquiry = Inquiry(
            self.longterm,
            self.side(model),
            lambda _: self.searcher,
            calls.append,
            str,
            self.plan.depth - 1,
        )
        answer = await inquiry.ask(question.text)
        sources = {memory.index: memory.event.sources for memory in self.longterm.all()}
        nodes = []
        # A call's sources are all that had been retrieved before it.
        for exchange, after in zip(model.exchanges, [*calls[1:], calls[-1]], strict=False):
            reached = {one for index in after.sources for one in sources.get(index, [index])}
            share = len(question.evidence & reached) / len(question.evidence)
            nodes.append(Node(exchange.is_valid, share, frozenset(after.sources)))
        if nodes:
            nodes[-1].f1 = f1(answer.text, question.answer) if answer.sources else 0.0
        return nodes


@dataclass
class _Forest:
    """The trees of one question."""

    memory: _Memory
    question: Question
    room: Lockstep
    paths: dict[Node, Sequence[Exchange]] = field(default_factory=dict)

    async def grow(self, rng: random.Random) -> dict[Node, float]:
        plan = self.memory.plan
        starts = roots = [Node() for _ in range(plan.trees)]
        for _ in range(plan.rounds + 1):
            branches = await self.room.together(map(self._roll_out, starts))
            for start, branch in zip(starts, branches, strict=True):
                start.children.append(branch)
            inner = ([root, *(n for n in root.descendants() if n.children)] for root in roots)
            starts = [node for nodes in inner for node in rng.choices(nodes, k=plan.branches)]
        return advantages(roots, plan.alpha)

    async def _roll_out(self, start: Node) -> Node:
        """Go on from a node to an answer, and return the first node of the new branch.

        Searches are repeatable, so giving the earlier replies again leads to the same state.
        """
        past = self.paths.get(start, ())
        pupil = self.room.pupil(past)
        nodes = (await self.memory.ask(self.question, pupil))[len(past) :]
        for depth, node in enumerate(nodes):
            self.paths[node] = pupil.exchanges[: len(past) + depth + 1]
            node.children = nodes[depth + 1 : depth + 2]
        return nodes[0]


class Recall(Recipe):
    def __init__(self, plan: RecallPlan) -> None:
        self._plan = plan
        self.reviews = plan.histories

    @asynccontextmanager
    async def _built(self, seed: int, builder: Model) -> AsyncIterator[_Memory]:
        history = make_history(seed, self._plan.sessions, self._plan.hops)
        with scratch() as root, Store(root / "memex.db") as store:
            searcher = HybridSearch(store, self._plan.embedder, lambda text: None)
            memory = _Memory(self._plan, history, Memories(store, root, with_user=False), searcher)
            for messages in history.sessions:
                recorder = Recorder(store, store.create_session(), Redactor({}), memory.made.append)
                recorder.record(*map(UserMessage, messages))
                learner = Learner(recorder, memory.longterm, memory.side(builder), searcher, str)
                await learner.learn(is_done=False)
            yield memory

    async def demonstrate(self, seed: int, room: Lockstep) -> list[Row]:
        """Return the rows of a teacher that builds the memory well, and searches it by chance."""
        teacher = Teacher(random.Random(seed))
        builder = room.taught(teacher)
        async with self._built(seed, builder) as memory:
            # Sessions are much alike, so one of each kind of call is enough from each history.
            rows = segments({e.reply.calls[0].name: e.sample for e in builder.exchanges}.values())
            for question in memory.history.questions[: self._plan.questions]:
                asker = room.taught(teacher)
                await memory.ask(question, asker)
                rows += asker.rows()
            return rows

    async def explore(self, seed: int, room: Lockstep) -> Group:
        """Search a memory that the teacher has built, which spares the model that work.

        Questions for the facts and for the raw log take turns. If one sort were commoner, the model
        would drift to its kind of search for every question, and never try the other again.
        """
        async with self._built(seed, Teacher(random.Random(seed))) as memory:
            question = next(q for q in memory.history.questions if q.is_lasting == bool(seed % 2))
            if self._plan.method == "plain":
                return await self._plain(memory, question, room)
            forest = _Forest(memory, question, room)
            scored = await forest.grow(random.Random(seed))
        rows = [
            replace(row, advantage=advantage)
            for node, advantage in scored.items()
            if advantage
            for row in segments([forest.paths[node][-1].sample])
        ]
        return Group(
            rows, mean(node.value(self._plan.alpha) for node in scored if not node.children)
        )

    async def _plain(self, memory: _Memory, question: Question, room: Lockstep) -> Group:
        """Score as many whole rollouts as the trees would have leaves, by their answers alone."""
        plan = self._plan
        pupils = [room.pupil() for _ in range(plan.trees * (1 + plan.rounds * plan.branches))]
        paths = await room.together(memory.ask(question, pupil) for pupil in pupils)
        rewards = [path[-1].f1 for path in paths]
        return Group(with_advantages([pupil.rows() for pupil in pupils], rewards), mean(rewards))

    async def review(self, seed: int, room: Lockstep) -> list[Operation]:
        builder = room.pupil()
        async with self._built(seed, builder) as memory:
            asked = memory.history.questions[: self._plan.questions]
            scored = await room.together(
                _Forest(memory, question, room).grow(random.Random(seed)) for question in asked
            )
        judged = [(question.evidence, one) for question, one in zip(asked, scored, strict=True)]
        return [
            replace(operation, score=hindsight(operation, judged))
            for operation in operations(memory.made, builder.exchanges)
        ]

    async def examine(self, seed: int, room: Lockstep) -> Marks:
        async with self._built(seed, room.pupil()) as memory:
            question = memory.history.questions[0]
            leaf = (await memory.ask(question, room.pupil()))[-1]
            noted = {index for fact in memory.longterm.standing() for index in fact.event.sources}
        marks: Marks = {"evidence_found": leaf.evidence == 1, "f1": leaf.f1}
        if question.is_lasting:
            marks["evidence_kept_as_facts"] = question.evidence <= noted
        return marks


def operations(log: Sequence[Event], exchanges: Sequence[Exchange]) -> Iterator[Operation]:
    """Pair each valid call of the learner's with the memory that came of it, if one did."""
    places = [place for place, event in enumerate(log) if isinstance(event, SideCall)]
    for place, exchange in zip(places, exchanges, strict=True):
        call = log[place]
        effect = log[place + 1]
        assert isinstance(call, SideCall)
        is_weighed = isinstance(effect, SideCall) and effect.role == "evolution"
        outcome = log[place + 2] if is_weighed else effect
        has_effect = is_weighed or isinstance(effect, Remembered | Retired)
        name = exchange.reply.calls[0].name if exchange.is_valid else ""
        if name == "ignore" or (name and has_effect):
            yield Operation(
                f"{call.role} {name}",
                frozenset(effect.sources if has_effect else ()),
                f"f{outcome.number}" if isinstance(outcome, Remembered) else "",
                tuple(segments([exchange.sample])),
            )
