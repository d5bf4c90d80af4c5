#!/bin/sh
# Install the wheel that lies beside this script, changing nothing outside that folder.
set -eu
cd "$(dirname "$0")"
umask 022
export UV_PYTHON_INSTALL_DIR="$PWD/python" UV_NO_CACHE=1
PATH="$PATH:$PWD/uv"

if ! command -v uv >/dev/null; then
  curl -LsSf -o get-uv.sh https://astral.sh/uv/install.sh
  UV_UNMANAGED_INSTALL="$PWD/uv" sh get-uv.sh
fi
# A Python of its own is best: the image's may be too old, and the task may be to change it.
uv venv --quiet --clear --managed-python --python 3.12 venv ||
  uv venv --quiet --clear --python '>=3.11' venv
uv pip install --quiet --python venv/bin/python ./memex_cli-*.whl
