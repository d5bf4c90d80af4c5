import pytest

from memex_cli.events import Compacted


@pytest.fixture
def handover():
    """Return the parts of a run's last compaction, by their names."""
    return lambda run: {part.name: part.text for part in run.of(Compacted)[-1].parts}
