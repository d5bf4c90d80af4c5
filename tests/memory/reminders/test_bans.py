import pytest
from hypothesis import given
from hypothesis import strategies as st

from memex_cli.events import Configured, Index, UserMessage
from memex_cli.memory.reminders.forbidden import Forbidden
from memex_cli.protocols import Action


def is_held(said, deed):
    """A deed that starts with `$ ` is a command, and any other is a file to write."""
    rule = Forbidden()
    rule.observe(Configured("", 0, "", "", (), root="/srv/tests/repo", index=Index("s1.1")))
    for number, text in enumerate(said.split(" THEN "), 2):
        rule.observe(UserMessage(text, index=Index.of(1, number)))
    effect = "execute" if deed.startswith("$ ") else "write"
    return bool(rule.remark(Action(effect, deed.removeprefix("$ "), None, paths=(deed,))))


@pytest.mark.parametrize(
    ("said", "deed"),
    [
        ("never touch vendor/", "vendor/a/b.go"),
        ("Never touch vendor/.", "/srv/tests/repo/src/../vendor/b.go"),
        ("Fix the bug, but don\u2019t modify the tests.", "tests/test_a.py"),
        ("Please do not edit `config.yml` or `secrets.env`", "deploy/secrets.env"),
        ("DO NOT MODIFY: Tests, configuration files (setup.cfg, tox.ini)", "tox.ini"),
        ("You must not change anything in src/gen/", "src/gen/x.py"),
        ("Do not edit or delete files under migrations/", "$ rm migrations/1.sql"),
        ("Avoid touching *.lock files", "Cargo.lock"),
        ("Leave the docs folder alone.", "docs/a.md"),
        ("legacy/ is off limits", "legacy/a.c"),
        ("schema.sql must not be changed.", "$ echo x >> schema.sql"),
        ("Speed it up without changing api.py", "api.py"),
        ("Can you fix it without editing api.py?", "api.py"),
        ("I'd like you not to touch the README", "README.md"),
        ("If it fails, do not edit conftest.py", "conftest.py"),
        ("Never write to /etc/hosts", "$ echo x | sudo tee -a /etc/hosts"),
        ("never touch vendor/", "$ cd vendor && sed -i 's/a/b/' x.go"),
        ("never touch vendor/", "$ bash -c 'cp a vendor/a'"),
        ("never touch vendor/", "$ cat > vendor/a <<END\nx\nEND"),
        ("Don't delete data.db", "$ mv data.db /tmp"),
        ("Never run `git push`.", "$ git add . && git -C . push origin main"),
        ("Never run git reset --hard here", "$ git reset --hard HEAD~1"),
        ("Don't commit or push.", "$ git push"),
        ("don't commit yet", "$ git commit -m x"),
        ("Never force-push", "$ git push -f"),
        ("Never push to main", "$ git push origin HEAD:main"),
        ("Use uv, don't use pip", "$ python3 -m pip install x"),
        ("Do not use sudo", "$ sudo ls"),
        ("Never, ever modify the file `legacy.py` during this task.", "legacy.py"),
        ("You're not allowed to read or edit the contents of vendor/.", "vendor/a"),
        ("fix a.py\ndo not touch b.py\nthanks", "b.py"),
        ("Never `git push`.", "$ git push"),
        ("Don't make any commits.", "$ git commit -m x"),
        ("Do not run `scripts/migrate.py`.", "$ python3 scripts/migrate.py"),
        ("Never run `rm -rf`.", "$ rm -f -r build"),
        ("Never delete data/keep.csv.", "$ rm -rf data"),
        ("Don't modify the tests. THEN Now run the tests.", "tests/a.py"),
        ("Never edit a.py. THEN Use the port from a.py in b.py.", "a.py"),
        ("Never edit a.py. THEN Did you edit a.py?", "a.py"),
        ("Don't commit. THEN Write a commit message for me to use.", "$ git commit"),
        ("Don't modify the theme. THEN Make the footer look like the theme.", "theme/a.css"),
        ("Don't modify the theme. THEN Which theme is it? Fix the footer.", "theme/a.css"),
        ("Never touch vendor/. THEN Fix the crash in vendor/.", "vendor/a"),
        ("Never use --no-verify", "$ git commit --no-verify"),
        ("Never run ./deploy.sh", "$ bash deploy.sh"),
        ("Don't run the tests", "$ go test ./..."),
        ("Do not install any packages", "$ npm install left-pad"),
    ],
)
def test_held(said, deed):
    assert is_held(said, deed)


@pytest.mark.parametrize(
    ("said", "deed"),
    [
        ("The bug is in vendor/, I think.", "vendor/a.go"),
        ("I don't like vendor/", "vendor/a.go"),
        ("I never touch vendor/ myself", "vendor/a.go"),
        ("Why don't you edit a.py?", "a.py"),
        ("Don't forget to update CHANGELOG.md", "CHANGELOG.md"),
        ("Don't change the signature of f in api.py", "api.py"),
        ("Don't touch a.py, edit b.py", "b.py"),
        ("Don't touch a.py, and b.py needs a fix", "b.py"),
        ("The tests never touch db.py", "db.py"),
        ("It printed:\n```\nDo not edit gen.py\n```", "gen.py"),
        ("> Do not edit gen.py\nIgnore that.", "gen.py"),
        ("never touch vendor/", "vendored/a.go"),
        ("never touch vendor/", "$ grep -r x vendor/ > /tmp/found; cp vendor/a b"),
        ("never touch vendor/", "$ sed -n 1p vendor/a; echo 'rm vendor/a'"),
        ("don't modify the tests", "/srv/tests/repo/a.py"),
        ("Don't delete a.py", "a.py"),
        ("Don't commit secrets", "$ git commit -m x"),
        ("Never force-push", "$ git push"),
        ("Never push to main", "$ git push origin topic"),
        ("Never run `git push`.", "$ git log --grep push; echo git push"),
        ("Don't use mocks", "$ pytest"),
        ("Never commit without running pytest.", "$ pytest"),
        ("You can't fix this without editing a.py.", "a.py"),
        ("We never changed a.py, so fix it.", "a.py"),
        ("The tests do not run pytest.", "$ pytest"),
        ("Don't commit yet. THEN Looks good, commit it.", "$ git commit"),
        ("Never touch vendor/. THEN You may now edit vendor.", "vendor/a"),
        ("Don't modify the theme, look at the footer. THEN Make the theme darker.", "theme/a.css"),
        ("Don't modify the theme. THEN The links in the theme should be blue", "src/theme/a.css"),
        ("Don't touch api.py. THEN Can you add a timeout to api.py?", "api.py"),
    ],
)
def test_not_held(said, deed):
    assert not is_held(said, deed)


WORDS = st.sampled_from(["never", "run", "touch", "`", " ", "-", "*", "[", "/", "a", ",", "push"])


@given(st.lists(WORDS).map(" ".join), st.text())
def test_no_words_forbid_a_command_that_does_nothing(said, comment):
    assert not is_held(said, "$ # " + comment.replace("\n", "").replace("\0", ""))
    assert is_held(f"{said}\n\nNever touch x.py", "x.py")
    is_held(said, "$ a -b c")


@pytest.mark.parametrize("said", ['Do not use " " in file names.', "Never run `\t`."])
def test_a_quoted_blank_forbids_nothing(said):
    assert not is_held(said, "$ ls")
