"""Put a guide before a model whose replies are constrained. Only a run with one loads this."""

from contextlib import suppress
from functools import partial

from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.core.policy import Policy
from memex_cli.core.recorder import Recorder
from memex_cli.core.undo import plan_undo_of
from memex_cli.errors import CheckpointError
from memex_cli.events import FilesChanged, Notice
from memex_cli.models.profile import ModelProfile
from memex_cli.models.small.checking import Checking
from memex_cli.models.small.guide import Guide
from memex_cli.models.small.json_notation import JsonNotation
from memex_cli.models.small.replies import Constrained
from memex_cli.models.small.subject import asks_for_tests
from memex_cli.models.small.tag_notation import TagNotation
from memex_cli.models.small.view import Workplace
from memex_cli.protocols import Model, OnDelta
from memex_cli.sandbox.sandbox import Sandbox
from memex_cli.tools.check import Check
from memex_cli.tools.files import Files
from memex_cli.tools.suite import Suite


def guided(
    model: Model,
    profile: ModelProfile,
    *,
    recorder: Recorder,
    sandbox: Sandbox,
    files: Files,
    checkpoints: Checkpoints,
    check: Check | None,
    on_delta: OnDelta,
) -> tuple[Model, list[Policy]]:
    """Return a model behind its guide, and the policies that go with it."""

    def take_back(change: FilesChanged, notice: Notice) -> bool:
        with suppress(CheckpointError):
            undo = plan_undo_of(checkpoints.snapshots, change)
            if undo.has_effect and not undo.conflicts:
                return bool(undo.apply(recorder, checkpoints.snapshots, notice))
        return False

    checking = None
    if check:
        # By name alone: in `pytest -k shop`, the command's words would make a test of shop.py.
        is_test = Suite("", sandbox.repository.folder).is_test
        subject = partial(asks_for_tests, model, recorder, on_delta)
        checking = Checking(recorder, check.run, take_back, is_test, subject)
    has_past = any(0 < earlier.id < recorder.session for earlier in recorder.store.sessions())
    place = Workplace(sandbox.repository, sandbox.locate, files.text_of, has_past)
    notation = TagNotation() if profile.constraint == "grammar" else JsonNotation()
    guide = Guide(Constrained(model, notation), recorder, place, checking)
    if checking:
        return guide, [checking]
    return guide, []
