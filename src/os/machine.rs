//! What this machine is, and how busy.

#[cfg(feature = "cli")]
pub use super::system::machine_id;
pub use super::system::{free_memory, load_average};

/// Such as `linux x86_64`.
pub fn platform() -> String {
    format!("{} {}", std::env::consts::OS, std::env::consts::ARCH)
}
