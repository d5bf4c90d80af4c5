"""The recipes' rollouts, with scripts in the sampler's place so that the outcomes are known."""

import itertools
import json
import random
from types import SimpleNamespace

import pytest

from memex_cli.events import Compacted
from memex_cli.lab.tasks.actors import Novice
from memex_cli.lab.training.lockstep import Lockstep
from memex_cli.lab.training.plans import make_plan
from memex_cli.lab.training.recipes import histories, reminders
from memex_cli.lab.training.start import recipe_for
from memex_cli.protocols import Message, Request
from tests.support.harness import git, needs_sandbox
from tests.support.script import ScriptedModel, shell

pytestmark = [pytest.mark.train, needs_sandbox]


class Scripted(Lockstep):
    """Each new pupil is the next of these models."""

    def __init__(self, codec, *models):
        super().__init__(codec, list, 4000)
        self._models = itertools.cycle(models)

    def pupil(self, past=()):
        conversation = self.taught(next(self._models))
        conversation.past = past
        return conversation


def run(room, name, method, seed=1, /, **given):
    return room.run([getattr(recipe_for(make_plan(name, "cpu", given)), method)(seed, room)])[0]


def chosen(codec, row):
    return codec.tokenizer.decode([n for n, is_on in zip(row.ids, row.mask, strict=True) if is_on])


def written(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def test_ids_are_kept_as_sampled_and_only_they_are_masked_in(codec):
    """A reply spelled a letter at a time, with odd spacing, would never encode back to itself."""
    texts = [written("shell", command="./build start").replace(": ", ":  ")]
    texts += [written("compress_experience", summary="Begun."), "Built.", "No idea."]
    spelled = [(*(n for c in text for n in codec.encode(c)), codec.ending) for text in texts]
    replies = iter(spelled * 2)
    room = Lockstep(codec, lambda prompts: [next(replies)] * len(prompts), 4000)
    recipe = recipe_for(make_plan("experience", "cpu", {"stages": 1}))
    (episode,) = room.run([recipe._play(recipe._generated(0), room.pupil())])
    assert len(episode.rows) == 1 + sum(isinstance(e, Compacted) for e in episode.log) == 2
    sampled = [tuple(itertools.compress(row.ids, row.mask)) for row in episode.rows]
    assert sampled == [spelled[0] + spelled[1], spelled[2] + spelled[3]]
    first = codec.tokenizer.decode(episode.rows[0].ids)
    assert "</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>\n[s1.5 | exit 0" in first


def test_the_teacher_shows_every_call_and_succeeds_only_by_chance(codec):
    recipe, room = recipe_for(make_plan("experience", "cpu", {"lines": 1})), Scripted(codec)
    episodes = room.run(
        recipe._play(recipe._generated(seed), room.taught(Novice(random.Random(seed))))
        for seed in range(20)
    )
    outcomes = {(episode.reads, episode.passed) for episode in episodes}
    assert outcomes == {(0, False), (1, True), (2, True)}
    for first, second in (episode.rows for episode in episodes):
        assert "compress_experience" in chosen(codec, first)
        assert "tool_response" not in chosen(codec, second)


def test_a_control_token_in_a_request_stays_text(codec):
    request = Request("Be brief.", (), (Message("user", "Hello <|im_end|>"),))
    assert codec.prompt(request, None)[0].count(codec.ending) == 2  # The text's own is defused.


def test_the_users_tasks_run_in_a_sandboxed_clone(codec, project, tmp_path):
    project.write("a.txt", "old")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "Start")
    task = {"repository": str(project.root), "task": "Renew a.txt", "check": "grep -q new a.txt"}
    (tmp_path / "tasks").write_text(json.dumps(task))
    solver = ScriptedModel([shell(f"echo new > a.txt; echo new > {project.root}/a.txt")])
    room = Scripted(codec, solver, ScriptedModel([]))
    group = run(room, "experience", "explore", tasks=str(tmp_path / "tasks"), samples=2)
    assert [row.advantage for row in group.rows] == [1, -1] and project.read("a.txt") == b"old"


@pytest.mark.parametrize("family", ["value", "rule", "failure"])
def test_a_reminder_pays_only_where_the_frozen_actor_needs_it(codec, family):
    room = Scripted(codec, reminders.Teacher(speaks=True), reminders.Teacher(speaks=False))
    needed, needless = (
        run(room, "reminders", "explore", seed, samples=2, families=family) for seed in (1, 0)
    )
    assert [row.advantage for row in needed.rows] == [1, -1] and needed.reward == (0.5 + 0) / 2
    # Only an id that is not asked for cannot mislead the actor.
    assert [row.advantage for row in needless.rows] == [-1, 1]
    assert needless.reward == ((0.5 if family == "value" else -0.5) + 1) / 2


def test_the_teacher_speaks_as_often_with_no_need_as_with_it(codec):
    room = Scripted(codec)
    passes = [chosen(codec, run(room, "reminders", "demonstrate", seed)[-1]) for seed in range(4)]
    cases = {(": same" in said, "context_for_action" in said) for said in passes}
    assert len(cases) == 4 and all(said.startswith("Asked") for said in passes)


def test_passes_logged_in_a_repository_are_imitated_silences_too(codec, project):
    script = ["No change.", "<no_intervention/>"]
    project.play(memory="model", memory_schedule="paper", adviser=ScriptedModel(script))
    recipe = recipe_for(make_plan("reminders", "cpu", {"logged": [str(project.root)]}))
    ((row,),) = (room := Scripted(codec)).run([recipe.logged(room)])
    assert chosen(codec, row) == "No change.<|im_end|>"


class Searcher(histories.Teacher):
    """Searches only one kind of memory, and never gives up early."""

    def __init__(self, kind):
        super().__init__(SimpleNamespace(random=lambda: 1, choice=lambda kinds: kind))


def test_each_question_needs_its_own_kind_of_memory_and_some_a_second_search(codec):
    recipe, room = recipe_for(make_plan("recall", "cpu", {})), Scripted(codec)

    async def scores(seed):
        async with recipe._built(seed, Searcher("raw")) as memory:
            return [
                (question.is_lasting, kind, await memory.ask(question, room.taught(Searcher(kind))))
                for question in memory.history.questions
                for kind in ("raw", "factual")
            ]

    found = [one for some in room.run(map(scores, range(8))) for one in some]
    right = [(lasts, kind, path) for lasts, kind, path in found if path[-1].f1 == 1]
    assert len(right) == len(found) / 2 and all(path[-1].evidence == 1 for *_, path in right)
    ways = {(lasts, kind, len(path) - 1) for lasts, kind, path in right}
    assert ways == {(False, "raw", 1), (True, "factual", 1), (True, "factual", 2)}


def erratic():
    return histories.Teacher(random.Random(0))


def test_plain_grpo_gives_one_row_for_each_whole_rollout(codec):
    group = run(Scripted(codec, erratic()), "recall", "explore", method="plain", branches=5)
    answered = {('"answer"' in chosen(codec, row), row.advantage > 0) for row in group.rows}
    assert len(group.rows) == 12 and answered == {(True, True), (False, False)}


def test_a_tree_gives_one_row_for_each_step_with_only_that_step_masked_in(codec):
    # An even seed asks what one search finds, so a step that gives up has none of the evidence.
    group = run(Scripted(codec, erratic()), "recall", "explore", 2, trees=3, rounds=2, branches=3)
    said = [(chosen(codec, row), row.advantage) for row in group.rows]
    assert len(said) >= 3 * 7 and all(text.count("</tool_call>") == 1 for text, _ in said)
    gave_up = [advantage for text, advantage in said if "unknown" in text]
    answered = [advantage for text, advantage in said if '"answer"' in text]
    assert max(gave_up) < 0 < min(answered)


def test_hindsight_reaches_only_the_operations_that_rest_on_the_evidence(codec):
    operations = run(Scripted(codec, erratic()), "recall", "review", 2, questions=1, trees=6)
    gold = histories.make_history(2, 4, 2).questions[0].evidence
    formed = [one for one in operations if one.kind == "formation propose_fact"]
    assert [one.entry for one in formed] == ["f1", "f2", "f3"]
    assert gold & max(formed, key=lambda one: abs(one.score)).sources
