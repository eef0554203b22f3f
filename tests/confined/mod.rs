//! Sessions in a sandbox, on real bubblewrap. Each test has network and mount namespaces of its own,
//! with decoys to be kept from and mocks to be let through to.

mod boundary;
mod faults;
mod files;
mod network;
mod working;
pub mod world;
