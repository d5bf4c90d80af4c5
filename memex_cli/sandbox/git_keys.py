"""Decide which of a command's changes to git's config may be saved. What is not listed may not."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from memex_cli.workspace.protected import is_under, real

Config = dict[str, list[str]]  # The values of each key. In a change, none means that it goes.

_ADDRESS = re.compile(r"remote\..+\.(push)?url|submodule\..+\.url")
_NAMES_A_REMOTE = re.compile(r"branch\..+\.(push)?remote|remote\.pushdefault")
# The other keys, each with the values that it may have.
_ALLOWED = {
    r"(user|author|committer)\.(name|email)": r".*",
    r"branch\..+\.(merge|rebase|description|(vscode|gh)-merge-base)": r".*",
    r"remote\..+\.fetch": r"\^\S+|\+?[^\s:]+(:refs/(remotes|tags|notes|pull)/\S+)?",
    r"remote\..+\.tagopt": r"--(no-)?tags",
    r"submodule\..+\.update": r"checkout|rebase|merge|none",
    r"submodule\.(.+\.)?active|submodule\..+\.branch|init\.defaultbranch": r".*",
    r"push\.default": r"simple|current|upstream|nothing",
    r"remote\..+\.(prune|gh-resolved)|checkout\.defaultremote|fetch\.prune|pull\.(rebase|ff)"
    r"|push\.autosetupremote|branch\.autosetup(merge|rebase)|merge\.(ff|conflictstyle)"
    r"|rebase\.auto(stash|squash)|rerere\.enabled|color\.ui|advice\.detachedhead"
    r"|core\.(autocrlf|eol|safecrlf|filemode|ignorecase|quotepath)"
    r"|lfs\.(repositoryformatversion|.+\.(access|locksverify))": r"[\w-]*",
}
# A git that reads the file as it is written may start in the middle of a value. It finds no
# assignment there.
_UNSAFE = re.compile(r"[=\x00-\x1f\x7f]")
# The usual transports. Any other is a program of that name, or with `ext::` any program.
_ON_A_HOST = re.compile(
    r"(https?|ssh|git)://[\w\[][\w.@:%+\[\]-]*(/\S*)?|(\w[\w.-]*@)?\w[\w.-]*:(?!:|//)\S+"
)
_NAMED_SECTION = re.compile(r"(branch|remote|submodule)\..+")
_MOST_CHANGES = 500


@dataclass(frozen=True)
class Judge:
    writable: Sequence[Path]  # The folders that commands may write.
    top: Path | None  # What a relative path starts from, if that is known.

    def sort(self, before: Config, after: Config) -> tuple[Config, list[str]]:
        """Return the changes that may be saved, and the keys of the others."""
        changes = {k: after.get(k, []) for k in before | after if before.get(k) != after.get(k)}
        if len(changes) > _MOST_CHANGES:
            return {}, list(changes)
        saved = _with_their_sections(before, after)
        # Addresses come first, since the other keys may name only a remote that has one.
        for key in sorted(changes, key=lambda key: not _ADDRESS.fullmatch(key)):
            new = [value for value in changes[key] if value not in before.get(key, ())]
            is_plain = not _UNSAFE.search("".join([key, *new]))
            if is_plain and self._allows(key, new, before | saved):
                saved[key] = changes[key]
        return saved, [key for key in changes if key not in saved]

    def _allows(self, key: str, values: list[str], config: Config) -> bool:
        if _ADDRESS.fullmatch(key):
            return all(map(self._is_safe_address, values))
        if _NAMES_A_REMOTE.fullmatch(key):  # git takes an unknown name for a path.
            unknown = (name for name in values if not config.get(f"remote.{name}.url"))
            return all(name == "." or self._is_safe_address(name) for name in unknown)
        if values and key.startswith("remote.") and not config.get(f"{_section(key)}.url"):
            return False
        allowed = next((one for keys, one in _ALLOWED.items() if re.fullmatch(keys, key)), None)
        return allowed is not None and all(re.fullmatch(allowed, value) for value in values)

    def _is_safe_address(self, address: str) -> bool:
        """Whether it is on a host, or in a folder whose hooks no command could write.

        A push to a folder runs the hooks that are there.
        """
        if _ON_A_HOST.fullmatch(address):
            return True
        name = re.sub(r"^file://(?=/)", "", address).rstrip("/")
        if name != os.path.normpath(name) or "%" in name:
            return False
        if self.top and name.startswith("../"):
            name = os.path.normpath(self.top / name)
        path = Path(name)
        on_the_way = (real(one) for one in (Path(f"{name}.git"), path, *path.parents))
        # The last two can lead to wherever the user's git stands.
        unsafe = (*self.writable, Path("/proc"), Path("/dev"))
        return path.is_absolute() and not any(is_under(one, unsafe) for one in on_the_way)


def addresses(config: Config) -> set[str]:
    return {value for key in config if _ADDRESS.fullmatch(key) for value in config[key]}


def _section(key: str) -> str:
    return key.rpartition(".")[0]


def _with_their_sections(before: Config, after: Config) -> Config:
    """Return the changes that only remove or rename a whole branch, remote or submodule.

    Its keys go along whatever they are, since the user or their editor has set them.
    """
    left = set(map(_section, before)) - set(map(_section, after))
    gone = [key for key in before if _section(key) in left]
    gone = [key for key in gone if _NAMED_SECTION.fullmatch(_section(key))]
    known = set(map(_section, before))
    moved = {(_unnamed(key), *before[key]) for key in gone}
    return {key: [] for key in gone} | {
        key: values
        for key, values in after.items()
        if (_unnamed(key), *values) in moved
        and _NAMED_SECTION.fullmatch(_section(key))
        and _section(key) not in known
        and not _UNSAFE.search(key)
    }


def _unnamed(key: str) -> str:
    return f"{key.partition('.')[0]}.{key.rpartition('.')[2]}"
