//! The spool: an append-only file of what an agent wrote.
//!
//! A record is a `u32` length, a CRC-32 of what follows, a kind byte and that many bytes. Offsets
//! are file positions and never move: what has been stored is freed by punching a hole.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path, sync::Arc};

use serde::{Deserialize, Serialize};

use super::protocol::Cause;
use crate::{model::limits, os, os::process::ProcessId};

/// The most that one record holds.
pub const RECORD_BYTES: usize = 64 * 1024;
const HEADER_BYTES: usize = 9;
/// Disk space held ahead of the end, so that a closing run's last output fits on a full disk.
const RESERVE: u64 = 4 * RECORD_BYTES as u64;

const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const MARK: u8 = 3;

pub enum Record<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    Mark(Mark),
}

/// What the keeper says, in its place among the output.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mark", rename_all = "snake_case")]
pub enum Mark {
    Started {
        agent: ProcessId,
    },
    Closing {
        cause: Cause,
    },
    /// A terminal is about to get this turn's prompt.
    Prompted {
        turn: u32,
    },
    /// The Enter after that prompt has been typed.
    Entered,
    Interrupted,
    Resized {
        rows: u16,
        cols: u16,
    },
    #[serde(other)]
    Unknown,
}

pub struct SpoolWriter {
    file: File,
    end: u64,
    freed: u64,
    reserved: u64,
    /// Records that the disk has not taken yet.
    unwritten: Vec<u8>,
    /// It holds the output itself, not records, and frees its own start.
    pub is_log: bool,
}

impl SpoolWriter {
    /// Makes an empty spool with its reserve.
    pub fn create(path: &Path) -> io::Result<()> {
        os::disk::set_aside(&File::create_new(path)?, 0, RESERVE + RECORD_BYTES as u64)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).open(path)?;
        let reserved = RESERVE + RECORD_BYTES as u64;
        Ok(Self { file, end: 0, freed: 0, reserved, unwritten: Vec::new(), is_log: false })
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn unwritten_bytes(&self) -> usize {
        self.unwritten.len()
    }

    /// Whether to read more from the agent. If not, the agent waits and nothing is dropped.
    pub fn has_room(&mut self) -> bool {
        self.write();
        if self.end + RESERVE > self.reserved {
            let more = self.end + 2 * RESERVE - self.reserved;
            if os::disk::set_aside(&self.file, self.reserved, more).is_err() {
                return false;
            }
            self.reserved += more;
        }
        self.unwritten.is_empty() && self.end - self.freed < limits::SPOOL_BYTES as u64
    }

    pub fn append(&mut self, record: &Record<'_>) {
        let mark;
        let (kind, body) = match record {
            Record::Stdout(bytes) if self.is_log => return self.log(bytes),
            _ if self.is_log => return,
            Record::Stdout(bytes) => (STDOUT, *bytes),
            Record::Stderr(bytes) => (STDERR, *bytes),
            Record::Mark(value) => {
                mark = serde_json::to_vec(value).unwrap_or_default();
                (MARK, mark.as_slice())
            }
        };
        self.unwritten.extend((body.len() as u32).to_le_bytes());
        self.unwritten.extend(checksum(kind, body).to_le_bytes());
        self.unwritten.push(kind);
        self.unwritten.extend_from_slice(body);
        self.write();
    }

    fn log(&mut self, bytes: &[u8]) {
        const KEPT: u64 = limits::SERVICE_LOG_BYTES as u64;
        self.unwritten.extend_from_slice(bytes);
        self.write();
        if self.end - self.freed >= 2 * KEPT {
            // With a margin, for a reader that has just looked at the length.
            self.free_before(self.end - KEPT - KEPT / 2);
        }
    }

    /// A write that fails part-way is repeated whole, at the same offset.
    fn write(&mut self) {
        if self.file.write_all_at(&self.unwritten, self.end).is_ok() {
            self.end += self.unwritten.len() as u64;
            self.unwritten.clear();
        }
    }

    pub fn free_before(&mut self, offset: u64) {
        if (self.freed..=self.end).contains(&offset) {
            os::disk::free_start(&self.file, offset);
            self.freed = offset;
        }
    }
}

pub(super) fn checksum(kind: u8, body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&[kind]);
    hasher.update(body);
    hasher.finalize()
}

#[derive(Clone)]
pub struct SpoolReader {
    file: Arc<File>,
    offset: u64,
}

impl SpoolReader {
    /// How much is read at a time, and so committed at a time.
    pub(super) const BATCH_BYTES: u64 = 512 * 1024;

    pub fn open(path: &Path, offset: u64) -> io::Result<Self> {
        Ok(Self { file: Arc::new(File::open(path)?), offset })
    }

    pub(super) fn of_file(file: Arc<File>, offset: u64) -> Self {
        Self { file, offset }
    }

    /// As [`read`](Self::read), and returns the records as they are in the file.
    #[cfg(feature = "cli")]
    pub(super) fn read_whole(&mut self, end: Option<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = self.next_batch(end)?;
        let mut length = 0;
        while let Some((_, body)) = first_record(&bytes[length..]) {
            length += HEADER_BYTES + body.len();
        }
        bytes.truncate(length);
        self.offset += length as u64;
        Ok(bytes)
    }

    fn next_batch(&self, end: Option<u64>) -> io::Result<Vec<u8>> {
        let end = match end {
            Some(end) => end,
            None => self.file.metadata()?.len(),
        };
        let mut bytes = vec![0; end.saturating_sub(self.offset).min(Self::BATCH_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, self.offset).map(|()| bytes)
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Gives `each` the next records that end by `end` (by default the file's), with the offsets
    /// that they span. Returns whether there were any: it stops at a torn or damaged record.
    pub fn read(
        &mut self,
        end: Option<u64>,
        mut each: impl FnMut(std::ops::Range<u64>, Record<'_>),
    ) -> io::Result<bool> {
        let bytes = self.next_batch(end)?;
        let mut rest = bytes.as_slice();
        while let Some((kind, body)) = first_record(rest) {
            let span = self.offset..self.offset + (HEADER_BYTES + body.len()) as u64;
            self.offset = span.end;
            rest = &rest[HEADER_BYTES + body.len()..];
            each(
                span,
                match kind {
                    STDOUT => Record::Stdout(body),
                    STDERR => Record::Stderr(body),
                    MARK => Record::Mark(serde_json::from_slice(body).unwrap_or_else(|error| {
                        tracing::warn!(%error, "skipped a mark in the spool that cannot be read");
                        Mark::Unknown
                    })),
                    _ => Record::Mark(Mark::Unknown),
                },
            );
        }
        Ok(rest.len() < bytes.len())
    }
}

pub(super) fn first_record(bytes: &[u8]) -> Option<(u8, &[u8])> {
    let (length, bytes) = bytes.split_first_chunk()?;
    let (sum, bytes) = bytes.split_first_chunk()?;
    let (&kind, bytes) = bytes.split_first()?;
    let body = bytes.get(..u32::from_le_bytes(*length) as usize)?;
    (checksum(kind, body) == u32::from_le_bytes(*sum)).then_some((kind, body))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_all(path: &Path, from: u64) -> Vec<u8> {
        let (mut reader, mut output) = (SpoolReader::open(path, from).unwrap(), Vec::new());
        let mut keep = |_, record: Record<'_>| {
            if let Record::Stdout(bytes) = record {
                output.extend_from_slice(bytes);
            }
        };
        while reader.read(None, &mut keep).unwrap() {}
        output
    }

    #[test]
    fn a_torn_or_damaged_spool_is_read_up_to_its_last_whole_record() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("spool");
        SpoolWriter::create(&path).unwrap();
        let mut writer = SpoolWriter::open(&path).unwrap();
        writer.append(&Record::Stdout(b"one"));
        let first = writer.end() as usize;
        writer.append(&Record::Stdout(b"two"));
        let whole = std::fs::read(&path).unwrap();
        assert_eq!(read_all(&path, 0), b"onetwo");
        for at in first..whole.len() {
            std::fs::write(&path, &whole[..at]).unwrap();
            assert_eq!(read_all(&path, 0), b"one");
            let mut damaged = whole.clone();
            damaged[at] ^= 0x40;
            std::fs::write(&path, damaged).unwrap();
            assert_eq!(read_all(&path, 0), b"one");
        }
    }

    #[test]
    fn a_full_spool_has_room_again_once_its_start_is_freed() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("spool");
        SpoolWriter::create(&path).unwrap();
        let mut writer = SpoolWriter::open(&path).unwrap();
        while writer.has_room() {
            writer.append(&Record::Stdout(&[b'x'; RECORD_BYTES]));
        }
        let full = writer.end();
        assert!(full.abs_diff(limits::SPOOL_BYTES as u64) <= (RECORD_BYTES + HEADER_BYTES) as u64);
        writer.append(&Record::Stdout(b"kept"));
        writer.free_before(full);
        assert!(writer.has_room());
        assert_eq!(read_all(&path, full), b"kept");
    }
}
