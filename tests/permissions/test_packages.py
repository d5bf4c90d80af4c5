"""What `always` covers for a command that fetches packages or commits."""

import pytest

from memex_cli.permissions.rules import AllowList

# For each approved command: what its rule covers, and then further words with which it must ask.
CASES = {
    "npm install": (
        "npm install zod; npm i -D @types/node@^22 'a@>=1 <2'; npm install zod -w packages/app",
        "-g a; --global; --location=global; --registry=https://example.invalid; --reg x; -Dg a; "
        "--prefix ..; --script-shell=x; --git=x; --userconfig x; user/repo; github:a/b; ../a; "
        "/a; a@file:b; a@..; 'a@~/b'; a@npm:b; https://example.invalid/a.tgz; -w ../a; -w -g; -w",
    ),
    "pnpm install": (
        "pnpm add zod; pnpm add -w -D a@workspace:^; pnpm i --filter @shop/web...",
        "-g a; --dir ..; -C a; -w user/repo; --config.registry=x; --allow-build=a a",
    ),
    "yarn add zod": ("yarn add -D vite; yarn install --immutable", "--cwd ..; a@git+ssh://a/b"),
    "bun add zod": ("bun add -d vite; bun install", "-g a; --trust a; --registry x"),
    "pip install httpx": (
        "pip install -U 'a[b,c]>=1,<2' d==1.0; pip install -e '.[test]' -r dev/requirements.txt",
        "-i x a; --index-url=x; --extra-index-url x; -f x; --user a; --target x a; --python x; "
        "--break-system-packages a; git+https://example.invalid/a; 'a @ file:///a'; -e ..; "
        "-r /a; -r https://example.invalid/a; -r ./a/../../b; ../a; ./../a; -e/a",
    ),
    "python3 -m pip install a": ("python3 -m pip install b", "--user b"),
    ".venv/bin/pip install a": (".venv/bin/pip install b", "--prefix x b"),
    "uv pip install a": ("uv pip install b", "--system b"),
    "uv add httpx": ("uv add --dev pytest; uv add --group=docs a", "--index x a; --directory .."),
    "poetry add a": ("poetry add b@^2 -G dev", "--source x b; b@../c; -C .."),
    "cargo add serde": ("cargo add tokio@1 -F rt,macros", "--git x; --path ..; --config x"),
    "go get a.invalid/b": ("go get -u a.invalid/c/v2@latest ./...", "-toolexec=x; -C ..; ../a"),
    "go mod tidy": ("go mod tidy -v", "-modfile=../go.mod"),
    "git fetch": (
        "git fetch --all --prune; git fetch origin feature/a --depth=1",
        "--upload-pack=x; https://example.invalid/a; host:a; ext::x; ../a; /a; origin +a:main",
    ),
    "git pull --rebase": ("git pull; git pull --ff-only origin main", "-s x; --strategy=x; -f"),
}


@pytest.mark.parametrize("approved", CASES)
def test_a_rule_covers_other_packages_and_nothing_more(project, approved):
    rules = AllowList(project.root)
    [rule] = rules.missing(approved, "network")
    rules.save([rule])
    alike, more = (text.split("; ") for text in CASES[approved])
    assert [line for line in alike if rules.missing(line, "network")] == []
    for words in more:
        [needed] = rules.missing(f"{rule.prefix} {words}", "network")
        assert not needed.prefix, words  # `always` would save just that line.


@pytest.mark.parametrize("line", ["npm exec a", "npm run a", "npm", "pnpm add a", "npm i && npx a"])
def test_it_covers_no_other_command(project, line):
    rules = AllowList(project.root)
    rules.save(rules.missing("npm install", "network"))
    assert rules.missing(line, "network")


@pytest.mark.parametrize("line", ["cargo install a", "go install a", "uv tool install a"])
def test_an_install_for_the_whole_machine_is_saved_exactly(project, line):
    assert [rule.command for rule in AllowList(project.root).missing(line, "network")] == [line]
