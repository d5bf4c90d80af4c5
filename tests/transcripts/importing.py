"""Import records into a store, and read back what a test compares."""

from dataclasses import dataclass
from pathlib import Path

from memex_cli.core.fold import fold
from memex_cli.core.recorder import Recorder
from memex_cli.events import ToolResult, UserMessage
from memex_cli.memory.compaction.deferred import OwedHandover
from memex_cli.memory.compaction.indexed import Indexed
from memex_cli.memory.compaction.working_set import Disk
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.importer import Importer
from memex_cli.store import Store
from memex_cli.transcripts import Transcript
from tests.support.script import text_of
from tests.transcripts.samples import jsonl


@dataclass
class Importing:
    store: Store
    path: Path

    async def __call__(self, records, is_live=False):
        self.path.write_text(records if isinstance(records, str) else jsonl(records))
        return await Importer(self.store, Redactor({}), 8000, is_live).add(Transcript(self.path))

    def said(self, session=1):
        return [message.text for message in self.store.of_type(session, UserMessage)]

    def results(self, session=1):
        return self.store.of_type(session, ToolResult)

    def outputs(self, session=1):
        return [self.store.evidence(result).decode() for result in self.results(session)]

    async def resumed(self, session=1):
        """Return the context once a resumed run has written the handover."""
        recorder = Recorder(self.store, session, Redactor({}))
        compactor = Indexed(self.store, None, Disk(lambda name: ""))
        recorder.record(*await OwedHandover(compactor).before_request(recorder.context))
        assert not recorder.context.compaction.is_deferred
        return self.context(session)

    def context(self, session=1):
        return text_of(fold(self.store.window(session)).request())
