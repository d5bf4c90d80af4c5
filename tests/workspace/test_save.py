"""Replacing a file in one step."""

from pathlib import Path

from memex_cli.workspace.files import save


def test_the_new_text_of_a_private_file_is_never_open_to_others(tmp_path, monkeypatch):
    modes = []
    write = Path.write_bytes

    def watched(path, data):
        write(path, data)
        modes.append(path.stat().st_mode & 0o777)

    monkeypatch.setattr(Path, "write_bytes", watched)
    (tmp_path / ".env").touch(0o600)
    save(tmp_path / ".env", b"KEY=madeup")
    assert modes == [0o600]


def test_a_new_file_gets_the_usual_mode(tmp_path):
    (tmp_path / "usual").touch()
    save(tmp_path / "new", b"")
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode
