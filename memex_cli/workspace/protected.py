"""The paths that the agent may never write, and those that it may never read."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from memex_cli.config.settings import REPOSITORY_FILE, user_folder, user_store
from memex_cli.errors import CheckpointError
from memex_cli.workspace.conventions.programs import Programs
from memex_cli.workspace.git import ask_git, paths
from memex_cli.workspace.repository import Repository, worktree_folders

# Through each of these, a git directory makes git run programs or use another directory.
_GIT_CONTROLS = ("config", "config.worktree", "hooks", "commondir")
_CREDENTIALS = """
.ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .pypirc .pgpass .git-credentials .vault-token
.password-store .terraform.d/credentials.tfrc.json .cargo/credentials .cargo/credentials.toml
.gem/credentials .config/gcloud .config/gh .config/hub .config/glab-cli .config/op .config/rclone
.config/git/credentials .config/sops .local/share/keyrings .cache/huggingface/token
.cache/huggingface/stored_tokens .claude/.credentials.json .codex/auth.json .mozilla
.config/google-chrome .config/chromium .dotnet/corefx Library/Keychains Library/Cookies
"""
# Folders in the home folder that a variable can put elsewhere.
XDG = {
    ".config": "XDG_CONFIG_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
    ".cache": "XDG_CACHE_HOME",
}
_MOVABLE = XDG | {
    ".cargo": "CARGO_HOME",
    ".gradle": "GRADLE_USER_HOME",
    ".cache/huggingface": "HF_HOME",
}
_path = lru_cache(1024)(Path)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def is_under(path: Path, folders: Iterable[Path | str]) -> bool:
    """Whether a path is one of the folders or in one. This is far quicker than `is_relative_to`."""
    name = f"{path}/"
    return any(name.startswith(f"{folder}/".replace("//", "/")) for folder in folders)


def within(path: Path, folders: list[Path]) -> Path | None:
    """Return the first of the folders that holds the path. Case is ignored, as macOS does."""
    lowered = Path(str(path).lower())
    return next((f for f in folders if is_under(lowered, [str(f).lower()])), None)


def places(name: str, environ: Mapping[str, str]) -> list[Path]:
    """Return a path from the home folder, and also where a variable has moved it."""
    found = [f"{os.path.expanduser('~').rstrip('/')}/{name}"]  # noqa: PTH111 (as in `Links`)
    for folder, variable in _MOVABLE.items():
        if f"{name}/".startswith(f"{folder}/") and environ.get(variable, "").startswith("/"):
            found.append(environ[variable] + name.removeprefix(folder))
    return list(map(_path, found))


def credentials() -> list[Path]:
    """List the files that stay closed even in a folder that the user has opened."""
    links = Links()
    found = (path for name in _CREDENTIALS.split() for path in places(name, os.environ))
    logins = user_store().with_name("logins")
    return [_path(links.follow(str(path))) for path in (*found, logins)]


class Links:
    """Resolves paths as `real` does, but looks only once at a folder that they share.

    Some hundred paths are resolved before each command, so these are strings. Make a new one
    for each occasion, since a command may have moved a link.
    """

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def follow(self, path: str) -> str:
        if path not in self._known:
            last = self.reach(path)
            self._known[path] = os.path.realpath(last) if os.path.islink(last) else last  # noqa: PTH114
        return self._known[path]

    def reach(self, path: str) -> str:
        """Follow every link but one that the path ends in."""
        folder, slash, name = path.rpartition("/")
        if not slash or name in ("", ".", ".."):
            return os.path.realpath(path)
        return f"{self.follow(folder or '/').rstrip('/')}/{name}"


class Protected:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._named = list(self._named_in_config()) if repository.git else []
        self._named += Programs.of(repository).paths
        # Listed once, so that the agent can add and remove worktrees of its own.
        self._worktrees = worktree_folders(repository)

    def _named_in_config(self) -> Iterator[Path]:
        """Yield the hooks folder and the included files that git's config names.

        Hooks and settings can be moved into the working tree, as husky does.
        """
        command = ["config", "-z", "--path", "--get-regexp", r"^(core\.hookspath|include.*\.path)$"]
        with suppress(CheckpointError):
            for entry in paths(ask_git(self._repository, *command)):
                key, _, value = entry.partition("\n")
                base = self._repository.root if key.startswith("core.") else self._repository.common
                if base and real(base / value) != self._repository.root:
                    yield base / value

    def paths(self) -> list[Path]:
        """List the protected paths as things now stand, whether they exist or not."""
        root = self._repository.root
        home = Path.home()
        found = [self._repository.store_folder, root / REPOSITORY_FILE, user_folder(), *self._named]
        found += [home / ".gitconfig", home / ".config" / "git", user_store().parent]
        if (root / ".git").is_file():
            found.append(root / ".git")
        common = self._repository.common or root / ".git"
        if common.is_dir():
            folders = [*_git_folders(common), *self._worktrees]
            found += [git / name for git in folders for name in _GIT_CONTROLS]
        links = Links()
        # A link is protected as well as its target.
        ends = (dict.fromkeys([links.reach(name), links.follow(name)]) for name in map(str, found))
        return [_path(name) for pair in ends for name in pair]


def _git_folders(common: Path) -> Iterator[Path]:
    """Yield a git directory and those of its submodules."""
    yield common
    for folder, folders, files in os.walk(common / "modules"):
        folders.sort()
        if "HEAD" in files:
            folders.clear()
            yield from _git_folders(Path(folder))
