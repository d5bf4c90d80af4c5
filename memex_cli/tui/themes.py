"""The dark and the light theme. Each colour means the same wherever it appears."""

from collections.abc import Mapping
from typing import Any

from textual.theme import Theme

MUTED = "$foreground 62%"
FAINT = "$foreground 25%"
USER = "$primary"
MODEL = "$secondary"
COMPACTION = "$accent"
MEMORY = "$warning"
GOOD = "$success"
BAD = "$error"


def _theme(name: str, line: str, cursor: str, cached: str, full: str, **colours: Any) -> Theme:
    variables = {
        "border-blurred": line,
        "block-cursor-background": cursor,
        "block-cursor-blurred-background": cursor,
        "block-cursor-foreground": colours["foreground"],
        "block-cursor-text-style": "none",
        "chart-cached": cached,
        "chart-full": full,
        "footer-background": colours["panel"],
        "footer-key-foreground": colours["primary"],
        "link-color": colours["primary"],
        "link-style": "none",
        "scrollbar": line,
        "scrollbar-background": colours["background"],
    }
    return Theme(name, **colours, dark=name == "dark", variables=variables)


DARK = _theme(
    "dark",
    line="#343b4d",
    cursor="#242d44",
    cached="#3d5a96",
    full="#2b3040",
    primary="#7fabff",
    secondary="#5ccfd0",
    accent="#c39bf5",
    warning="#e8b765",
    success="#8fd07a",
    error="#f7808c",
    foreground="#d6dbe8",
    background="#12151d",
    surface="#181c27",
    panel="#1e2331",
)
LIGHT = _theme(
    "light",
    line="#c6cbd8",
    cursor="#dfe7fa",
    cached="#9db8ec",
    full="#dfe2ea",
    primary="#1f5bd0",
    secondary="#0a7880",
    accent="#7d3fc9",
    warning="#9a6100",
    success="#25772f",
    error="#c42b3d",
    foreground="#1d2230",
    background="#fcfcfd",
    surface="#f3f4f8",
    panel="#e9ebf2",
)


def preferred(environ: Mapping[str, str]) -> str:
    """Match the terminal's background, which some terminals give as the last of `COLORFGBG`."""
    return "light" if environ.get("COLORFGBG", "").split(";")[-1] in ("7", "15") else "dark"
