//! What a release owes its users: its examples work, its interfaces only grow, and what an earlier
//! one stored still opens.

mod examples;
mod packaging;
mod scopes;
mod stored;
mod surface;

use std::path::PathBuf;

use crate::support::fixture;

/// The fixtures of each release.
fn releases() -> Vec<PathBuf> {
    let listed = std::fs::read_dir(fixture("releases")).unwrap();
    let releases: Vec<_> = listed.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Where this version's fixtures go, if they are to be made now.
fn release_to_keep() -> Option<PathBuf> {
    let dir = fixture("releases").join(env!("CARGO_PKG_VERSION"));
    std::env::var_os("KEEP_RELEASE").map(|_| dir)
}
