# shellcheck shell=bash
# Sourced by the scripts. Sets $root and $cargo, and gives them the binary and the suites' Python.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cargo=${CARGO:-cargo}

# Sets $SKIDWAY, unless it is set, to a fresh build in the profile given: debug or release.
# The example of an embedded node is built beside it. Further arguments go to cargo.
prepare_skidway() {
  [ -z "${SKIDWAY:-}" ] || return 0
  local flags=(--locked --workspace --bin skidway --bin embedded-node "${@:2}")
  [ "$1" = debug ] || flags+=(--release)
  (cd "$root" && "$cargo" build "${flags[@]}")
  SKIDWAY=$(cd "$root" && cd "${CARGO_TARGET_DIR:-target}/$1" && pwd)/skidway
  export SKIDWAY
}

has_python() {
  python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

# Sets $python to an interpreter that has tests/requirements.txt, installing it once in the user's cache.
prepare_python() {
  if ! has_python; then
    echo "this needs Python 3.11 or later, with venv" >&2
    return 1
  fi
  local venv
  venv=${XDG_CACHE_HOME:-$HOME/.cache}/skidway-tests/python-$(cksum <"$root/tests/requirements.txt" | cut -d' ' -f1)
  if [ ! -e "$venv/done" ]; then
    echo "installing the suites' Python packages into $venv" >&2
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" -q --disable-pip-version-check install -r "$root/tests/requirements.txt"
    touch "$venv/done"
  fi
  python=$venv/bin/python
  export PYTHONPATH=$root/tests
}

run_suites() {
  "$python" -m pytest -c "$root/tests/pyproject.toml" "$@"
}
