"""Drive the real Claude Code and Codex, with a home of their own and no network but a script."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from tests.support import isolated

ROOT = Path(__file__).parents[2]
# Never the clients on the PATH, which are the developer's own.
PROGRAMS = Path(os.environ.get("PYTEST_CLIENTS") or ROOT / ".clients") / "node_modules" / ".bin"
_ADDRESS = f"http://127.0.0.1:{isolated.PORT}"
_QUIET = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
CODEX_SETTINGS = f"""\
model_provider = "scripted"
approval_policy = "never"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = "{_ADDRESS}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""


def namespace():
    """The command that leaves the network, as root or else in a user namespace; or None."""
    for words in (["unshare", "-n"], ["unshare", "-rn"]) if shutil.which("unshare") else ():
        if subprocess.run([*words, "true"], capture_output=True).returncode == 0:
            return words
    return None


@dataclass
class Machine:
    home: Path
    folder: Path
    runs: int = 0

    def __post_init__(self):
        (self.home / ".codex").mkdir(exist_ok=True)
        (self.home / ".codex" / "config.toml").write_text(CODEX_SETTINGS)

    def run(self, *command, steps=()):
        """Run a command. A step has `text`, and may have `tool`, `input`, `tokens` and `find`."""
        self.runs += 1
        folders = PROGRAMS, Path(shutil.which("node")).parent, "/usr/bin", "/bin"
        environ = {
            "HOME": self.home,
            "PATH": os.pathsep.join(map(str, folders)),
            "PYTHONPATH": ROOT,
            "MEMEX_EMBEDDER": "off",
            "ANTHROPIC_BASE_URL": _ADDRESS,
            **dict.fromkeys(("OLLAMA_HOST", "OPENAI_BASE_URL", "HF_ENDPOINT"), _ADDRESS),
            **dict.fromkeys(("ANTHROPIC_API_KEY", "SCRIPTED_KEY"), "made-up-key-for-tests"),
            **dict.fromkeys(_QUIET, 1),
        }
        variables = [f"{name}={value}" for name, value in environ.items()]
        done = subprocess.run(
            [*namespace(), "env", "-i", *variables, sys.executable, "-I", isolated.__file__],
            input=json.dumps({"command": command, "steps": steps, "run": f"{self.runs}x"}),
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return SimpleNamespace(**json.loads(done.stdout))

    def memex(self, *arguments):
        return self.run(sys.executable, "-P", "-m", "memex_cli", *arguments)
