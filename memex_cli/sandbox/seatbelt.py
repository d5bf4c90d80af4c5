"""The macOS sandbox. Later rules override earlier ones, and paths go in as parameters."""

from pathlib import Path

from memex_cli.sandbox.layout import Layout

PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1)
(allow default)
(deny appleevent-send lsopen job-creation)
(deny signal)
(allow signal (target same-sandbox))
(deny mach-lookup (global-name "com.apple.SecurityServer"))
(deny file-write*)
(allow file-write* (regex #"^/dev/(null|zero|tty.*|ptmx|fd/[0-9]+|dtracehelper)$"))
(deny network*)
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_NETWORK = """(allow network* (local ip) (remote ip))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SecurityServer"))"""


def command(layout: Layout, protected: list[Path], hidden: list[Path], network: bool) -> list[str]:
    above = sorted({folder for path in (*protected, *hidden) for folder in path.parents})
    rules = [
        *(("allow file-write*", "subpath", path) for path in layout.writable),
        ("allow network*", "subpath", layout.temporary),  # The commands' own Unix sockets.
        *(("deny file-write*", "subpath", path) for path in protected),
        *(("deny file-read* file-write*", "subpath", path) for path in hidden),
        *(("deny file-write-unlink", "literal", path) for path in above),
    ]
    lines = [f'({rule} ({kind} (param "P{n}")))' for n, (rule, kind, _) in enumerate(rules)]
    profile = "\n".join([_BASE, *[_NETWORK] * network, *lines])
    return [PROGRAM, *(f"-DP{n}={path}" for n, (*_, path) in enumerate(rules)), "-p", profile]
