"""The macOS sandbox. Later rules override earlier ones, and paths go in as parameters."""

from pathlib import Path

from memex_cli.sandbox.home import HomeView
from memex_cli.sandbox.layout import Layout
from memex_cli.workspace.protected import is_under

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
_DOT_FILES = r"""(deny file-read*
  (regex (string-append "^" (regex-quote (param "HOME")) "/(\\.|Library(/|$))")))"""


def command(layout: Layout, protected: list[Path], view: HomeView, network: bool) -> list[str]:
    opened = view.opened | {layout.temporary, layout.cache, layout.copies}
    by_depth = sorted(view.closed | opened, key=lambda path: (len(path.parts), path))
    on_the_way = {above for path in (*opened, *view.links) for above in path.parents}
    frozen = layout.shared if layout.is_read_only else ()  # One may lie in a scratch folder.
    private = (layout.temporary, layout.cache)
    fixed = (*protected, *view.closed, *frozen)
    above = sorted({folder for path in fixed for folder in path.parents})
    rules = [
        *(("allow file-write*", "subpath", path) for path in layout.writable),
        *(("deny file-write*", "subpath", path) for path in frozen),
        *(("allow file-write*", "subpath", p) for p in private if is_under(p, frozen)),
        ("allow network*", "subpath", layout.temporary),  # The commands' own Unix sockets.
        *(("deny file-write*", "subpath", path) for path in protected),
        *((_access(path, layout, view), "subpath", path) for path in by_depth),
        *(("allow file-read-metadata", "literal", p) for p in sorted({*on_the_way, *view.links})),
        *(("deny file-write-unlink", "literal", path) for path in above),
    ]
    lines = [f'({rule} ({kind} (param "P{n}")))' for n, (rule, kind, _) in enumerate(rules)]
    parameters = [f"-DP{n}={path}" for n, (*_, path) in enumerate(rules)]
    if view.home:
        lines.insert(0, _DOT_FILES)
        parameters.append(f"-DHOME={str(view.home).removesuffix('/')}")
    if network:
        lines.insert(0, _NETWORK)
    return [PROGRAM, *parameters, "-p", "\n".join([_BASE, *lines])]


def _access(path: Path, layout: Layout, view: HomeView) -> str:
    if path not in view.closed:
        return "allow file-read*"
    is_writable = is_under(path, layout.writable)
    return "deny file-read* file-write*" if is_writable else "deny file-read*"


def variables(layout: Layout, view: HomeView) -> dict[str, str]:
    """Point tools at the copies of their settings, since nothing can be mounted in their place."""
    copies = (copy for copy in view.copies.values() if copy.variable)
    return {copy.variable: str(layout.file_for(copy)) for copy in copies}
