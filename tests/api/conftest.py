import pytest

from memex_cli import Memex
from tests.support.script import ScriptedModel


@pytest.fixture(autouse=True)
def no_embedder(home, monkeypatch):
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")


@pytest.fixture
def memex(project):
    """Make a `Memex` on the project, whose model plays the steps."""

    def make(*steps, **options):
        usual = {"model": ScriptedModel(steps), "approve": "all", "memory": "off"}
        return Memex(project.root, **usual | options)

    return make
