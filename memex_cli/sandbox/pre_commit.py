"""Give pre-commit a private store that knows of the hooks which the user has installed.

A store is a small database that says where each hook's clone and environment lie. Commands get a
copy of it. The user's clones are used where they are, read-only, and new ones go beside the copy.
"""

import hashlib
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from memex_cli.workspace.protected import places


def private_store(cache: Path, environ: Mapping[str, str]) -> Path:
    """Return the store for commands. It is a new one whenever the user's has changed."""
    own = Path(environ.get("PRE_COMMIT_HOME") or places(".cache/pre-commit", environ)[-1])
    try:
        database = (own / "db.db").read_bytes()
    except OSError:
        return cache / "pre-commit-own"
    store = cache / f"pre-commit-{hashlib.sha256(database).hexdigest()[:12]}"
    if not store.exists():
        # It is made out of the commands' reach, since they could leave a link to write through.
        with suppress(OSError), tempfile.TemporaryDirectory(dir=cache.parent) as folder:
            draft = Path(folder, "store")
            draft.mkdir()
            (draft / "db.db").write_bytes(database)
            draft.rename(store)
    return store
