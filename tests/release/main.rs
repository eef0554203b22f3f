//! What a release owes its users: its examples work, its interfaces only grow, and what an earlier
//! one stored still opens.
#![cfg(feature = "cli")]

mod examples;
#[path = "../api/http.rs"]
mod http;
mod packaging;
mod stored;
#[path = "../support/mod.rs"]
mod support;
mod surface;

use std::path::{Path, PathBuf};

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The fixtures of each release.
fn releases() -> Vec<PathBuf> {
    let listed = std::fs::read_dir(support::fixture("releases")).unwrap();
    let releases: Vec<_> = listed.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// Where this version's fixtures go, if they are to be made now.
fn release_to_keep() -> Option<PathBuf> {
    let dir = support::fixture("releases").join(env!("CARGO_PKG_VERSION"));
    std::env::var_os("KEEP_RELEASE").map(|_| dir)
}
