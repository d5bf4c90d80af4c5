"""Log in to a server with OAuth, and keep its tokens. The SDK speaks the protocol."""

import logging
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from mcp.client.oauth import (
    FileOAuthStore,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
    authorize_in_browser,
)

from memex_cli.config.mcp_servers import McpServer
from memex_cli.config.settings import user_store
from memex_cli.errors import ToolError
from memex_cli.text import hash_of, one_line

logging.getLogger("mcp").addHandler(logging.NullHandler())  # Failures are reported in our words.


def _folder(url: str) -> Path:
    """Return where a server's tokens lie. They go with its address, which no other can claim."""
    return user_store().with_name("logins") / hash_of(url)[:32]


def _auth(url: str, store: OAuthStore, settings: ServerSettings | None = None) -> UserAuth:
    app = OAuthApp("memex", store=store, server_settings={url: settings or ServerSettings()})
    return app.auth(url, user_id="local")


def unattended(url: str) -> UserAuth:
    """Return what sends and refreshes a server's tokens. It raises where a login is needed."""
    if not _folder(url).is_dir():  # An open server should not need a writable data folder.
        return _auth(url, InMemoryOAuthStore())
    return _auth(url, FileOAuthStore(_folder(url), encryption_key=None))


async def log_in(url: str, server: McpServer, show: Callable[[str], Awaitable[None]]) -> None:
    """Have the user log in at the address that `show` is given, and keep the tokens."""
    _folder(url).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    store = FileOAuthStore(_folder(url), encryption_key=None)
    try:
        settings = await _settings(_auth(url, store), server)
        await authorize_in_browser(_auth(url, store, settings), open_url=show)
    except PreRegistrationRequiredError as error:
        raise ToolError(
            f"{error.issuer} does not register clients itself. Register one that redirects to "
            "http://localhost:PORT/callback, and give its `client_id` and `callback_port` "
            "(in .mcp.json, `clientId` and `callbackPort` under `oauth`)"
        ) from error
    except OAuthError as error:
        raise ToolError(explain(error)) from error


async def _settings(auth: UserAuth, server: McpServer) -> ServerSettings:
    if not server.client_id:
        callback = f"http://127.0.0.1:{server.callback_port}/{{issuer_hash}}/callback"
        return ServerSettings(redirect_uri=callback)
    # The client has no secret to lose, so the server may say who issued it.
    issuer = (await auth.discover()).authorization_server.issuer
    return ServerSettings(
        client=RegisteredClient(issuer=issuer, client_id=server.client_id),
        redirect_uri=f"http://localhost:{server.callback_port}/callback",  # As Claude Code's is.
        allow_fixed_redirect_uri=True,
    )


async def log_out(url: str) -> bool:
    """Revoke a server's tokens if it allows that, and forget them. Say whether there were any."""
    if not _folder(url).is_dir():
        return False
    had_tokens = True
    with suppress(OAuthError):  # A damaged file has to go too.
        auth = unattended(url)
        had_tokens = await auth.get_tokens() is not None
        await auth.delete_tokens()
    shutil.rmtree(_folder(url))
    return had_tokens


def explain(error: OAuthError) -> str:
    if error.reason == "insecure_server_url":  # The SDK's advice is for its own callers.
        return "OAuth needs an https address"
    if error.reason == "store_failed":
        return "its saved login cannot be used; `memex login` with --logout removes it"
    details = f" ({one_line(error.description, 200)})" if error.description else ""
    return f"{str(error).rstrip('.')}{details}"
