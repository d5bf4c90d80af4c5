import pytest

from benchmarks.hook import TARGETS, measure


@pytest.mark.slow
def test_a_short_run_archives_every_turn_and_measures_both_sides_of_each_target():
    measures = measure(turns=1, count=1)
    assert all({one.of, one.against} <= measures[one.measure].keys() for one in TARGETS)
