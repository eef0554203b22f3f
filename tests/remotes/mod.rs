//! Targets on a remote, syncing, describing and pushing, against a bare repository.

mod describing;
mod pushing;
mod syncing;
mod targets;
