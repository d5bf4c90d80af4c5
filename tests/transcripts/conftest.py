import pytest

from memex_cli.store import Store
from tests.transcripts.importing import Importing


@pytest.fixture
def importing(tmp_path):
    with Store(tmp_path / "store" / "memex.db") as store:
        yield Importing(store, tmp_path / "one.jsonl")
