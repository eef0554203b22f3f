//! The system calls that are refused in a sandbox, as a filter in classic BPF.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long};

/// Its `AUDIT_ARCH`. Calls of another architecture have other numbers, and are all refused.
const ARCHITECTURE: Option<u32> = match std::env::consts::ARCH.as_bytes() {
    b"x86_64" => Some(0xC000_003E),
    b"aarch64" => Some(0xC000_00B7),
    _ => None,
};
/// Set in the number of a call of the x32 interface.
const X32: u32 = 0x4000_0000;
// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;

/// They fail as on a kernel that lacks them, which programs are ready for.
const MISSING: [c_long; 9] = [
    // No namespace hides the user's keyring, or the kernel's log.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    // A filter cannot see what these two are asked to do.
    libc::SYS_clone3,
    libc::SYS_io_uring_setup,
    // No build needs these, and many of the kernel's flaws have been in them.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];
/// Others, such as vsock, lead out of a network namespace.
const FAMILIES: [i32; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];

struct Filter(Vec<u8>);

impl Filter {
    fn push(&mut self, code: u32, (if_true, if_false): (u8, u8), value: u32) {
        self.0.extend((code as u16).to_ne_bytes().into_iter().chain([if_true, if_false]));
        self.0.extend(value.to_ne_bytes());
    }

    fn load(&mut self, offset: u32) {
        self.push(BPF_LD | BPF_W | BPF_ABS, (0, 0), offset);
    }

    /// Skips one number of instructions if the test holds, and the other if not.
    fn skip(&mut self, test: u32, value: u32, counts: (u8, u8)) {
        self.push(BPF_JMP | test | BPF_K, counts, value);
    }

    fn fail(&mut self, errno: i32) {
        self.push(BPF_RET | BPF_K, (0, 0), libc::SECCOMP_RET_ERRNO | errno as u32);
    }

    fn allow(&mut self) {
        self.push(BPF_RET | BPF_K, (0, 0), libc::SECCOMP_RET_ALLOW);
    }
}

/// None on a processor that it has not been written for.
pub fn filter() -> Option<Vec<u8>> {
    let mut filter = Filter(Vec::new());
    filter.load(ARCH);
    filter.skip(BPF_JEQ, ARCHITECTURE?, (1, 0));
    filter.fail(libc::ENOSYS);
    filter.load(NUMBER);
    filter.skip(BPF_JGE, X32, (0, 1));
    filter.fail(libc::ENOSYS);
    for call in MISSING {
        filter.skip(BPF_JEQ, call as u32, (0, 1));
        filter.fail(libc::ENOSYS);
    }
    // From a namespace of its own, a process could delete the file that a mount of ours is on.
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        filter.skip(BPF_JEQ, call as u32, (0, 4));
        filter.load(FIRST_ARGUMENT);
        filter.skip(BPF_JSET, libc::CLONE_NEWUSER as u32, (0, 1));
        filter.fail(libc::EPERM);
        filter.allow();
    }
    filter.skip(BPF_JEQ, libc::SYS_socket as u32, (1, 0));
    filter.allow();
    filter.load(FIRST_ARGUMENT);
    for family in FAMILIES {
        filter.skip(BPF_JEQ, family as u32, (0, 1));
        filter.allow();
    }
    filter.fail(libc::EAFNOSUPPORT);
    Some(filter.0)
}
