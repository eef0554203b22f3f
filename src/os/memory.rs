//! The allocator's settings.

/// Has large blocks go back to the system as soon as they are freed.
///
/// Left alone, glibc raises its thresholds to fit the largest block that was ever freed. After one
/// large event, each thread's heap would then hold on to several times that event's size.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code)]
pub fn return_large_blocks() {
    const LARGE_BYTES: libc::c_int = 1024 * 1024;
    for threshold in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it takes two integers, and is called before the process has a second thread.
        unsafe { libc::mallopt(threshold, LARGE_BYTES) };
    }
}

/// Other allocators have no such thresholds.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn return_large_blocks() {}
