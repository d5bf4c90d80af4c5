"""Install the peers, and say how to start each agent against one local address."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.command import note

MINI_VERSION, PI_VERSION = "2.4.6", "1.11.0"
_TASK = "Run the steps."
_KEY = "made-up-key-for-benchmarks"
_ENDLESS = 100_000_000  # Tokens.


@dataclass(frozen=True)
class Agent:
    name: str
    tool: str
    command: Callable[[str, Path], list[str]]  # Given the address and the home folder.
    environ: dict[str, str] = field(default_factory=dict)
    last_command: str = ""
    compacts: bool = False


def memex(
    name: str = "memex", compacts: bool = True, adapter: str = "", provider: str = "openai"
) -> Agent:
    def command(address: str, home: Path) -> list[str]:
        flags = ["--model", f"{provider}/scripted", "--api-base", address]
        budget = [] if compacts else ["--budget", str(_ENDLESS)]
        # The default, `auto`, would go on without a sandbox where there is none.
        return [sys.executable, "-m", "memex_cli", "run", _TASK, "--sandbox", "on", *flags, *budget]

    environ = {"PYTHONPATH": str(Path(__file__).parents[2]), "OPENAI_API_KEY": _KEY}
    environ |= {"HF_HUB_OFFLINE": "1", "MEMEX_ADAPTER": adapter}
    environ["MEMEX_MAX_STEPS"] = "1000000"  # The default would end the longest run a request early.
    return Agent(name, "shell", command, environ, compacts=compacts)


def mini(peers: Path) -> Agent:
    folder = peers / f"mini-swe-agent-{MINI_VERSION}"
    program = folder / "bin" / "mini"
    if not program.exists():
        _install(sys.executable, "-m", "venv", str(folder))
        _install(str(folder / "bin" / "pip"), "install", "-q", f"mini-swe-agent=={MINI_VERSION}")

    def command(address: str, home: Path) -> list[str]:
        settings = ["-c", "mini.yaml", "-c", f"model.model_kwargs.api_base={address}"]
        unattended = ["--yolo", "--exit-immediately", "--cost-limit", "0"]
        return [str(program), "-m", "openai/scripted", "-t", _TASK, *settings, *unattended]

    environ = {
        "OPENAI_API_KEY": _KEY,
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_OFFLINE_MODE": "true",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        "HF_HUB_OFFLINE": "1",
    }
    ending = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
    return Agent("mini-swe-agent", "bash", command, environ, ending)


def pi(peers: Path) -> Agent:
    folder = peers / f"pi-{PI_VERSION}"
    program = folder / "node_modules" / ".bin" / "pi"
    if not program.exists():
        package = f"@earendil-works/pi-coding-agent@{PI_VERSION}"
        options = ["--no-audit", "--no-fund", "--no-update-notifier", "--ignore-scripts"]
        _install("npm", "install", "--prefix", str(folder), *options, package)

    def command(address: str, home: Path) -> list[str]:
        server = {"baseUrl": address, "api": "openai-completions", "apiKey": _KEY}
        models = [{"id": "scripted", "contextWindow": _ENDLESS}]
        (own := home / ".pi" / "agent").mkdir(parents=True)
        providers = {"providers": {"local": server | {"models": models}}}
        (own / "models.json").write_text(json.dumps(providers))
        return [str(program), "--provider", "local", "--model", "scripted", "--print", _TASK]

    environ = {"PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "PI_TELEMETRY": "0"}
    return Agent("pi", "bash", command, environ)


def _install(*command: str) -> None:
    note(" ".join(command))
    try:
        subprocess.run(command, check=True, stdout=sys.stderr)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(f"A peer could not be installed: {error}") from error
