"""`memex resume`."""

from typing import Annotated

import typer

from memex_cli.cli.chat import chat
from memex_cli.cli.here import read_store, repository
from memex_cli.cli.options import Images, RunOptions, SessionName, with_run_options
from memex_cli.cli.output import event_json, remark, say, say_json
from memex_cli.cli.piped import piped_input
from memex_cli.cli.run import read_task
from memex_cli.core.loop import AgentCommand
from memex_cli.errors import UsageError
from memex_cli.events import Stopped, UserMessage
from memex_cli.session import planning
from memex_cli.session.attachments import attachments_of
from memex_cli.startup import uncollected
from memex_cli.store import OUTSIDE, Store


@with_run_options
def resume(
    options: RunOptions,
    session: SessionName = None,
    message: Annotated[
        str | None, typer.Option("-m", "--message", help="What to do next; - reads standard input.")
    ] = None,
    image: Images = None,
) -> None:
    """Go on after a stop, a crash or a finished task.

    The session keeps its options, unless you give others. Its limits start afresh.
    """
    text = None if message is None else read_task([message], None)
    if image and text is None:
        raise UsageError('--image goes with a message. Add -m "MESSAGE".')
    attachments: list[AgentCommand] = [
        *attachments_of(text or "", repository().folder, image or ())
    ]
    with read_store() as store:
        found = store.session(session)
        if _accepts_plan(store, found.id, text, options):
            options.flags["plan"] = False
            text = text or planning.ACCEPTANCE
            attachments.append(planning.KeepPlan())
        if text is None and found.id != OUTSIDE and not store.latest(found.id, UserMessage):
            raise UsageError(f'Session s{found.id} has no task. Give one with -m "TASK".')
        if (
            text is None
            and found.state == "done"
            and not (options.flags["check"] or options.in_tui)
        ):
            _repeat_ending(store, found.id, options.as_json)
            return
    if message not in (None, "-"):
        attachments += piped_input()
    if options.in_tui:
        chat(repository(), options, text, found.id, attachments)
        return
    with uncollected():
        from memex_cli.cli.driver import Driver

    Driver(repository(), options, session=found.id).run(text, attachments)


def _accepts_plan(store: Store, session: int, message: str | None, options: RunOptions) -> bool:
    """Whether a plan is waiting, and the user says yes to it: by `--no-plan`, or in plain words."""
    if options.flags["plan"] is None:
        return planning.is_acceptance(message or "") and planning.awaits_yes(store, session)
    return not options.flags["plan"] and bool(planning.proposal(store, session))


def _repeat_ending(store: Store, session: int, as_json: bool) -> None:
    remark(f'Session s{session} is done. To go on: memex resume s{session} -m "MESSAGE"')
    stop = store.latest(session, Stopped)
    if as_json and stop:
        say_json(event_json(stop))
        return
    from memex_cli.memory.reminders.answers import answer_of

    answer = answer_of(store, session).strip()
    if answer:
        say(answer)
    if isinstance(stop, Stopped) and stop.changed_tests:
        remark(f"Tests changed: {', '.join(stop.changed_tests)}")
