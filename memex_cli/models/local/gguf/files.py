"""Find a GGUF model on the disk or the hub, and fetch it if need be.

A name is a file, or `OWNER/REPO` with an optional `:QUANTISATION` or `/FILE.gguf`.
"""

import re
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from memex_cli.errors import ModelError, ModelSettingsError
from memex_cli.models.catalog import UNKNOWN_WINDOW
from memex_cli.models.local import hub
from memex_cli.models.local.gguf.header import shape_of
from memex_cli.models.local.hub import Shape
from memex_cli.protocols import Delta, OnDelta
from memex_cli.text import byte_size, one_line
from memex_cli.text.documents import expanded

PUBLISHED, ORIGINAL = "ggml-org/SmolLM3-3B-GGUF", "HuggingFaceTB/SmolLM3-3B"
_EMBEDDED_SHAPE = Shape(window=65_536, parameters=3_075_098_624, cached_per_token=36_864)
_CONVERTED_SHARE = 0.31  # Of the original weights' bytes.
_ORIGINAL_FILES = re.compile(r"[^/]*\.(json|safetensors|jinja)")
_NAME = re.compile(r"(?P<repo>[\w.-]+/[\w.-]+)(?:[:/](?P<choice>.+))?")
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)")
_PREFERRED = ("q4_k_m", "q4_0", "q4", "iq4", "q5", "q6", "q8")
_BYTES_A_PARAMETER = 0.6  # At four bits, to size up a file that is yet to be fetched.


@dataclass(frozen=True)
class Source:
    """A model, and what is left to do to have its file."""

    shape: Shape
    size: int  # Of the weights, in bytes.
    path: Path | None = None  # If it is here already.
    repo: str = ""
    downloads: dict[str, int] = field(default_factory=dict)  # Each file's size, by its name.
    needs_conversion: bool = False


def locate(name: str) -> Source:
    """Find the model of a name. The hub is asked only about one that is not on the disk."""
    path = expanded(name)
    match = _NAME.fullmatch(name)
    may_be_path = name != PUBLISHED  # A clone must not be able to plant the default model.
    if may_be_path and path.is_file():
        return _on_disk(path)
    if (
        not match
        or name.startswith(".")
        or match["repo"].endswith(".gguf")
        or (may_be_path and path.is_dir())
        or (name.endswith(".gguf") and path.parent.is_dir())
    ):
        raise ModelSettingsError(
            f"There is no file {path}. Give gguf/FILE, or gguf/OWNER/REPO for one on the hub."
        )
    repo = match["repo"]
    choice = match["choice"] or ""
    cached = _cached(repo, choice)
    if cached and (choice or "q4" in cached.name.lower()):
        return _on_disk(cached)
    if name != PUBLISHED:
        return _on_hub_or(cached, repo, choice)
    if _converted_path().is_file():
        return _on_disk(_converted_path())
    try:
        published = _on_hub(repo, choice)
    except ModelSettingsError:  # A mirror may have only the original.
        files = {n: size for n, size in _listing(ORIGINAL).items() if _ORIGINAL_FILES.fullmatch(n)}
        size = int(sum(files.values()) * _CONVERTED_SHARE)
        return Source(_EMBEDDED_SHAPE, size, None, ORIGINAL, files, needs_conversion=True)
    return Source(_EMBEDDED_SHAPE, published.size, None, repo, published.downloads)


def _converted_path() -> Path:
    return user_cache_path("memex") / "models" / "SmolLM3-3B-Q4_0.gguf"


def _parts(name: str) -> list[str]:
    """List the files of a model, given any one of them."""
    part = _PART.search(name)
    if not part:
        return [name]
    return [_PART.sub(f"-{n:05}-of-{part[2]}", name) for n in range(1, int(part[2]) + 1)]


def _on_disk(path: Path) -> Source:
    return _described(path.absolute(), path.stat().st_mtime_ns)


@cache
def _described(path: Path, version: int) -> Source:
    """Describe a model on the disk. `version` is only a key: a changed file is read again."""
    parts = [Path(name) for name in _parts(str(path))]
    return Source(shape_of(parts), sum(part.stat().st_size for part in parts), parts[0])


def _pick(names: list[str], choice: str) -> str | None:
    """Return the file that was asked for; by default one of four bits. Projectors are no models."""
    models = sorted(n for n in names if n.endswith(".gguf") and "mmproj" not in n.lower())
    if choice in models:
        return choice
    for wanted in [choice.lower()] if choice else _PREFERRED:
        fitting = [
            name for name in models if re.search(rf"[-._/]{re.escape(wanted)}", name.lower())
        ]
        if fitting:
            return min(fitting, key=len)
    return models[0] if models and not choice else None


def _cached(repo: str, choice: str) -> Path | None:
    """Return the model's file in the hub's cache, if all its parts are there."""
    folder = _hub_cache() / f"models--{repo.replace('/', '--')}" / "snapshots"
    for snapshot in sorted(folder.glob("*/"), key=lambda path: -path.stat().st_mtime):
        names = [str(path.relative_to(snapshot)) for path in snapshot.rglob("*.gguf")]
        name = _pick(names, choice)
        if name and all((snapshot / part).is_file() for part in _parts(name)):
            return snapshot / name
    return None


def _hub_cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def _on_hub_or(cached: Path | None, repo: str, choice: str) -> Source:
    """Prefer the hub's file to a cached one of another precision.

    The cached one serves if the hub is out of reach, or has nothing better.
    """
    try:
        source = _on_hub(repo, choice)
    except ModelError:
        if not cached:
            raise
        return _on_disk(cached)
    return _on_disk(cached) if cached and cached.name in source.downloads else source


def _on_hub(repo: str, choice: str) -> Source:
    listing = _listing(repo)
    name = _pick(list(listing), choice)
    if not name:
        offered = ", ".join(name for name in listing if name.endswith(".gguf")) or "none"
        raise ModelSettingsError(f"{repo} has no such GGUF file. It has: {one_line(offered, 600)}.")
    files = {part: listing.get(part, 0) for part in _parts(name)}
    size = sum(files.values())
    shape = Shape(UNKNOWN_WINDOW, int(size / _BYTES_A_PARAMETER), 0)
    return Source(shape, size, None, repo, files)


@cache
def _listing(repo: str) -> dict[str, int]:
    from huggingface_hub import list_repo_tree

    try:
        entries = list(list_repo_tree(repo, recursive=True))
    except Exception as error:
        raise hub.unavailable(repo, error) from error
    return {entry.path: entry.size for entry in entries if hasattr(entry, "size")}


def refuse_without_room(source: Source) -> None:
    """Raise if the disk could not hold what has yet to be fetched and made."""
    if source.path:
        return
    folder = _download_folder(source)
    needed = sum(_missing(source, folder).values())
    if source.needs_conversion:
        folder = _converted_path().parent
        needed += source.size
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < needed:
        variable = "XDG_CACHE_HOME" if source.needs_conversion else "HF_HOME"
        raise ModelSettingsError(
            f"Fetching {source.repo} needs {byte_size(needed)} in {folder}, and {byte_size(free)} "
            f"is free. Make room, or point {variable} at another disk."
        )


def _download_folder(source: Source) -> Path:
    """Return the folder to download into, which is usually the hub's cache.

    Weights that are only converted go where they can be deleted, unless the user has them.
    """
    if source.needs_conversion and _missing(source, _hub_cache()):
        return _converted_path().with_name("original")
    return _hub_cache()


def _missing(source: Source, folder: Path) -> dict[str, int]:
    from huggingface_hub import try_to_load_from_cache

    return {
        name: size
        for name, size in source.downloads.items()
        if not isinstance(try_to_load_from_cache(source.repo, name, cache_dir=folder), str)
    }


def fetch(source: Source, tell: OnDelta) -> Source:
    """Return the model as a file on the disk. `tell` may raise, which stops the work cleanly."""
    if source.path:
        return source
    if not source.needs_conversion:
        return _on_disk(_download(source, _hub_cache(), tell)[0])
    target = _converted_path()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target, tell):
            if not target.is_file():
                _convert(source, target, tell)
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot make {target}: {one_line(str(error), 300)}") from error
    return _on_disk(target)


def _locked(target: Path, tell: OnDelta) -> AbstractContextManager[object]:
    lock = FileLock(target.with_suffix(".lock"))
    while True:
        try:
            return lock.acquire(timeout=0.5)
        except Timeout:
            tell(Delta("status", "waiting for another memex, which is fetching the model"))


def _convert(source: Source, target: Path, tell: OnDelta) -> None:
    from memex_cli.models.local.gguf.conversion import convert

    folder = _download_folder(source)
    original = _download(source, folder, tell)[0].parent
    tell(Delta("warning", f"Converting it to four bits, once, as {target}."))
    convert(original, target, lambda share: tell(Delta("status", f"converting, {share:.0%}")))
    shutil.rmtree(target.with_name("original"), ignore_errors=True)


def _download(source: Source, folder: Path, tell: OnDelta) -> list[Path]:
    from huggingface_hub import hf_hub_download

    total = sum(_missing(source, folder).values())
    done = 0
    if total:
        tell(Delta("warning", f"Downloading {source.repo}, once: {byte_size(total)}."))

    def count(size: int) -> None:
        nonlocal done
        done += size
        tell(Delta("status", f"downloading, {byte_size(done)} of {byte_size(total)}"))

    try:
        return [
            Path(hf_hub_download(source.repo, name, cache_dir=folder, tqdm_class=_meter(count)))
            for name in source.downloads
        ]
    except Exception as error:
        raise ModelError(
            f"The download of {source.repo} was cut off: {one_line(str(error), 200)} "
            "Run the command again; the files that are whole are kept."
        ) from error


def _meter(count: Callable[[int], None]) -> type:
    """Make a progress bar that draws nothing, and passes on the bytes that arrive."""
    from tqdm import tqdm

    class Meter(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            count(int(n or 0))

    return Meter
