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

# ensure_program PROGRAM PACKAGE: installs the Debian package if the program is missing.
ensure_program() {
  PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null && return
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends)
  ((EUID == 0)) || apt=(sudo --non-interactive "${apt[@]}")
  if ! { "${apt[@]}" update && "${apt[@]}" install "$2"; }; then
    die "the '$1' program is missing and could not be installed. Install $2."
  fi
}

# Unoptimised, whatever its own manifest says, since a tool takes far longer to compile than to run.
install_crate() {
  CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0 \
    cargo install --quiet --debug --locked "$1@$2" --root "$3" \
    --config 'profile.dev.package."*".opt-level=0'
}

# use_crate NAME VERSION: puts the programs of a crate on PATH.
use_crate() {
  cached "$1-$2" install_crate "$1" "$2"
  PATH=$cache/$1-$2/bin:$PATH
}

conda_rust_version=1.94.0

install_rust() {
  command -v micromamba >/dev/null || die "building for $1 needs micromamba."
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$2" \
    "rust=$conda_rust_version" "rust-std-$1=$conda_rust_version"
}

# use_rust_for TARGET: puts conda-forge's toolchain for it on PATH, and leaves your own as it is.
use_rust_for() {
  cached "rust-$conda_rust_version-$1" install_rust "$1"
  PATH=$cache/rust-$conda_rust_version-$1/bin:$PATH
}

node_major=22

# It prints a string, since under FORCE_COLOR, which Playwright sets, Node.js colours a number.
system_node_will_do() {
  command -v node >/dev/null && command -v npm >/dev/null &&
    (($(node -p 'process.versions.node.split(".")[0]') >= node_major))
}

install_node() {
  command -v micromamba >/dev/null ||
    die "the tests need Node.js $node_major or newer, with npm. Put it on PATH" \
      "(https://nodejs.org/en/download), or install micromamba and this script will fetch it."
  micromamba create --yes --quiet --override-channels --channel conda-forge \
    --prefix "$1" "nodejs=$node_major"
}

# Puts a recent enough Node.js on PATH.
ensure_node() {
  system_node_will_do && return
  cached "node-$node_major" install_node
  PATH=$cache/node-$node_major/bin:$PATH
}
