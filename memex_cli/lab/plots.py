"""Draw into a picture file, with no screen."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from memex_cli.errors import UsageError, installing
from memex_cli.lab.outputs import check_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMATS = (".png", ".svg", ".pdf")


def check_path(path: Path) -> None:
    """Refuse a path before the work that the picture is to show."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"The name of a plot must end in {', '.join(_FORMATS)}, unlike {path}.")
    check_file("--plot", path)
    if not find_spec("matplotlib"):
        raise UsageError(f"--plot needs the `eval` extra. To get it, {installing('eval')}.")


@contextmanager
def panels(path: Path, count: int) -> Iterator[list["Axes"]]:
    """Yield that many panels, side by side, and save them on leaving."""
    import matplotlib
    from matplotlib.figure import Figure

    # A dollar sign in a file's name is not mathematics.
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(5.5 * count, 4), dpi=120, layout="constrained")
        axes = [figure.add_subplot(1, count, number + 1) for number in range(count)]
        for one in axes:
            one.spines[["top", "right"]].set_visible(False)
            one.grid(alpha=0.25)
        yield axes
        figure.savefig(path)
