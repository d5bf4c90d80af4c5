"""What a confined command may see and write, in terms that suit either system."""

import hashlib
import os
import shlex
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from memex_cli.errors import SandboxError
from memex_cli.sandbox import pre_commit, toolchains
from memex_cli.sandbox.home import Copy, HomeView
from memex_cli.sandbox.process import SUPERVISOR
from memex_cli.workspace.files import save
from memex_cli.workspace.protected import places, real
from memex_cli.workspace.repository import Repository, worktrees

# Caches of build results. The user's own could be poisoned, so commands get private ones.
_BUILD_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "YARN_CACHE_FOLDER": "yarn",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "GOCACHE": "go-build",
    "CCACHE_DIR": "ccache",
    "GRADLE_USER_HOME": "gradle",
}
# Caches of downloads, with the folder in each that fills. A build with no network reads the user's
# own, until a command with network has downloaded into the private one.
_DOWNLOAD_CACHES = {"CARGO_HOME": ("cargo", "registry"), "GOMODCACHE": ("go-mod", "cache")}
# What checks keep in the repository. Most of them fail where they cannot.
_BESIDE_THE_CODE = {
    "RUFF_CACHE_DIR": "ruff",
    "MYPY_CACHE_DIR": "mypy",
    "HYPOTHESIS_STORAGE_DIRECTORY": "hypothesis",
    "CARGO_TARGET_DIR": "target",
}
# With no network, package managers would retry for minutes, some of them in silence.
_NO_RETRIES = {
    "npm_config_fetch_retries": "0",
    "pnpm_config_fetch_retries": "0",
    "PIP_RETRIES": "1",  # It names the cause only when it retries.
    "UV_HTTP_RETRIES": "0",
    "CARGO_NET_RETRY": "0",
    "BUNDLE_RETRY": "0",
}
# Settings that a tool looks for in what is now its private folder.
_SETTINGS = {
    ".cargo/config": "cargo/config",
    ".cargo/config.toml": "cargo/config.toml",
    ".gradle/gradle.properties": "gradle/gradle.properties",
}
# A socket's path may have 103 bytes on macOS, and the user's own temporary folder takes 56.
_DARWIN_TEMPORARY = Path("/private/tmp")
# `_CS_DARWIN_USER_TEMP_DIR` and `_CS_DARWIN_USER_CACHE_DIR`, for which Python has no names.
_DARWIN_FOLDERS = (65537, 65538)


@dataclass(frozen=True)
class Layout:
    shared: tuple[Path, ...]  # The user's folders that commands may write.
    temporary: Path
    cache: Path
    needed: tuple[Path, ...]  # These stay readable even where their folder is replaced.
    scratch: tuple[Path, ...] = ()  # The system's, where its tools write whatever TMPDIR says.
    is_read_only: bool = False  # Whether `shared` may only be read after all.

    @property
    def writable(self) -> tuple[Path, ...]:
        shared = () if self.is_read_only else self.shared
        return (*shared, self.temporary, self.cache, *self.scratch)

    def environment(self, environ: Mapping[str, str], network: bool) -> dict[str, str]:
        private = {name: str(self.cache / folder) for name, folder in _BUILD_CACHES.items()}
        for name, (folder, filled) in _DOWNLOAD_CACHES.items():
            if network or (self.cache / folder / filled).exists():
                private[name] = str(self.cache / folder)
        if not network:
            private |= _NO_RETRIES
        private["PRE_COMMIT_HOME"] = str(pre_commit.private_store(self.cache, environ))
        if self.is_read_only:
            private |= self._out_of_the_repository(environ)
        return {**environ, **private, "TMPDIR": str(self.temporary)}

    def _out_of_the_repository(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Return the variables with which checks run without writing beside the code."""
        folder = self.cache / "read-only"
        moved = {name: str(folder / part) for name, part in _BESIDE_THE_CODE.items()}
        option = shlex.quote(f"cache_dir={folder / 'pytest'}")
        return moved | {
            "PYTEST_ADDOPTS": f"{environ.get('PYTEST_ADDOPTS', '')} -o {option}".lstrip(),
            "COVERAGE_FILE": str(self.temporary / ".coverage"),
            "UV_NO_SYNC": "1",
        }

    @property
    def copies(self) -> Path:
        """The folder for copies of settings. Each is named by its content, so sessions share it."""
        return self.cache.with_suffix(".settings")

    @property
    def git_configs(self) -> Path:
        """The folder for this session's copies of git's config."""
        return self.temporary.with_suffix(".git")

    def file_for(self, copy: Copy) -> Path:
        path = self.copies / hashlib.sha256(copy.data).hexdigest()[:32]
        if path.is_symlink() or not path.exists():
            self.copies.mkdir(mode=0o700, exist_ok=True)
            path.unlink(missing_ok=True)
            save(path, copy.data)
        return path

    def share_settings(self, view: HomeView, environ: Mapping[str, str]) -> None:
        """Link the user's settings for Cargo and Gradle into the private cache.

        They may name a mirror, without which a private download would fail.
        """
        for name, private in _SETTINGS.items():
            own = places(name, environ)[-1]
            link = self.cache / private
            copy = view.copies.get(real(own.parent) / own.name)
            target = self.file_for(copy) if copy else own
            if link.parent.is_symlink():  # A command has made it, to lead elsewhere.
                continue
            with suppress(OSError):  # A file that a command has put there stays.
                if link.is_symlink() and link.readlink() != target:
                    link.unlink()
                if own.is_file():
                    link.parent.mkdir(exist_ok=True)
                    link.symlink_to(target)


def lay_out(
    repository: Repository, shared: Iterable[Path], session: str, environ: Mapping[str, str]
) -> Layout:
    """Make the private folders. `session` names the temporary one, so that a resume finds it."""
    temporaries, cache = _private_folders(repository)
    _own_folder(temporaries.parent)
    temporary = temporaries / session
    temporary.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        cache = _own_folder(temporaries / "cache")
    # Other variables may name a credential, as KRB5CCNAME does.
    named = list(toolchains.paths_in(environ))
    named += [
        str(Path.home()),
        sys.executable,
        sys.base_prefix,
        str(SUPERVISOR),
        "/etc/resolv.conf",
    ]
    named += map(str, worktrees(repository))  # git prunes a worktree that it cannot see.
    needed = {path for name in named if os.path.lexists(name) for path in (Path(name), real(name))}
    folders = tuple(dict.fromkeys(shared))
    return Layout(folders, temporary, cache, tuple(sorted(needed)), _scratch_folders())


def _scratch_folders() -> tuple[Path, ...]:
    """Return the user's temporary and cache folders on macOS.

    `mktemp`, and Apple's git and compilers, ask the system for these and ignore TMPDIR.
    """
    if sys.platform != "darwin":
        return ()
    found = []
    for name in _DARWIN_FOLDERS:
        with suppress(OSError, ValueError):
            found.append(os.confstr(name))
    return tuple(real(folder) for folder in found if folder)


def discard(repository: Repository) -> None:
    """Remove the private folders of a repository that will not be used again."""
    temporaries, cache = _private_folders(repository)
    for folder in (temporaries, cache, cache.with_suffix(".settings")):
        shutil.rmtree(folder, ignore_errors=True)


def name_of(store_uuid: str, session: int) -> str:
    return f"{store_uuid[:8]}-s{session}"


def discard_session(repository: Repository, session: str) -> None:
    temporary = _private_folders(repository)[0] / session
    for folder in (temporary, temporary.with_suffix(".git")):
        shutil.rmtree(folder, ignore_errors=True)


def _private_folders(repository: Repository) -> tuple[Path, Path]:
    key = hashlib.sha256(bytes(repository.store)).hexdigest()[:16]
    own = f"memex-{os.getuid()}"
    if sys.platform == "darwin":
        temporaries = _DARWIN_TEMPORARY / own / key[:8]
    else:
        temporaries = real(tempfile.gettempdir()) / own / key
    return temporaries, real(user_cache_path("memex")) / "builds" / key


def _own_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise SandboxError(f"{path} belongs to another user.")
    return path
