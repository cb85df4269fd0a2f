#!/bin/sh
# Print the path of the interpreter that .python-version names. If it is missing, uv installs it.
set -eu
version=$(cat .python-version)
"python$version" -c 'import sys; print(sys.executable)' 2> /dev/null && exit
if ! command -v uv > /dev/null; then
    tools="$PWD/.tools"
    # Outside this directory, pyenv does not insist on the missing version.
    (cd / && python3 -m venv "$tools" && "$tools/bin/pip" install --quiet uv) >&2
    PATH="$tools/bin:$PATH"
fi
uv python find --system "$version" 2> /dev/null && exit
uv python install --no-bin "$version" >&2
uv python find --system "$version"
