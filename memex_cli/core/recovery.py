"""Close what a run left open when it stopped or died."""

from collections.abc import Callable

from msgspec.structs import replace

from memex_cli.checkpoints import changes
from memex_cli.checkpoints.checkpoints import Checkpoints
from memex_cli.core import family
from memex_cli.core.calls import cut_off
from memex_cli.core.fold import fold
from memex_cli.core.recorder import Recorder
from memex_cli.events import (
    Changed,
    Index,
    JobEnded,
    Notice,
    Output,
    Stopped,
    ToolResult,
    WithOutput,
)
from memex_cli.store import Store
from memex_cli.store.jobs import is_held


def recover(recorder: Recorder, checkpoints: Checkpoints, warn: Callable[[str], None]) -> None:
    """Settle whatever a run that died has left open. The caller has claimed the session."""
    close_open_calls(recorder, checkpoints)
    if recorder.store.session(recorder.session).state == "running":
        close_lost_jobs(recorder)
    damaged = sorted(recorder.store.damaged)
    if damaged:
        warn(f"Going on without {', '.join(damaged)}: damaged in the store. See `memex doctor`.")


def close_open_calls(recorder: Recorder, checkpoints: Checkpoints | None) -> None:
    """Give each call a result, since no provider accepts one without. None is run again."""
    if checkpoints:
        _close_children(recorder, checkpoints)
    for call in recorder.context.open_calls:
        started = recorder.context.started.get(call.id)
        step = recorder.context.step
        child = started and family.child_of(recorder.store, recorder.session, started, step)
        if started and child:
            outcome = family.outcome_of(recorder.store, child, step)
            report = recorder.present(replace(outcome.output, subject=started.subject))
            result = ToolResult(call.id, call.name, report, sources=outcome.sources)
            recorder.record(result, *outcome.events)
            continue
        output = cut_off(has_started=started is not None)
        changed = []
        if started:
            output = replace(output, subject=started.subject)
            changed = checkpoints.after_crash(started, step) if checkpoints else []
        recorder.record(ToolResult(call.id, call.name, recorder.present(output)), *changed)


def unrecorded_changes(store: Store, session: int, checkpoints: Checkpoints) -> list[Changed]:
    """Return the changes that recovery would record for a crashed session, and write nothing."""
    context = fold(store.window(session))
    found: list[Changed] = []
    for started in context.started.values():
        child = family.child_of(store, session, started, context.step)
        if child:
            made = changes.recorded(store, child) + unrecorded_changes(store, child, checkpoints)
            found += [replace(event, step=context.step) for event in made]
        else:
            found += checkpoints.after_crash(started, context.step)
    return found


def _close_children(parent: Recorder, checkpoints: Checkpoints) -> None:
    """Stop the sub-agents that died with their parent, and find what they were changing."""
    for child in parent.store.children(parent.session):
        if child.state == "running":
            recorder = Recorder(parent.store, child.id, parent.redactor)
            close_open_calls(recorder, checkpoints.of_child(child.id))
            close_lost_jobs(recorder)
            recorder.record(Stopped("interrupted", "Its parent's run was cut off.", f"s{child.id}"))


def close_lost_jobs(recorder: Recorder) -> None:
    """Tell the model of the jobs that died with a run that never got to end them."""
    jobs: dict[Index, Output] = {}
    for event in recorder.store.events(recorder.session):
        if isinstance(event, WithOutput) and event.output.job:
            jobs[event.output.job] = event.output
    lost = {
        i: output for i, output in jobs.items() if output.running and not _is_alive(recorder, i)
    }
    if lost:
        ended = [Output(status="lost", subject=o.subject, job=index) for index, o in lost.items()]
        text = f"These jobs are no longer running: {', '.join(lost)}."
        # An answer that has been given stands.
        notices = [] if recorder.context.answer else [Notice(text, sources=tuple(lost))]
        recorder.record(*map(JobEnded, ended), *notices)


def _is_alive(recorder: Recorder, job: Index) -> bool:
    """Whether a job of this session is still running.

    A chat that waits for its user has let go of the session, but still runs its jobs.
    """
    return job.session == recorder.session and is_held(recorder.store.path, job)
