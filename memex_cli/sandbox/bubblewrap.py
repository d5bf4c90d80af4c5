"""The Linux sandbox: the whole system read-only, with mounts on top of it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from memex_cli.sandbox.layout import Layout
from memex_cli.workspace.protected import real

_ISOLATION = "--unshare-pid --unshare-ipc --as-pid-1 --die-with-parent --new-session --cap-drop ALL"


def private_folders(layout: Layout) -> dict[Path, Path]:
    """Map each folder that commands see a private one in place of. Many programs name these."""
    pairs = {real("/tmp"): layout.temporary, real(Path.home() / ".cache"): layout.cache}
    return {
        seen: private
        for seen, private in pairs.items()
        if seen.is_dir() and not any(seen.is_relative_to(folder) for folder in layout.shared)
    }


def kept(layout: Layout) -> list[Path]:
    """List what shows through the private folders, read-only."""
    found = set()
    for path in (*layout.needed, *layout.shared):
        for seen in private_folders(layout):
            if path.is_relative_to(seen) and path != seen:
                # A program's libraries are usually beside it, but ~/.cache holds unrelated things.
                found.add(seen / path.relative_to(seen).parts[0] if seen == real("/tmp") else path)
        # /run holds the sockets of system services, and on NixOS the programs.
        if path.is_relative_to("/run") and (path.name in ("bin", "sbin") or path.is_file()):
            found.add(path)
    return sorted(path for path in found if path.exists() and path != layout.temporary.parent)


def command(layout: Layout, protected: list[Path], hidden: list[Path], network: bool) -> list[str]:
    # Mounts go on in order of depth. For one path, the last entry here wins.
    mounts: dict[Path, list[str | Path]] = (
        {Path("/run"): ["--tmpfs"]} if Path("/run").is_dir() else {}
    )
    private = private_folders(layout)
    mounts |= {seen: ["--bind", folder] for seen, folder in private.items()}
    mounts |= {path: ["--ro-bind", path] for path in kept(layout)}
    mounts |= {path: ["--bind", path] for path in layout.writable}
    guarded = [path for path in protected if _is_shared(path, layout)]
    for path in (*guarded, *hidden):
        # A mount point cannot be renamed, so nothing can be swapped by moving a folder above it.
        mounts |= {above: ["--bind", above] for above in path.parents if _is_shared(above, layout)}
    mounts = {p: how for p, how in mounts.items() if not any(map(p.is_relative_to, guarded))}
    mounts |= {path: ["--ro-bind", path] for path in guarded}
    for path in (*hidden, *_sockets()):
        nearest = next((p for p in (path, *path.parents) if p in mounts), None)
        if nearest is None or mounts[nearest][-1] == nearest:  # Otherwise it is out of sight.
            mounts[path] = ["--tmpfs"] if path.is_dir() else ["--ro-bind", os.devnull]

    words = ["bwrap", *_ISOLATION.split(), *["--unshare-net"] * (not network)]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    for path in sorted(mounts, key=lambda path: len(path.parts)):
        _clear_way(path, private)
        words += [*map(str, mounts[path]), str(path)]
    sealed = [path for path in hidden if mounts.get(path) == ["--tmpfs"]]
    return words + [word for path in sealed for word in ("--remount-ro", str(path))]


def _is_shared(path: Path, layout: Layout) -> bool:
    return any(path.is_relative_to(folder) for folder in layout.shared)


def _sockets() -> Iterator[Path]:
    """List the machine's Unix sockets: a read-only mount does not stop anyone connecting."""
    with suppress(OSError):
        for line in Path("/proc/net/unix").read_bytes().splitlines():
            name = os.fsdecode(line.split(maxsplit=7)[-1])
            with suppress(OSError):
                if name.startswith("/") and Path(name).is_socket():
                    yield real(name)


def _clear_way(path: Path, private: dict[Path, Path]) -> None:
    """Remove a link that an earlier command left where a mount point has to be made."""
    for seen, folder in private.items():
        if path.is_relative_to(seen):
            for part in path.relative_to(seen).parts:
                if (folder := folder / part).is_symlink():
                    folder.unlink()
