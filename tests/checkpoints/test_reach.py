"""What a command can have written."""

from pathlib import Path

import pytest

from memex_cli.checkpoints.reach import Claim, reach_of_command
from memex_cli.checkpoints.shadow import Change, Version

ROOT, OLD, NEW = Path("/project"), Version("100644", "1"), Version("100644", "2")


def claim(command, path="src/a.py", before=OLD, after=NEW):
    return reach_of_command(command, ROOT).claim(ROOT, Change(path, before, after))


@pytest.mark.parametrize(
    "command",
    [
        "sleep 5",
        "source .venv/bin/activate && python -u -m pytest --fixtures | sort -u",
        ". venv/bin/activate; python --version; pip list; hatch test",
        "set -u; coverage run -m pytest >/tmp/out.$$; coverage report >$TMPDIR/out",
        "awk 'NR>10 && NR<20' src/a.py; cargo clippy; gh pr view 1; docker ps",
        "cat src/a.py | head; grep -rn x . 2>/dev/null",
        "pytest -q",
        "pytest src/a.py::test_x src/a.py",
        "CI=1 timeout 60 .venv/bin/python -m pytest -x tests 2>&1 | tail -20",
        "uv run pytest src",
        "python3 -m unittest discover",
        "python test_a.py",
        "./run_tests.sh",
        "bash -c 'cd src && npm test'",
        "npm run test:unit -- --watch=false",
        "pnpm --filter web test",
        "npx vitest run",
        "go test ./... && go vet ./...",
        "cargo test --workspace",
        "make test",
        "./gradlew test",
        "mypy . && ruff check . && black --check .",
        "git status && git --no-pager diff src/a.py && git log -3",
        "git add -A",
        "find . -name '*.py' | xargs wc -l",
        "sed -n 1,20p src/a.py",
        "pytest >log.txt",
        "sed -i -e 's/a$/b/' -e 's/c$/d/' src/b.py",
        "cp -a b c; ln -s src/a.py; rm -f -- src/[^a]*",
        "echo x >a.py; sleep 5",
        "mkdir -p src; pytest",
        "rm -rf src/old; pytest",
    ],
)
def test_it_cannot_have_written_the_file(command):
    assert claim(command) == Claim.NONE


@pytest.mark.parametrize(
    "command",
    [
        "black",
        "source setup.sh",
        "cargo clippy --fix",
        "echo x >/tmp/$name",
        "npm run lint",
        "ruff check --fix",
        "python gen.py",
        "python gen_tests.py",
        "python - <<'E'\nimport tool\nE",
        "npm run format",
        "npm run latest",
        "make",
        "pytest && ./fix.sh",
        "pytest --snapshot-update",
        "npx jest -u",
        "npm run test:update",
        "UPDATE_EXPECT=1 cargo test",
        "for f in src/*; do echo >$f; done",
        "grep -rl x . | xargs sed -i s/x/y/",
        "find . -exec touch {} +",
        "sort -o out in",
        "awk '{print > $1}' list",
        "cp -t src a b",
        "(cd docs; ls); echo x >src/b",
        "cd project; sed -i s/x/y/ src/*.py",
        "cd project 2>/dev/null || true\ntouch src/*.py",
        "bash -c 'cd docs && ls'; touch src/*.py",
        "git commit -m x",
        "git stash",
        "cat $(./gen)",
        "echo 'unclosed",
    ],
)
def test_it_may_have_written_the_file(command):
    assert claim(command) == Claim.POSSIBLE


@pytest.mark.parametrize(
    "command",
    [
        "echo x >>src/a.py",
        "cat >src/a.py <<'E'\nx\nE",
        "cd src && sed -i s/x/y/ a.py",
        "sed -i.py s/x/y/ src/a",
        "touch src/*.py",
        "cp -r template src",
        "mkdir -p src && mv a.py src/",
        "black .",
        "echo x | tee /project/src/a.py",
        "chmod -x src/a.py",
        "python -c \"open('src/a.py', 'w')\"",
    ],
)
def test_it_names_the_file(command):
    assert claim(command) == Claim.NAMED


def test_a_removal_claims_only_what_is_gone():
    assert claim("rm -r src/*.pyc src/a.py", after=None) == Claim.NAMED
    assert claim("rm -r src; pytest", before=None) == Claim.NONE


def test_tests_claim_the_report_that_they_are_told_to_write():
    assert claim("pytest --junitxml=out/report.xml", "out/report.xml") == Claim.NAMED


def test_a_glob_matches_below_a_folder_with_brackets_in_its_name():
    assert claim('cd "app/[id]" && sed -i s/x/y/ *.tsx', "app/[id]/page.tsx") == Claim.NAMED
