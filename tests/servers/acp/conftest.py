import pytest

from tests.support.editor import Editor


@pytest.fixture
def edit(project, monkeypatch):
    """Start `memex acp`, perhaps on a scripted server. It must end quietly with its input."""
    monkeypatch.setenv("MEMEX_EMBEDDER", "off")
    monkeypatch.setenv("MEMEX_MEMORY", "off")
    editors = []

    def start(server=None, *flags, wire="openai"):
        editors.append(Editor(project, *(server.flags(wire) if server else ()), *flags))
        return editors[-1]

    yield start
    for editor in editors:
        try:
            editor.leave()
        finally:
            editor.process.kill()
        assert "Traceback" not in editor.complaints(), editor.complaints()
