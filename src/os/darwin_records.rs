//! Parsers for what the `sysctl` of macOS says of a process. They are tested on every system.

use super::process::{ProcessId, Stat};

/// The size of `struct kinfo_proc`, which the `libc` crate lacks, on 64-bit processors.
pub const PROCESS_BYTES: usize = 648;

/// Reads a `kinfo_proc`. It has no number for the process session, so that is left 0.
pub fn parse_process(record: &[u8; PROCESS_BYTES]) -> Stat {
    const ZOMBIE: u8 = 5;
    let word = |offset: usize| u32::from_le_bytes(std::array::from_fn(|at| record[offset + at]));
    let (seconds, micros, state, pid, parent) = (word(0), word(8), record[36], word(40), word(560));
    let name = record[243..260].split(|&byte| byte == 0).next().unwrap_or_default();
    Stat {
        id: ProcessId { pid, start: u64::from(seconds) * 1_000_000 + u64::from(micros) },
        parent,
        session: 0,
        name: String::from_utf8_lossy(name).into_owned(),
        dead: state == ZOMBIE,
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Strings {
    pub arguments: Vec<Vec<u8>>,
    pub variables: Vec<Vec<u8>>,
}

/// Reads `KERN_PROCARGS2`: the number of arguments, the program's path, padding, the arguments and
/// the variables.
pub fn parse_strings(record: &[u8]) -> Strings {
    let Some((count, rest)) = record.split_first_chunk() else { return Strings::default() };
    let strings = rest.split(|&byte| byte == 0).skip(1).skip_while(|padding| padding.is_empty());
    let mut strings = strings.map(<[u8]>::to_vec);
    let arguments = strings.by_ref().take(u32::from_le_bytes(*count) as usize).collect();
    // A program that sets its title leaves empty strings before its variables.
    Strings { arguments, variables: strings.filter(|entry| entry.contains(&b'=')).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_has_its_start_in_microseconds_and_may_be_a_zombie() {
        let mut record = [0; PROCESS_BYTES];
        for (offset, bytes) in
            [(0, &[2, 1][..]), (8, &[7]), (40, &[9]), (560, &[3]), (243, b"sudo")]
        {
            record[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        let Stat { id, parent, name, dead, .. } = parse_process(&record);
        assert_eq!((id.pid, id.start, parent, &*name, dead), (9, 258_000_007, 3, "sudo", false));
        record[36] = 5;
        assert!(parse_process(&record).dead);
    }

    #[test]
    fn an_argument_is_not_taken_for_a_variable() {
        let strings = parse_strings(b"\x03\0\0\0/bin/env\0\0\0\0env\0\0A=1\0\0B=2\0\0");
        assert_eq!(strings.arguments, [&b"env"[..], b"", b"A=1"]);
        assert_eq!(strings.variables, [b"B=2"]);
        assert_eq!(parse_strings(b"\x03"), Strings::default());
    }
}
