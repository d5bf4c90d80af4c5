"""The user's settings for git and package managers, with the credentials taken out.

Such a file names a registry and holds its token. Were it hidden whole, the tool would ask the
public registry for private names. So commands get a copy. No copy has comments, since that is
where old tokens are left.
"""

import json
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from memex_cli.errors import CheckpointError
from memex_cli.text.documents import toml_string
from memex_cli.workspace.git import paths, run_git

_Entries = tuple[tuple[str, str], ...]  # Of git's settings: each key, with its value.

_SECRET = (
    r"(auth|authident|authorization|token|pass(word|wd|phrase)?|pwd|secret|key|otp|user(name)?"
    r"|credentials?|apikeys|login|(token|secret|password)[_.-]\w+)"
)
_SECRET_NAME = re.compile(rf"(?i){_SECRET}$")
_SECRET_ENTRY = re.compile(rf"""(?i){_SECRET}(["']|\[\])?(\s*[=:]|\s+\S)""")
# What is not a key, though it may read like one: an address, and the name of a scope.
_NOT_A_KEY = re.compile(r"""\w+://[^\s,"'}]*|@[\w.-]+:registry""")
# A user and password, conda's token in the path, and a query. A proxy needs no scheme or port,
# and then only its first word tells it from a package such as `npm:zod@3`.
_PACKAGE = r"(npm|jsr|pipx|cargo|gem|conda|dotnet|core|asdf|aqua|ubi|vfox):(?!\S*@\S+:\d)"
_IN_URL = re.compile(
    r"""(?<=://)(?!git@)[^\s/"<]*@|/t/[\w-]{16,}(?=/)|\?[\w-]+=[^\s"'<,]*"""
    rf"""|(?<![^\s="'>])(?!{_PACKAGE})[^\s/:="'<>]+:[^\s/"<]*@(?=[\w\[])"""
)
_REGISTRY_VARIABLE = re.compile(
    r"(?i)(npm_config|yarn|bun_config|pnpm|pip|uv|cargo|conda|bundle)_\w*"
    r"(registry|index|links|channel|mirror)\w*|goproxy"
)
# People name Gradle's and Maven's properties freely, so the ones to keep are listed.
_REGISTRY_PROPERTY = r"(?i:[\w.-]*(repo|registry|mirror|maven|nexus|artifact)[\w.-]*)"
_GRADLE_KEPT = re.compile(
    r"(org\.gradle\.(?!project)\S+|systemProp\.\S*(Host|Hosts|Port))\s*[=:].*"
    rf"|{_REGISTRY_PROPERTY}\s*[=:]\s*https?\\?://\S+|[\w.-]+\s*[=:]\s*(true|false)"
)
_MAVEN_KEPT = re.compile(rf"maven\.\S+ .*|{_REGISTRY_PROPERTY} https?://\S+|\S+ (true|false)")
_EMPTY_BLOCK = re.compile(r"(?m)^( *)\S.*:[ \r]*\n(?!\s*^\1[ -])")
_AUTHORITY = re.compile(
    r"""(?i)(?<![\w-])(cafile|cert|cainfo|ssl_verify|(https)?cafilepath)["'\s=:]+([~/][^\s"']+)"""
)
_BUNDLER_KEPT = re.compile(r"---|BUNDLE_((MIRROR|BUILD|LOCAL)__\S*|(?!\S*__)\w+): .*")
_GIT_KEPT = re.compile(
    r"(user|author|committer|core|init|include|includeif|safe|filter|lfs|diff|merge|rerere|rebase"
    r"|commit|tag|gpg|pull|push|fetch|branch|checkout|submodule|url|protocol|apply|log|status"
    r"|color|advice|column|feature|index|gc)\..*|http\.(.*\.)?(proxy|ssl(cainfo|capath|verify))"
)


def without_url_credentials(text: str) -> str:
    return _IN_URL.sub("", text)


def registry_variables(environ: Mapping[str, str], keep: Collection[str]) -> dict[str, str]:
    """Return the variables that name a registry, less the credentials in their addresses."""
    names = (name for name in environ if _REGISTRY_VARIABLE.fullmatch(name) and name not in keep)
    return {name: without_url_credentials(environ[name]) for name in names}


def authorities(text: str) -> list[str]:
    """List the files of certificates by which a private registry is to be trusted."""
    return [match[3] for match in _AUTHORITY.finditer(text)]


def _lines(text: str, kept: re.Pattern[str] | None = None) -> str:
    """Take the credentials out of a format that has an entry on each line.

    An entry that is dropped takes its continuation along. With `kept`, only those that match it
    stay.
    """
    result = []
    dropped_at: int | None = None  # The indentation of the entry that is being dropped.
    for line in re.findall(r"(?:.*\\\r?\n)*.*\n?", text):
        indent = len(line) - len(line.lstrip())
        entry = line.strip()
        if entry.startswith(("#", ";")) or (dropped_at is not None and indent > dropped_at):
            continue
        is_secret = _SECRET_ENTRY.search(_NOT_A_KEY.sub("x", entry))
        # With nothing after it, a YAML key such as a scope's only heads a block.
        is_heading = entry.endswith(":") and not re.search("(?i)token|password|ident", entry)
        if (is_secret and not is_heading) or (kept and entry and not kept.fullmatch(entry)):
            dropped_at = indent
        else:
            dropped_at = None
            result.append(without_url_credentials(re.sub(r"[ \t]+[#;].*", "", line)))
    return "".join(result)


def _yaml(text: str) -> str:
    """Take the credentials out of YAML.

    A block that held only a token goes with it, since the tool expects something there.
    """
    text = _lines(text)
    count = 1
    while count:
        text, count = _EMPTY_BLOCK.subn("", text)
    return text


def _gradle(text: str) -> str:
    return _lines(text, _GRADLE_KEPT)


def _bundler(text: str) -> str:
    return _lines(text, _BUNDLER_KEPT)


def _toml(text: str) -> str:
    table = tomllib.loads(text)
    public = _public(table)
    if public == table and "#" not in text:
        return text
    return "".join(f"{toml_string(key)} = {_inline(value)}\n" for key, value in public.items())


def _public(value: Any, table: str = "") -> Any:
    if isinstance(value, dict):
        kept = (key for key in value if not _is_secret(table, key, value[key]))
        return {key: _public(value[key], key) for key in kept}
    if isinstance(value, list):
        return [_public(one, table) for one in value]
    return without_url_credentials(value) if isinstance(value, str) else value


def _is_secret(table: str, key: str, value: Any) -> bool:
    if table == "env":  # A variable can have any name.
        return not str(value).startswith("/")
    return isinstance(value, str) and "://" not in value and bool(_SECRET_NAME.search(key))


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{toml_string(k)} = {_inline(v)}" for k, v in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return toml_string(value) if isinstance(value, str) else json.dumps(value, default=str)


def _xml(text: str) -> str:
    document = minidom.parseString(text.encode(errors="surrogateescape"))
    for node in list(_descendants(document)):
        if isinstance(node, minidom.Comment) or _is_secret_element(node):
            node.parentNode.removeChild(node)
    return without_url_credentials(document.toxml())


def _is_secret_element(node: Any) -> bool:
    if not isinstance(node, minidom.Element):
        return False
    if node.tagName == "servers" or _SECRET_NAME.search(node.getAttribute("key") or node.tagName):
        return True
    value = "".join(child.nodeValue or "" for child in node.childNodes).strip()
    is_property = node.parentNode is not None and node.parentNode.nodeName == "properties"
    return is_property and not _MAVEN_KEPT.fullmatch(f"{node.tagName} {value}")


def _descendants(node: Any) -> Iterator[Any]:
    for child in node.childNodes:
        yield child
        yield from _descendants(child)


@lru_cache(32)
def git_entries(text: str) -> _Entries:
    """Have git read a file of its own settings. A key that stands alone is true."""
    if not text.strip():
        return ()
    command = ["config", "--no-includes", "--file", "-", "--list", "-z"]
    return _entries(paths(run_git(Path("/"), command, text.encode(errors="surrogateescape"))))


def _entries(listed: list[str]) -> _Entries:
    parts = (entry.partition("\n") for entry in listed)
    return tuple((key, value if has_value else "true") for key, has_value, value in parts)


def joined_git_settings(folder: Path) -> bytes:
    """Return all the user's settings that hold in a folder as one file, less the credentials."""
    try:
        listed = paths(run_git(folder, ["config", "--list", "--show-scope", "-z"]))
    except CheckpointError:
        return b""
    own = [entry for scope, entry in pairwise(listed) if scope == "global"]
    entries = _entries([entry for entry in own if not entry.startswith("include")])
    return git_text(_public_entries(entries)).encode(errors="surrogateescape")


def _git(text: str) -> str:
    public = _public_entries(git_entries(text))
    is_clean = public == git_entries(text) and not re.search("[#;]", text)
    return text if is_clean else git_text(public)


def _public_entries(entries: _Entries) -> _Entries:
    return tuple(
        (without_url_credentials(key), without_url_credentials(value))
        for key, value in entries
        if _GIT_KEPT.fullmatch(key) and not re.search(r"(token|pass|secret)\w*$", key)
    )


def git_text(entries: _Entries) -> str:
    lines = []
    for key, value in entries:
        heading, _, name = key.rpartition(".")
        section, has_subsection, subsection = heading.partition(".")
        heading = f"{section} {_git_string(subsection)}" if has_subsection else section
        lines.append(f"[{heading}]\n\t{name} = {_git_string(value)}\n")
    return "".join(lines)


def _git_string(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n") + '"'


@dataclass(frozen=True)
class Format:
    strip: Callable[[str], str]
    variable: str = ""  # With which the tool can be pointed at another file.

    @property
    def is_gits(self) -> bool:
        return self.strip is _git

    def public(self, data: bytes) -> bytes | None:
        """Return the file without its credentials, or None if it cannot be understood."""
        with suppress(ValueError, ExpatError, CheckpointError, RecursionError):
            text = data.decode("utf-8-sig", errors="surrogateescape")
            if "\0" not in text:
                return self.strip(text).encode(errors="surrogateescape")
        return None


GIT = Format(_git)
# By their paths from the home folder.
FILES = {
    ".gitconfig": Format(_git, "GIT_CONFIG_GLOBAL"),
    ".config/git/config": GIT,
    ".npmrc": Format(_lines, "NPM_CONFIG_USERCONFIG"),
    ".yarnrc": Format(_lines),
    ".yarnrc.yml": Format(_yaml),
    ".config/pnpm/rc": Format(_lines),
    "Library/Preferences/pnpm/rc": Format(_lines),
    ".bunfig.toml": Format(_toml),
    ".config/.bunfig.toml": Format(_toml),
    ".pip/pip.conf": Format(_lines, "PIP_CONFIG_FILE"),
    ".config/pip/pip.conf": Format(_lines, "PIP_CONFIG_FILE"),
    "Library/Application Support/pip/pip.conf": Format(_lines, "PIP_CONFIG_FILE"),
    ".config/uv/uv.toml": Format(_toml, "UV_CONFIG_FILE"),
    ".config/pypoetry/config.toml": Format(_toml),
    ".config/pdm/config.toml": Format(_toml),
    ".condarc": Format(_lines, "CONDARC"),
    ".conda/.condarc": Format(_lines),
    ".config/conda/.condarc": Format(_lines),
    ".mambarc": Format(_lines, "MAMBARC"),
    ".cargo/config": Format(_toml),
    ".cargo/config.toml": Format(_toml),
    ".config/go/env": Format(_lines, "GOENV"),
    "Library/Application Support/go/env": Format(_lines, "GOENV"),
    ".m2/settings.xml": Format(_xml),
    ".gradle/gradle.properties": Format(_gradle),
    ".nuget/NuGet/NuGet.Config": Format(_xml),
    ".gemrc": Format(_lines, "GEMRC"),
    ".bundle/config": Format(_bundler, "BUNDLE_USER_CONFIG"),
    ".config/mise/config.toml": Format(_toml, "MISE_GLOBAL_CONFIG_FILE"),
}
