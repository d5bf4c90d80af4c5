"""Import sqlite-utils without numpy and pandas, which it would load at every command's start."""

import importlib
import sys

# It wants them only to map their types to columns. A None makes an import fail, which it allows.
_hidden = [name for name in ("numpy", "pandas") if name not in sys.modules]
sys.modules.update(dict.fromkeys(_hidden))  # type: ignore[arg-type]
try:
    importlib.import_module("sqlite_utils")
finally:
    for _name in _hidden:
        del sys.modules[_name]
