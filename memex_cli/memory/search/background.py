"""Embed a store's messages and replies in a process of its own, which nobody waits for."""

import os
import subprocess
import sys
from pathlib import Path

from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.store import Store, connection


def start(store: Path, embedder: str) -> None:
    """Start the process. If it fails, the next search takes up its work and reports the cause."""
    # Without `-P`, a module in the user's repository could take the place of one of ours.
    command = [sys.executable, "-P", "-m", __name__, str(store), embedder]
    silence = subprocess.DEVNULL
    subprocess.Popen(command, stdin=silence, stdout=silence, stderr=silence, start_new_session=True)


def _embed(path: Path, embedder: str) -> None:
    os.nice(10)
    with connection.lock(path.with_name("embedding.lock")), Store(path, write=False) as store:
        HybridSearch(store, embedder, lambda warning: None).catch_up(only_prose=True)


if __name__ == "__main__":
    _embed(Path(sys.argv[1]), sys.argv[2])
