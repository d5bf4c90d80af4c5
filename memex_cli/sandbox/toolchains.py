"""What toolchains and skills need from among the home folder's dot-files."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from memex_cli.workspace.protected import is_under, real

# Where a tool keeps tokens or history beside its programs, only the parts are named.
_NEEDED = """
.local/bin .local/lib .local/lib64 .local/libexec .local/include .local/opt .local/pipx/venvs
.local/pipx/shared .local/share/pipx/venvs .local/share/pipx/shared .nix-profile .linuxbrew
.local/state/nix/profiles .guix-profile .tool-versions .asdf .asdfrc .local/share/mise
.local/state/mise .proto .volta .pkgx .editorconfig .terminfo .fonts .local/share/fonts
.pyenv .python-version .virtualenvs .venv .venvs .local/share/virtualenvs .local/share/uv/python
.local/share/uv/tools .local/share/pypoetry/venv .local/share/hatch .local/share/pdm
.local/share/jupyter/kernels .rye/py .rye/shims .rye/self .rye/tools .conda/envs .conda/pkgs
.conda/environments.txt .pixi/bin .pixi/envs .local/share/mamba .cache/pypoetry/virtualenvs
.nvm .nvmrc .node-version .nodenv .fnm .local/share/fnm .local/state/fnm_multishells .npm-global
.local/share/pnpm .pnpm-store .yarn/bin .yarn/releases .yarn/berry/cache .config/yarn/global
.bun/bin .bun/install .deno/bin .node-gyp .cache/node/corepack .cache/ms-playwright
.cache/puppeteer .cache/Cypress .cache/pre-commit
.rustup .cargo/bin .cargo/env .cargo/registry .cargo/git .goenv .gvm
.sdkman .jenv .jdks .m2/repository .m2/wrapper .m2/toolchains.xml .gradle/jdks .gradle/wrapper
.ivy2/cache .ivy2/local .sbt/boot .konan .local/share/coursier
.rbenv .rvm .rubies .ruby-version .gem/ruby .gem/specs .local/share/gem/ruby
.dotnet .nuget/packages .ghcup .cabal/bin .cabal/packages .cabal/store .stack/programs
.stack/snapshots .opam .elan .julia/packages .julia/artifacts .julia/compiled .julia/environments
.julia/juliaup .juliaup .mix/archives .mix/elixir .hex/packages .pub-cache/bin .pub-cache/hosted
.pub-cache/git .composer/vendor .config/composer/vendor .phpenv .plenv .luarocks .nimble .swiftly
.local/share/swiftly .platformio/packages .platformio/platforms .platformio/penv .espressif
.terraform.d/plugins .terraform.d/plugin-cache .tfenv
.config/git/ignore .config/git/attributes .gitignore .gitignore_global
.agents .claude/skills .claude/commands .claude/agents .claude/plugins/cache .codex/skills
.gemini/skills .pi/agent/skills .config/opencode/skills .config/memex/skills
Library/Python Library/Java Library/Developer Library/Android/sdk Library/pnpm Library/Frameworks
Library/Fonts Library/Caches/ms-playwright Library/Caches/Cypress
Library/Caches/pypoetry/virtualenvs
"""
NEEDED = (
    *_NEEDED.split(),
    *(f"Library/Application Support/{name}" for name in ("fnm", "pipx", "pypoetry/venv")),
)
# A variable is no reason in itself: `HISTFILE` and `CODEX_HOME` point at what must stay closed.
_NEEDED_WHOLE = re.compile(
    r"(PYTHON|CLASS|NODE_|GO|GEM_|C|MAN|\w*(LIBRARY|INCLUDE|PREFIX|MODULE)_|PKG_CONFIG_)PATH"
    r"|(RUSTUP|GEM|JAVA|ANDROID|ANDROID_NDK|VOLTA|PNPM|WORKON|PRE_COMMIT)_HOME"
    r"|(NVM|FNM|SDKMAN)_DIR|(ASDF|MISE)_DATA_DIR"
    r"|(\w+ENV|ANDROID_SDK|DOTNET|FLUTTER|VCPKG)_ROOT|GO(ROOT|MODCACHE)"
    r"|(PERL5|RUBY)LIB|VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON_INSTALL|TOOL)_DIR|\w+_BROWSERS_PATH"
    r"|SSL_CERT_(FILE|DIR)|\w+_(CA_BUNDLE|CA_CERTS|CAINFO)|(PIP|UV)_(CONSTRAINT|CERT|FIND_LINKS)"
    r"|NIX_(LD|SSL_CERT_FILE)|LOCALE_ARCHIVE\w*"
)
_PROGRAM_FOLDERS = ("bin", "sbin", "shims")
_LIBRARY_FOLDERS = ("lib", "lib64", "libexec")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_INSTALLED_PARTS = (
    *_PROGRAM_FOLDERS,
    *_LIBRARY_FOLDERS,
    *_ENVIRONMENT_MARKS,
    "include",
    "versions",
)


def named_by(environ: Mapping[str, str], roots: list[Path]) -> set[Path]:
    """Return what variables show to be installed in `roots`, and what memex itself runs from."""
    found = set(map(Path, (sys.prefix, sys.base_prefix, sys.executable)))
    for name, part in _absolute_paths(environ):
        path = Path(part)
        with suppress(OSError):
            if is_under(path, roots):
                found.update(_needed_for(name, path))
            elif name == "PATH" and path.is_relative_to("/usr/local"):
                found.update(_linked_from(path, only_dotted=True))
    return {path for path in found if is_under(path, roots)}


def paths_in(environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the paths in variables that lead to something which a toolchain needs."""
    for name, part in _absolute_paths(environ):
        with suppress(OSError):
            if any(_needed_for(name, Path(part))):
                yield part


def _absolute_paths(environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each path that a variable holds, after the variable's name."""
    for name, value in environ.items():
        yield from ((name, part) for part in value.split(":") if part.startswith("/"))


def _needed_for(variable: str, path: Path) -> Iterator[Path]:
    if variable == "PATH" and path.is_dir():
        yield from (path, *_installation(path.parent), *_installation(real(path).parent))
        yield from _linked_from(path)
    elif _NEEDED_WHOLE.fullmatch(variable):
        yield path
    elif path.is_file():
        if path.parent.name in _PROGRAM_FOLDERS:
            yield from _installation(path.parent.parent)
    elif variable == "CARGO_HOME":
        yield from (path / name for name in ("bin", "env", "registry", "git"))
    elif not variable.startswith("XDG_") and not variable.endswith("PWD"):
        yield from [path] if Path.home() / ".cache" in path.parents else _installation(path)


def _linked_from(folder: Path, only_dotted: bool = False) -> Iterator[Path]:
    """Yield the programs that a folder's links lead to, and their installations.

    Installers put a link on PATH, and the program in a folder of their own.
    """
    with os.scandir(folder) as entries:
        links = [Path(entry) for entry in entries if entry.is_symlink()]
    for link in links:
        if only_dotted and not re.search(r"/\.\w", str(link.readlink())):
            continue
        program = real(link)
        if program.is_file() and program.stat().st_mode & 0o111:
            yield program
            if program.parent.name in _PROGRAM_FOLDERS:
                yield from _installation(program.parent.parent)


def _installation(folder: Path) -> list[Path]:
    """Return a folder that is all one installation, or else just its programs and libraries."""
    parts = [folder / name for name in _INSTALLED_PARTS if (folder / name).exists()]
    names = {part.name for part in parts}
    # A dot-folder with both, such as ~/.local, may still hold anything else.
    is_prefix = "bin" in names and names & set(_LIBRARY_FOLDERS) and folder.name[:1] != "."
    is_whole = (is_prefix or names & set(_ENVIRONMENT_MARKS)) and folder != Path.home()
    return [folder] if is_whole else parts
