//! The suites that need only git and Python.

mod support;

mod api;
mod chaos;
mod cli;
mod landing;
mod lifecycle;
mod nodes;
mod overnight;
mod protocol;
mod release;
mod remotes;
mod supervising;
mod survival;
mod work;
