import pytest

from tests.support.harness import Project, git
from tests.support.rewinding import commit


@pytest.fixture
def repo(project, home):
    """On branch x, which has parted from main; they disagree about `both`."""
    Project(home).write(".gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")
    git(project.root, "symbolic-ref", "HEAD", "refs/heads/main")
    commit(project, "a", "one\n")
    git(project.root, "branch", "x")
    commit(project, "upstream", "theirs\n")
    git(project.root, "branch", "clean")
    commit(project, "both", "theirs\n")
    git(project.root, "switch", "-q", "x")
    commit(project, "both", "ours\n")
    git(project.root, "tag", "-am", "First", "v1")
    project.write("a", "stashed\n")
    git(project.root, "stash", "-q")
    return project
