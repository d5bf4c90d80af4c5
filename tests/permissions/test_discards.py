"""Which lines are taken to discard work. None of them is run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.permissions.discards import discarded_by
from memex_cli.workspace.repository import find_repository
from tests.support.harness import Project, git

DISCARDING = r"""
git clean -fdx
git clean -d --force src
git clean -e -n -xf
git clean --for
git -c clean.requireForce=false clean -d
git reset --hard
git reset -q --har HEAD~
git reset origin/main --hard
git stash clear
git stash drop 'stash@{1}'
git branch -D other
git branch -df other
git branch --delete --force other
git branch -M other
git branch -f other HEAD~
git branch -m -f main other
git checkout -B other
git switch -C other main
git checkout -- .
git checkout .
git checkout HEAD -- src
git checkout -- docs
git checkout -- *
git checkout -f
git checkout --force other
git restore .
git restore $(git diff --name-only)
git checkout `git ls-files -m`
git checkout HEAD -- $(git status -s | cut -c4-)
for f in $(git -C . diff HEAD --name-only); do git restore "./$f"; done
git diff --name-only | grep py | xargs git checkout --
git restore -SW :/
git restore --source HEAD~ '*.py'
git switch --discard-changes other
git switch -f other
git rm -rf .
git reflog expire --expire=now --all
git gc --aggressive --prune=now
git prune
git update-ref -d refs/heads/other
git filter-branch --tree-filter 'rm x' HEAD
git worktree remove --force ../linked
git submodule foreach --recursive git reset --hard
git read-tree --reset -u HEAD
git -C src -c core.pager=cat --no-pager reset --hard
git --git-dir=.git --work-tree=. reset --hard
cd /tmp && git -C ROOT stash clear
/usr/bin/git reset --hard
\git "reset" '--hard'
sh -c 'git reset --hard'
bash -lc "cd src && sh -c 'git stash clear'"
bash -e -o pipefail -c 'git stash clear'
eval "git stash clear"
echo 'git stash clear' | sh
bash <<< 'git stash clear'
sudo -u root env A=1 timeout -s KILL 5 nice -n 3 git clean -fd
A=1 command git clean -f
time git stash clear
true && (git status; git reset --hard) || true
git reset --hard >/dev/null 2>&1 && ls
git reset 2>/dev/null --hard
ls && ! git >&- reset 2>&1 --hard | cat
ls | rm -rf build >log .git
git status >& .git/HEAD
echo "$(git stash clear)"
if true; then git stash clear; fi
(cd /tmp); git reset --hard
cd /tmp; cd -; git reset --hard
OLDPWD= popd; git reset --hard
OLDPWD=; cd -; git reset --hard
cd "$SOMEWHERE" && git reset --hard
git branch | grep -v main | xargs -n 1 git branch -D
for b in a b; do git branch -D "$b"; done
rm -rf .git
rm -r -f ./.git/
rm --recursive src/../.git
rm .git/index
npx rimraf .git
npx -y rimraf@5 libs
npx -p rimraf rimraf .git
npm exec -- rimraf .git
pnpm dlx shx rm -rf .git
yarn rimraf .git
rm -rf .git/objects/*
rm -rf .git/refs
cd .git && rm -rf objects
cd src && rm -rf ../.git
mv .git /tmp/old
mv -t /tmp .git
rm -rf libs
rm -rf libs/inner/.git
rm -rf .
rm -rf ROOT
rm -rf ROOT/..
rm -rf "$PWD"
rm -rf "$(pwd)/.git"
rm -rf "$(git rev-parse --show-toplevel)"
rm -rf `git rev-parse --git-dir`
rm -rf .*
rm -rf .[!.]*
rm -rf .[^.]*
rm -rf .??*
rm -rf *
rm -rf {build,.git}
d=.git; rm -rf "${d}"
for d in build .git; do rm -rf $d; done
: > .git/HEAD
sed -i s/a/b/ .git/packed-refs
rsync -a --delete /tmp/empty/ ./
find . -type f -exec sed -i s/a/b/g {} \;
find -type f -exec perl -pi -e s/a/b/ {} +
find . -delete
find ROOT -mindepth 1 -mtime +3 -delete
find . -name .git -type d -prune -exec rm -rf {} +
find . -name '*.pack' -delete
find .git -type f -delete
find . -maxdepth 1 -type d -exec rm -r {} +
find . -type f -print0 | xargs -0 sed -i s/a/b/
find . -type f 2>/dev/null | xargs sed -Ei.bak s/a/b/
find . -type f | sort | xargs sed -i s/a/b/
find . -type f -exec sh -c 'sed -i s/a/b/ "$1"' _ {} \;
find . -path ./.git -prune -o -type f -delete
find . -type f ! -name .git -exec sed -i s/a/b/ {} +
find . -type f -not -path './.git/*' -exec sed -i s/a/b/ {} +
find libs -maxdepth 1 -exec git -C {} clean -fd \;
"""
EVERYDAY = r"""
python -m pytest -q && npm run build
rm -rf node_modules build
rm -rf src/*.pyc src
rm -f .git/index.lock
rm -rf link
npx rimraf dist node_modules
npx prettier --write . && pnpm rm -r libs
rm -f *
rm -rf '.*'
rm -rf .gitignore .github
rm -rf /tmp/scratch "$UNSET/x"
cd src && rm -rf *
cd /tmp/scratch && git reset --hard && rm -rf .git
cd "$(mktemp -d)" && git init && git clean -fdx
mv src/a.py .
cp -r .git /tmp/copy
echo build >> .git/info/exclude
git add -A && git commit -m 'Stop calling git reset --hard; rm -rf .git'
git stash && git rebase main && git stash pop
git stash push -m drop
git stash list
git checkout -b new
git checkout -B new
git checkout other
git checkout docs
git switch -c new
git switch --force-create new
git checkout -- src/a.py
git checkout -f HEAD -- src/a.py
git restore src/a.py
git restore --staged .
git restore --staged $(git diff --cached --name-only)
git checkout --theirs $(git diff --name-only --diff-filter=U)
git ls-files -d | xargs git restore
git diff --name-only | xargs git add
git checkout "$(git rev-parse HEAD~)" && git checkout $(git merge-base main other) -- src/a.py
git branch | head -1 | xargs git checkout
git reset HEAD~
git reset --soft HEAD~
git clean -n
git clean -fd 2>&1 -n
rm -rf build && ls 2>/dev/null .git
cd .git && ls >&2
git clean -fdxn
git clean --force --dry-run
git clean -h
git branch -d other
git branch -M main
git branch -M trunk
git branch --format '%(refname)'
git rm -r --cached .
git gc
git prune -n
git remote prune origin
git fetch --prune
git worktree remove ../linked
git reflog
git log --grep 'reset --hard'
echo git reset --hard
echo "rm -rf .git" > notes.txt
grep -rn 'git clean -fdx' . | head
command -v git stash clear
ls # git reset --hard
find . -name '*.pyc' -delete
find . -type d -name __pycache__ -exec rm -rf {} +
find . \( -name '*.py' -o -name '*.md' \) -exec sed -i s/a/b/ {} +
find . -name '*.py' | xargs sed -i s/a/b/
find . -type f | grep -v .git/ | xargs sed -i s/a/b/
find . -type f -not -path '*/.git/*' -exec sed -i s/a/b/ {} +
find . -name .git -prune -o -type f -exec sed -i s/a/b/ {} +
find . -type f -not -path '*/.*' -delete
find . -regex '.*\.\(o\|a\)' -delete
find . -maxdepth 1 -type f -delete
find . -type d -empty -delete
find src -type f -exec sed -i s/a/b/ {} +
find . -type f -exec grep -l a {} +
find . -type f | xargs sed -n 1p
rsync -a --delete --exclude .git /tmp/new/ ./
"""
SEVERAL_LINES = {
    "cat > notes.md <<'END'\ngit reset --hard\nrm -rf .git\nEND": False,
    "git commit -m \"$(cat <<'END'\nExplain\n\ngit stash clear\nEND\n)\"": False,
    "python - <<END\nprint('git clean -fdx')\nEND": False,
    "bash <<'END'\ngit stash clear\nEND": True,
    "cat <<END | sh\ngit stash clear\nEND": True,
    "git reset <<END --hard\nEND": True,
    "cat > a <<END\nb\nEND\ngit stash clear": True,
    'sh -c "ls\ngit stash clear"': True,
    "git \\\n  reset \\\n  --hard": True,
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("discards").resolve())
    for name in ("src/a.py", "docs/a.md"):
        project.write(name, "")
    for name in (".", "libs/inner", "node_modules/dependency", "build/_deps/fetched"):
        git(project.root, "init", "-qb", "main", name)
    git(project.root, "commit", "--allow-empty", "-m", "first")
    git(project.root, "branch", "other")
    git(project.root, "pack-refs", "--all")
    git(project.root, "branch", "docs")
    (project.root / "link").symlink_to("libs")
    return project.root


def losses(line, root):
    return discarded_by(line.replace("ROOT", str(root)), find_repository(root), [root])


def test_lines_that_discard_work_are_known(root):
    assert [line for line in DISCARDING.strip().split("\n") if not losses(line, root)] == []


def test_everyday_lines_are_not(root):
    assert [line for line in EVERYDAY.strip().split("\n") if losses(line, root)] == []


def test_text_counts_only_where_a_shell_reads_it(root):
    assert {line: bool(losses(line, root)) for line in SEVERAL_LINES} == SEVERAL_LINES


def test_each_loss_is_named_once(root):
    assert losses("git branch -D a b; rm -rf libs; git stash clear; git stash clear", root) == [
        "the branch a, b, merged or not",
        "git's history in libs/inner/.git",
        "every stash",
    ]


@given(st.lists(st.sampled_from([*DISCARDING.split(), *"\0\né'\"(){}\\", "x" * 300]), max_size=8))
def test_whatever_follows_a_command_does_not_hide_it(root, words):
    assert "every stash" in losses("git stash clear\ntrue\n" + " ".join(words), root)
