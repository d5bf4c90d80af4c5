"""Rewards, segments, tree values, advantages and hindsight, against examples worked by hand."""

from math import sqrt

import pytest
from pytest import approx

from memex_cli.events import Reply
from memex_cli.lab.training import penalties
from memex_cli.lab.training.plans import ExperiencePlan
from memex_cli.lab.training.recipes.experience import reward
from memex_cli.lab.training.rows import (
    Row,
    Sample,
    rarity_scores,
    segments,
    with_advantages,
    z_scores,
)
from memex_cli.lab.training.trees import Node, Operation, advantages, better_half, hindsight
from tests.support.script import Answer, call, shell, together

F, T = False, True


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([6000, 8000, 10_000, 12_000], (2000 + 4000) / (8000 * 4)), ([90_000], 1), ([10], 0), ([], 0)],
)
def test_the_context_penalty(sizes, expected):
    assert penalties.overflow(sizes, 8000) == expected


async def test_the_reward_of_a_real_episode(project):
    run = await project.run(
        shell("ls"),
        together(shell("ls"), call("search_experience", query="a")),  # A repeat.
        call("search_experience", query="a"),  # A memory tool does not count.
        shell("touch new"),
        shell("ls"),  # No repeat, since a file has changed.
        call("shel", command="ls"),  # Malformed: no such tool.
        call("shell", cmnd="ls"),  # Malformed: no such argument.
        '<tool_call>{"name": "shell", "arguments": {</tool_call>',  # Malformed: unreadable.
        Answer('<tool_call>{"name": "shell", "argu', cut=True),  # Malformed: cut short.
        together(*[call("read_file", path=name) for name in "ab"]),  # Fail, but are well formed.
    )
    assert penalties.redundancy(run.events) == 1 / 8
    assert penalties.malformation(run.events) == 4 / 10
    sizes = penalties.working_sizes(run.events)
    fixed = {reply.counted - size for reply, size in zip(run.of(Reply), sizes, strict=True)}
    assert len(fixed) == 1 and sizes[0] < 20 and len(sizes) == 11
    plan = ExperiencePlan(threshold=sizes[-2])  # Only the last step is past it.
    overflow = (sizes[-1] - sizes[-2]) / (sizes[-2] * 11)
    assert reward(run.events, True, plan) == approx(1 - overflow - 0.05 / 8 - 4 / 10)
    assert reward(run.events, False, plan) == approx(-overflow - 0.05 / 8 - 4 / 10)


def test_samples_join_until_the_context_is_reset():
    samples = [Sample((1, 2), (3,)), Sample((1, 2, 3, 4), (5, 6)), Sample((1, 9), (7,))]
    assert segments(samples) == [
        Row((1, 2, 3, 4, 5, 6), (F, F, T, F, T, T)),
        Row((1, 9, 7), (F, F, T)),
    ]


def test_an_episode_counts_once_however_many_segments_it_has():
    row = Row((1, 2), (F, T))
    # The mean is 1/4 and the deviation √3/4, whatever the segments.
    rows = with_advantages([[row] * 3, [row], [row], [row]], [1, 0, 0, 0])
    assert [one.advantage for one in rows] == approx([sqrt(3)] * 3 + [-1 / sqrt(3)] * 3)


def test_equal_rewards_give_no_rows():
    assert with_advantages([[Row((1, 2), (F, T))]] * 3, [0.1 + 0.2, 0.3, 0.3]) == []
    assert z_scores([]) == [] and z_scores([5]) == [0]


@pytest.fixture
def forest():
    """One tree finds the evidence and answers once well and once not. The other finds nothing."""
    good = Node(evidence=1, retrieved=frozenset({"f1"}), f1=1)
    bad = Node(evidence=1, retrieved=frozenset({"f1"}), f1=0)
    found = Node(evidence=1, children=[good, bad])
    lucky = Node(evidence=0, retrieved=frozenset({"f2"}), f1=0.5)
    garbled = Node(is_valid=False, evidence=0, children=[lucky])
    return [Node(children=[found]), Node(children=[garbled])], [found, good, bad, garbled, lucky]


def test_tree_values_and_advantages(forest):
    roots, nodes = forest
    assert [node.value(0.5) for node in nodes] == [1, 1.5, 0.5, 0, 0.5]
    # Within: means 1 and 0.25, deviations √(1/6) and 0.25. Across: mean 0.7, deviation √0.26.
    within = [0, 0.5 * sqrt(6), -0.5 * sqrt(6), -1, 1]
    across = [gap / sqrt(0.26) for gap in (0.3, 0.8, -0.2, -0.7, -0.2)]
    expected = [a + b for a, b in zip(within, across, strict=True)]
    assert advantages(roots, 0.5) == approx(dict(zip(nodes, expected, strict=True)))


def test_hindsight_credits_sources_fully_and_retrieval_by_a_tenth(forest):
    _, (found, good, bad, _, lucky) = forest
    questions = [(frozenset({"s1.2"}), {found: 9.0, good: 2.0, bad: -1.0, lucky: 0.5})]

    def score(source, entry):
        return hindsight(Operation("add", frozenset({source}), entry), questions)

    assert score("s1.2", "f1") == approx((2 * 1.1 - 1 * 1.1 + 0.5 * 1) / 3)
    assert score("s1.3", "f2") == approx(0.5 * 0.1 / 3)
    assert score("s1.3", "") == 0


def test_the_better_half_is_taken_from_each_kind():
    scored = [("add", 1), ("add", 4), ("update", -2), ("add", 3), ("add", 2)]
    best = better_half(Operation(kind, frozenset(), score=score) for kind, score in scored)
    assert [(one.kind, one.score) for one in best] == [("add", 4), ("add", 3), ("update", -2)]


def test_a_rare_success_counts_for_more_than_one_among_many():
    assert rarity_scores([1, 0, 0, 0]) == approx([3, -1, -1, -1])
    assert rarity_scores([1, 1, 1, 0.5]) == approx([1 / 3, 1 / 3, 1 / 3, -1])
    assert rarity_scores([0.5, 0.5]) == [0, 0]
