"""Tell the model what the sandbox may have had to do with a command's output, and how to ask."""

import os
import re

from memex_cli.protocols import Access
from memex_cli.sandbox.sandbox import Sandbox

_NO_WRITE = re.compile(
    rb"(?i)read-?only (file ?system|database)|\bEROFS|resource busy|not permitted"
)
_NO_READ = re.compile(rb"(?i)permission denied|no such file|cannot access")
_NO_TOKEN = re.compile(
    rb"\b(E401|E403|ENEEDAUTH)\b|(?i:\b401\b.{0,30}unauthori[sz]ed)|User for \S+:"
)
_PATH = re.compile(r"""(?:~|\$HOME|\$\{HOME\})?/[^\s'"`:;,|&<>()\0]+""")
# What programs say when another host is out of reach. A refusal could also be a local server's.
UNREACHABLE = re.compile(
    rb"(?i)network is unreachable|resolve host|failure (in name resolution|resolving)"
    rb"|name or service not known|nodename nor servname|\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)"
    rb"|no such host|dns error|UnknownHostException|trouble with your network"
)
_NO_NETWORK = re.compile(
    UNREACHABLE.pattern
    + rb"|(not|n't|to) resolve|\bECONNREFUSED|connection refused"
    + rb"|(failed|unable|n't|cannot) (to )?connect"
)
_LOOPBACK = re.compile(rb"localhost|127\.0\.0\.1|::1\b")
_NOT_LISTENING = (
    "[Nothing listens there yet in the sandbox. If a job is to, see its output and try again. "
    'A server that the user runs needs access="network".]'
)
# A change of owner fails wherever the file is, so it is no sign of a folder that is read-only.
_CHOWN = re.compile(rb"(?im)^.*(?:chown|change ownership).*$")
_READ_ONLY = (
    "[The mode is read-only, so a command can write only in $TMPDIR. Do not look for another "
    "way: say what you would change.]"
)


def explain(sandbox: Sandbox, output: bytes, command: str, access: Access, read_only: bool) -> str:
    """Return a hint, or nothing. `access` is what the command was granted when it started."""
    text = _CHOWN.sub(b"", output[:20_000] + output[-20_000:])
    if access == "full":
        return ""
    if _NO_WRITE.search(text) and read_only:
        return _READ_ONLY
    if _NO_WRITE.search(text) and sandbox.is_read_only:
        why = "the working folder is read-only, since it is not a project"
    elif _NO_WRITE.search(text):
        why = "only the repository and $TMPDIR are writable, and not git's hooks or config"
    elif _NO_READ.search(text) and _names_a_closed_file(sandbox, text, command):
        why = "credential files and most dot-files in the home folder cannot be read"
    elif access == "network" and _NO_TOKEN.search(text):
        why = "package managers have the user's registries but not their credentials"
    elif access == "sandbox" and _NO_NETWORK.search(text):
        if sandbox.has_jobs() and _LOOPBACK.search(text) and not UNREACHABLE.search(text):
            return _NOT_LISTENING
        return _advice("there is no network, only a loopback of its own", "network")
    else:
        return ""
    return f"[This ran in a sandbox, where {why}.]" if read_only else _advice(why, "full")


def _names_a_closed_file(sandbox: Sandbox, output: bytes, command: str) -> bool:
    view = sandbox.home.view()
    names = _PATH.findall(f"{command} {os.fsdecode(output)}")
    paths = (sandbox.repository.resolve(re.sub(r"^\$\{?HOME\}?", "~", n)) for n in names[:100])
    return any(view.closes(path) and os.path.lexists(path) for path in paths)


def _advice(why: str, access: Access) -> str:
    ask = f'If the task needs more, call shell again with access="{access}"; the user decides.'
    return f"[This ran in a sandbox, where {why}. {ask}]"
