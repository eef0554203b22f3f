//! One copy of a large event for all the clients that are being sent it. A client that has stopped
//! reading holds what it was last sent for as long as it stays connected.

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use sha2::{Digest, Sha256};

use crate::host::weak_map::WeakMap;

const LARGE_BYTES: usize = 64 * 1024;

/// By the digest of their content, since what is at one cursor depends on who reads it.
#[derive(Default)]
pub struct Copies(WeakMap<[u8; 32], OnceLock<String>>);

struct Copy(Arc<OnceLock<String>>);

impl AsRef<[u8]> for Copy {
    fn as_ref(&self) -> &[u8] {
        self.0.get().map_or(&[], String::as_bytes)
    }
}

/// Part of a response's body. Small texts are joined, so that they go out in one write.
pub struct Writes<'a> {
    copies: &'a Copies,
    done: Vec<Bytes>,
    small: String,
}

impl<'a> Writes<'a> {
    pub fn new(copies: &'a Copies) -> Self {
        Self { copies, done: Vec::new(), small: String::new() }
    }

    pub fn push(&mut self, text: &str) {
        self.small += text;
    }

    pub fn push_shared(&mut self, mut text: String) {
        if text.len() < LARGE_BYTES {
            return self.push(&text);
        }
        let copy = self.copies.0.get(&Sha256::digest(&text).into());
        copy.get_or_init(|| {
            text.shrink_to_fit();
            text
        });
        self.done.extend([std::mem::take(&mut self.small).into(), Bytes::from_owner(Copy(copy))]);
    }

    pub fn finish(mut self) -> Vec<Bytes> {
        self.done.push(self.small.into());
        self.done.retain(|bytes| !bytes.is_empty());
        self.done
    }
}
