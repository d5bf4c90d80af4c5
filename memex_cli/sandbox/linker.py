"""A small program that mounts symbolic links over files in a running sandbox, on Linux.

Its arguments are the pid of a process in the sandbox, then pairs of a link and the file to cover.
bubblewrap cannot mount a link. This enters the sandbox's mounts from outside, as their owner may,
so nothing inside ever has the right to mount. It may import only the standard library.
"""

import ctypes
import fcntl
import os
import sys

_OPEN_TREE, _MOVE_MOUNT = 428, 429  # System calls since Linux 5.2.
_NS_GET_USERNS = 0xB701
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_OPEN_TREE_CLONE, _MOVE_MOUNT_F_EMPTY_PATH = 1, 4


def checked(result: int) -> int:
    if result < 0:
        sys.exit(os.strerror(ctypes.get_errno()))
    return result


def main(pid: str, *names: str) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    mounts = os.open(f"/proc/{pid}/ns/mnt", os.O_RDONLY)
    owner = fcntl.ioctl(mounts, _NS_GET_USERNS)
    libc.setns(owner, 0)  # This fails for root, who is there already.
    checked(libc.setns(mounts, 0))
    flags = _OPEN_TREE_CLONE | _AT_SYMLINK_NOFOLLOW
    paths = [os.fsencode(name) for name in names]
    for link, file in zip(paths[::2], paths[1::2], strict=True):
        tree = checked(libc.syscall(_OPEN_TREE, _AT_FDCWD, link, flags))
        checked(libc.syscall(_MOVE_MOUNT, tree, b"", _AT_FDCWD, file, _MOVE_MOUNT_F_EMPTY_PATH))
        os.close(tree)


if __name__ == "__main__":
    main(*sys.argv[1:])
