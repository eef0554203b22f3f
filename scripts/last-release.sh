# shellcheck shell=bash
# Sourced after cache.sh, in the repository's root: the last release, from git's history.

last_release=f327d5d

# cargo_in_last_release DIR ARGUMENTS...: runs cargo on the last release's source, unpacked in DIR.
# What it makes goes to DIR/target, so that it replaces nothing of this checkout's. Only the build
# directory is shared, for its compiled dependencies. Cargo keeps the two versions apart there.
cargo_in_last_release() {
  git cat-file -e "$last_release^{commit}" ||
    die "commit $last_release is not in this clone. Run: git fetch --unshallow"
  [[ $(git show "$last_release:Cargo.toml" | grep '^version') != "$(grep '^version' Cargo.toml)" ]] ||
    die "Cargo.toml still has the version of the last release. Raise it."
  mkdir -p "$1/bundle"
  # With new times, so that cargo takes no earlier build of that version for this one.
  git archive "$last_release" | tar -xm -C "$1"
  # No check opens its dashboard, so an empty page saves building it.
  touch "$1/bundle/index.html"
  env --chdir "$1" CARGO_BUILD_BUILD_DIR="$(realpath -m "${CARGO_TARGET_DIR:-target}")" \
    CARGO_TARGET_DIR="$1/target" CARGO_INCREMENTAL=0 HOSTLER_DASHBOARD_BUNDLE="$1/bundle" \
    cargo "${@:2}"
}
