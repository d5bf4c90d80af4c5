"""A stand-in for Harbor's container: a folder, and commands that run on this machine."""

import asyncio
import os
import re
import shutil
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

_ABSOLUTE = re.compile(r"(?<![\w/.-])/(?=(installed-agent|logs|tests|solution)\b)")
# What finds programs and packages. As in a container, no key gets in unless it is passed.
_INHERITED = ("PATH", "HOME", "TMPDIR", "UV_", "SSL_", "HF_ENDPOINT")


class Local(BaseEnvironment):
    @staticmethod
    def type():
        return "local"

    def _validate_definition(self):
        pass

    @property
    def root(self):
        return self.trial_paths.trial_dir.resolve() / "container"

    def _mapped(self, text):
        return _ABSOLUTE.sub(f"{self.root}/", str(text))

    async def start(self, force_build):
        for name in ("app", "logs/agent", "logs/verifier", "logs/artifacts"):
            (self.root / name).mkdir(parents=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._mapped(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._mapped(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._mapped(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._mapped(source_dir), Path(target_dir), dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        """Like `docker exec`, it leaves the command running if it is cancelled."""
        inherited = {k: v for k, v in os.environ.items() if k.startswith(_INHERITED)}
        process = await asyncio.create_subprocess_exec(
            *("bash", "-c", self._mapped(command)),
            cwd=self.root / "app",
            env=inherited | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await asyncio.wait_for(process.communicate(), timeout_sec)
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
