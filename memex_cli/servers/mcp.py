"""Serve the agent's own memory tools to another agent, which has no session here."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Annotated, Any

from mcp import stdio_server, types
from mcp.server import Server
from msgspec import Meta, Struct

from memex_cli import __version__
from memex_cli.config.settings import Settings
from memex_cli.core import previews
from memex_cli.errors import MemexError, ToolError, guess
from memex_cli.events import Event, Output, ToolSchema
from memex_cli.memory.longterm.memories import Memories
from memex_cli.memory.longterm.recollection import bearing_on
from memex_cli.memory.search.hybrid import HybridSearch
from memex_cli.memory.tools.recall import ReadCall, Recall, SearchCall
from memex_cli.memory.tools.remember import Remember, RememberCall
from memex_cli.prompts import prompt
from memex_cli.protocols import CallContext, Outcome, Tool
from memex_cli.secrets.redactor import Redactor
from memex_cli.session.resolve import redactor_for
from memex_cli.store import OUTSIDE, Store, throwaway_store
from memex_cli.text import decode, encode, readable
from memex_cli.text.documents import is_there
from memex_cli.tools.typed import Arguments, TypedTool
from memex_cli.workspace.repository import Repository, find_repository

_PAGE = 6000  # Tokens. The client's window is unknown, and clients cut long results themselves.
_CONTEXT = CallContext(OUTSIDE, _PAGE)


class RecallCall(Struct):
    """Get the facts, insights and earlier sessions of this repository that bear on a task."""

    query: Annotated[str, Meta(description="the task, in a sentence")]


SCHEMAS = {
    "search_experience": Arguments("search_experience", SearchCall).schema,
    "read_experience": Arguments("read_experience", ReadCall).schema,
    "remember": Arguments("remember", RememberCall).schema,
    "recall": Arguments("recall", RecallCall).schema,
}


@dataclass
class _Outside:
    """Records events under `s0`, which holds those that belong to no session."""

    store: Store
    redactor: Redactor

    def record(self, *drafts: Event) -> list[Event]:
        return self.store.append(OUTSIDE, *map(self.redactor.event, drafts))


class ArchiveTools:
    """Runs the memory's tools for an MCP client.

    It opens the store for each call, so it sees new sessions and holds up no other process.
    """

    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        warn: Callable[[str], None],
        git_only: bool = False,
    ) -> None:
        """With `git_only` it makes no store outside git, as the plugin starts it in any folder."""
        self._git_only = git_only
        self._repository = repository
        self._with_user = settings.memory_user
        self._redactor = redactor_for(settings, repository)
        self._searcher: Callable[[Store], HybridSearch] = lambda s: HybridSearch(
            s, settings.embedder, warn
        )

    async def call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """Return a call's text, and whether it failed."""
        try:
            if name not in SCHEMAS:
                raise ToolError(f"There is no tool {name!r}.{guess(name, SCHEMAS)}")
            with self._open(write=name == "remember") as store:
                outcome = await self._tools(store)[name].prepare(arguments).run(_CONTEXT)
        except (MemexError, OSError) as error:
            return readable(self._redactor.text(str(error))), True
        return self._shown(outcome.output), False

    def _open(self, write: bool) -> AbstractContextManager[Store]:
        """Open the store, or a throwaway one to read from if there is none.

        So looking leaves nothing behind, and the user's own memories are still found.
        """
        self._repository = find_repository(self._repository.folder)  # There may be one by now.
        path = self._repository.store
        is_project = self._repository.git and not self._repository.is_too_wide
        if write and self._git_only and not (is_project or is_there(path)):
            raise ToolError("Nothing was saved, as this folder is in no project's git repository.")
        if write or is_there(path):
            return Store(path, write=write, is_here=self._repository.is_worktree_of)
        return throwaway_store()

    def _tools(self, store: Store) -> dict[str, Tool]:
        longterm = Memories(store, self._repository.root, self._with_user)

        async def recall(call: RecallCall, context: CallContext) -> Outcome:
            lines = [line for _, _, line in bearing_on(call.query, longterm, self._searcher)]
            status = f"{len(lines)} recalled" if lines else "nothing remembered bears on this"
            return Outcome(Output(status=status, data=encode("\n".join(lines))))

        tools = [
            *Recall(store, self._repository, self._searcher(store), self._with_user).tools(),
            *Remember(_Outside(store, self._redactor), longterm).tools(),
            TypedTool("recall", "recall", RecallCall, recall),
        ]
        return {tool.schema.name: tool for tool in tools}

    def _shown(self, output: Output) -> str:
        """Return an output as the client gets it: redacted, cut to a page, under its status."""
        if output.image:
            return readable(f"[{self._redactor.text(output.status)}]\n{output.hint}".rstrip())
        text = self._redactor.text(decode(output.data, output.encoding))
        page = previews.page(text, _PAGE + _PAGE // 10)  # Placeholders can lengthen a full page.
        cut = "[Cut here. Ask for less: fewer lines, or a narrower grep.]" if page != text else ""
        status = self._redactor.text(output.status)
        pieces = f"[{status}]", page.removesuffix("\n"), cut, output.hint
        return readable("\n".join(filter(None, pieces)))


def _listed(schema: ToolSchema) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=schema.name != "remember", destructive_hint=False, open_world_hint=False
    )
    return types.Tool(
        name=schema.name,
        description=schema.description,
        input_schema=schema.parameters,
        annotations=hints,
    )


async def serve(archive: ArchiveTools) -> None:
    """Answer until the client closes standard input."""

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(_listed, SCHEMAS.values())])

    async def call_tool(context: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        text, failed = await archive.call(call.name, call.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    server: Server[Any] = Server(
        "memex",
        version=__version__,
        instructions=prompt("mcp_server"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    # The transport points descriptor 1 at standard error, so no stray print reaches the client.
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
