"""The further words that a saved rule allows a command which fetches packages or commits.

Only what is listed is allowed, so nothing here runs another program, names a registry, a URL or a
path outside the folder, or installs for the whole machine.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# A name, a list of them or a path in the folder. Three dots are Go's and pnpm's, and lead nowhere.
_INSIDE = r"(?!.*(?<!\.)\.\.(?!\.))[\w.@*][\w./@*,\[\]+ -]*"
_VERSION = r"[\w^~<>=!*][\w.^~<>=!*|,+ -]*"
_NODE = rf"(@\w[\w.-]*/)?\w[\w.-]*(@(workspace:)?{_VERSION})?"
_PYTHON = rf"\w[\w.-]*(\[[\w,.-]+\])? ?([@<>=!~^]{_VERSION})?|(?=\.){_INSIDE}"
_SAVING = (
    "-D -E -O -P --save --save-dev --save-exact --save-optional --save-peer --save-prod --no-save "
    "--dev --exact --optional --peer --prod --production --frozen-lockfile --no-frozen-lockfile "
    "--ignore-scripts --prefer-offline --offline --silent --verbose --dry-run"
)
_QUIET = "-q --quiet -v --verbose --dry-run"
_PIP = f"{_QUIET} -U --upgrade --no-deps --pre --no-cache-dir --force-reinstall --require-hashes"
_PIP_VALUES = "-r --requirement -c --constraint -e --editable --group"
_SYNONYM = re.compile(r"(npm|pnpm|bun) (i|add)|yarn add")


@dataclass(frozen=True)
class Fetcher:
    command: str  # A pattern for its first words.
    argument: str  # A pattern for any later word that is no option.
    flags: str
    options: str = ""  # Those with a value, which must name nothing outside the folder.

    def takes(self, words: Sequence[str]) -> bool:
        rest = iter(words)
        for word in rest:
            name, has_value, value = word.partition("=") if word[:2] == "--" else (word, "", "")
            if name in self.options.split():
                is_allowed = bool(re.fullmatch(_INSIDE, value if has_value else next(rest, "")))
            elif word.startswith("-"):
                is_allowed = word in self.flags.split()
            else:
                is_allowed = bool(re.fullmatch(self.argument, word))
            if not is_allowed:
                return False
        return True


_FETCHERS = (
    Fetcher(
        "npm (install|i|add|ci|update|uninstall)",
        _NODE,
        f"{_SAVING} -S --legacy-peer-deps --no-audit --no-fund --package-lock-only --workspaces",
        "-w --workspace --omit --include",
    ),
    Fetcher(
        "pnpm (install|i|add|update|remove)",
        _NODE,
        f"{_SAVING} -w --workspace-root --workspace -r --recursive --lockfile-only --latest",
        "-F --filter",
    ),
    Fetcher("yarn (install|add|up|upgrade|remove)", _NODE, f"{_SAVING} -W --immutable --latest"),
    Fetcher("bun (install|i|add|update|remove)", _NODE, f"{_SAVING} -d --latest", "--filter"),
    Fetcher(r"((\.?venv/bin/)?(pip3?|python3? -m pip)|uv pip) install", _PYTHON, _PIP, _PIP_VALUES),
    Fetcher(
        "uv (add|sync|lock|remove)",
        _PYTHON,
        f"{_QUIET} -U --upgrade --dev --no-dev --frozen --locked --all-extras --all-groups "
        "--all-packages --no-sync",
        "-r --requirements --group --extra --optional --package -P --upgrade-package",
    ),
    Fetcher(
        "poetry (add|install|update|lock|remove)",
        _PYTHON,
        f"{_QUIET} -D --dev -n --no-interaction --no-root --all-extras --all-groups --sync --lock",
        "-G --group -E --extras --with --without --only",
    ),
    Fetcher(
        "cargo (add|fetch|update|remove)",
        rf"\w[\w-]*(@{_VERSION})?",
        f"{_QUIET} --dev --build --optional --no-default-features --locked --workspace",
        "-F --features -p --package --precise --rename",
    ),
    Fetcher("go (get|mod (tidy|download))", _INSIDE, "-u -u=patch -t -v -x"),
    Fetcher(
        "git (fetch|pull)",
        rf"(?=\w){_INSIDE}",
        f"{_QUIET} --all -p --prune -t --tags --no-tags --unshallow -r --rebase --no-rebase --ff "
        "--ff-only --no-ff --no-edit --autostash",
        "--depth --deepen",
    ),
)


def fetcher_for(words: Sequence[str]) -> tuple[Fetcher, int] | None:
    """Return the fetcher that a command is, and how many of its words say so."""
    for length in range(2, min(len(words), 4) + 1):
        for fetcher in _FETCHERS:
            if re.fullmatch(fetcher.command, " ".join(words[:length])):
                return fetcher, length
    return None


def canonical(words: Sequence[str]) -> tuple[str, ...]:
    """Spell `npm i`, `pnpm add` and their like as `install`, so that one rule covers them."""
    if _SYNONYM.fullmatch(" ".join(words[:2])):
        return (words[0], "install", *words[2:])
    return tuple(words)
