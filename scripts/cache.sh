# shellcheck shell=bash
# Sourced by the other scripts: the cache that holds the tests' tools.

cache=${HOSTLER_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hostler-tests}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# cached NAME COMMAND...: runs `COMMAND... $cache/NAME` unless that has succeeded before.
# Conda prefixes and venvs cannot be moved, so a marker written last stands in for a rename.
# The installer inherits the lock, so one that outlives an interrupt still keeps others out.
cached() (
  local name=$1 dir=$cache/$1
  shift
  exec 9>"$dir.lock"
  flock 9
  [[ -e $dir/.complete ]] && return
  echo "Installing $name in $cache" >&2
  rm -rf "$dir"
  "$@" "$dir" >&2
  touch "$dir/.complete"
)
