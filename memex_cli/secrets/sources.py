"""Learn secrets at their source, before anything shows them without their names.

The sources are the repository's env files, the environment, and commands that ask for a secret.
"""

import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from memex_cli.secrets import patterns
from memex_cli.secrets.names import SecretName, secret_name
from memex_cli.secrets.spans import Span
from memex_cli.secrets.values import is_secret, stands_out
from memex_cli.text import decode

_ENV_FILE = re.compile(
    r"(?!.*(?:example|sample|template|\.dist$|\.(?:py|[cm]?[jt]sx?|go|rs|rb|md)$))"
    r"(?:\.env(?:rc|[._-].*)?|.*\.(?:env|tfvars)|\.(?:dev\.vars|npmrc|pypirc|netrc|pgpass|my\.cnf)"
    r"|\.?(?:secrets?|credentials)(?:\.(?:ya?ml|json|toml|ini|properties|sh))?)"
)
_SKIPPED = {"node_modules", "__pycache__", "venv", "target", "vendor", "dist", "build"}
_MOST_FOLDERS = 200  # Each is looked at after every call.
_LARGEST = 256_000  # Bytes.

_PRINTS_A_SECRET = re.compile(
    r"\b(?:auth[ :]token|print-(?:access|identity)-token|get-login-password|create token|op read"
    r"|pass show|secret-tool lookup|bw get password|secrets versions access|get-secret-value"
    r"|keyvault secret show|get-access-token|find-(?:generic|internet)-password|--with-decryption"
    r"|vault (?:kv get|read) [^|]*-field|get secrets? [^|]*(?:jsonpath|template|\|.*base64)"
    r"|whoami -t|secrets get)"
)
# Each of these prints the value of the name in its group.
_PRINTS_A_NAME = re.compile(
    r"""\bprintenv((?>(?:[ ]\w+)+))
      | \b(?:echo|printf)[ ](?:-n[ ]|["']%s(?:\\n)?["'][ ])?"?\$\{?(\w+)\}?"?[ ]*(?:\Z|["'|])
      | \b(?:jq|yq)[ ][^|]{0,200}?\.([\w-]+)["']?(?:[ ]|\Z)
      | \b(?:config(?:ure)?[ :](?:--)?get|output[ ]-raw)[ ]\S*?([\w-]+)(?:[ ]|\Z)
      | \bgrep[ ](?:-\w+[ ])*["']?\^?(\w+)[^|]{0,200}\|[ ]*(?:cut|awk|sed)\b
      | \b(?:print|log)\((?:os\.environ(?:\[|\.get\()|os\.getenv\(|process\.env\.)\W{0,2}(\w+)
      | \bcat[ ](?:\S*/)?(\.?[\w-]++(?:\.(?:key|token|secret))?)(?:\.txt)?[ ]*\Z""",
    re.VERBOSE,
)
_SILENT = re.compile(r"\s*(?:(?:cd|source|\.|export|set)\s.*)?")


class EnvFiles:
    """The files in which a repository keeps its secrets, from the root down."""

    def __init__(self, root: Path, folder: Path) -> None:
        self._root = root
        self._folder = folder
        self._folders: dict[str, int] = {}  # With their times.
        self._files: dict[str, tuple[int, int]] = {}  # With their times and sizes.

    def changed(self, command: str = "") -> Iterator[str]:
        """Yield the text of each that is new or has changed. A command may name some more."""
        if not self._folders or any(_time(f) != time for f, time in list(self._folders.items())):
            self._search()
        for word in re.findall(r"[\w./-]+", command[:4000]):
            if _ENV_FILE.fullmatch(word.rpartition("/")[2]):
                self._files.setdefault(os.path.normpath(self._folder / word), (0, 0))
        for path, seen in list(self._files.items()):
            with suppress(OSError):
                status = Path(path).stat()
                self._files[path] = now = (status.st_ctime_ns, status.st_size)
                # Reading a pipe would block, and some password managers make `.env` one.
                if now != seen and stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST:
                    yield decode(Path(path).read_bytes())

    def _search(self) -> None:
        # Below a home folder lie other projects, and folders that the system asks about.
        most = 1 if Path.home().is_relative_to(self._root) else _MOST_FOLDERS
        waiting = deque(dict.fromkeys([str(self._folder), str(self._root)]))
        folders: dict[str, int] = {}
        while waiting and len(folders) < most:
            folder = waiting.popleft()
            folders[folder] = _time(folder)
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    if not entry.is_dir(follow_symlinks=False):
                        if _ENV_FILE.fullmatch(entry.name):
                            self._files.setdefault(entry.path, (0, 0))
                    elif entry.name[0] != "." and entry.name not in _SKIPPED:
                        waiting.append(entry.path)
        self._folders = folders


def _time(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns  # noqa: PTH116 (twice as fast, in every step)
    except OSError:
        return 0


def in_environment(environ: Mapping[str, str]) -> tuple[str, list[Span]]:
    """Return the variables as text, and the secrets in it, each called by its variable's name."""
    text = ""
    spans: list[Span] = []
    for name, padded in environ.items():
        value = padded.strip()
        meaning = secret_name(name)
        start = len(text) + len(name) + 1
        kind = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
        text += f"{name}={value}\n"
        if meaning and name not in ("PWD", "OLDPWD") and is_secret(value, meaning, "setting"):
            spans.append(Span(start, start + len(value), kind))
        elif "://" in value or ";" in value or "\n" in value:
            spans += [Span(start + s.start, start + s.end, s.kind) for s in patterns.find(value)]
    return text, spans


def asked_for(command: str, text: str) -> Iterator[Span]:
    """Find the secrets in what a command printed, if it asked for one, as `printenv TOKEN` does."""
    if len(command) > 2000 or len(text) > patterns.KEY_LENGTH:
        return
    parts = [part.strip() for part in re.split(r"&&|\|\||[;\n]", command)]
    printing = [part for part in parts if not _SILENT.fullmatch(part)]
    names = [name for part in printing for name in _names_asked(part)]
    if not names:
        return
    lines = [line for line in re.finditer(r"[^\r\n]+", text) if line[0].strip()]
    is_all = len(lines) <= len(names) and all(map(_names_asked, printing))
    for line in lines:
        value = line[0].strip(' "')
        is_message = re.search(r": |^\w+=[^=]|^[{\[#]|(?i:\b(?:not|no|error)\b)", value)
        if is_all:
            is_one = any(is_secret(value, name, "setting") for name in names)
        else:  # Other commands printed some of the lines.
            is_one = stands_out(value)
        if is_one and not is_message:
            start = line.start() + line[0].index(value)
            yield Span(start, start + len(value), names[0].kind)


def _names_asked(command: str) -> list[SecretName]:
    if "$(" in command or re.search(r"\|\s*(?:wc|\w+sum|docker)\b|(?<![2&])>", command):
        return []  # The secret goes elsewhere.
    if _PRINTS_A_SECRET.search(command):
        return [SecretName("password" if "token" not in command else "secret", is_last=True)]
    asked = (match[match.lastindex or 0].split() for match in _PRINTS_A_NAME.finditer(command))
    names = (secret_name(name) for words in asked for name in words if name != "PWD")
    return [name for name in names if name]
