#!/bin/sh
# Makes .venv for the Makefile, unless a usable one is there. The argument, if it is not empty,
# names the Python to use. The file .venv/created holds the folder that .venv was made in.
set -eu
wanted=${1-}

# Prints the real path of a Python that is new enough and can make environments, or fails.
base_of() {
  "$1" -c 'import ensurepip, os, sys
sys.exit(1) if sys.version_info < (3, 11) else print(os.path.realpath(sys._base_executable))' 2>/dev/null
}

find_python() {
  for candidate in python3 python3.11 python3.12 python3.13 python3.14 python3.15 python \
    "${PYENV_ROOT:-${HOME-}/.pyenv}"/versions/*/bin/python3; do
    base_of "$candidate" && return
  done
  return 1
}

refuse() {
  echo "error: teletensor needs Python 3.11 or later with its venv module (python3-venv on" \
    "Debian and Ubuntu), and $1. Install one, or name it: make serve PYTHON=/path/to/python3" >&2
  exit 1
}

current=$(base_of .venv/bin/python) || current=
if [ -n "$wanted" ]; then
  python=$(base_of "$wanted") || refuse "$wanted is not one"
else
  python=${current:-$(find_python)} || refuse "none was found"
fi

# An environment holds absolute paths, so it does not survive a move or a copy of the checkout.
here=$(pwd -P)
made_in=$(cat .venv/created 2>/dev/null) || made_in=$here
if [ "$python" != "$current" ] || [ "$made_in" != "$here" ]; then
  echo "Creating .venv with $python"
  # The other two are made from .venv's Python.
  rm -rf .venv .venv-peers .venv-triton
  "$python" -m venv --without-pip .venv
fi
if [ ! -f .venv/created ]; then
  .venv/bin/python -m ensurepip --default-pip >/dev/null
  echo "$here" >.venv/created
fi
