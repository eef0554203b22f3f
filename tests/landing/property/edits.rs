//! Random edits to a model of a working tree, with the shell commands that make them on disk.
//!
//! All that an edit writes is tokens that are used once, so a change can be followed through a
//! rename or a merge by looking for its tokens.

use std::collections::BTreeSet;

use crate::support::Files;

/// `d` is a file in some trees and a directory in others. A sparse checkout leaves `far` out.
const PATHS: [&str; 9] = ["a", "b", "c.rot", "d", "d/e", "d/f g", "near/h", "far/i", "far/é"];

pub fn tokens(files: &Files) -> BTreeSet<String> {
    let texts = files.values().map(|file| String::from_utf8_lossy(&file.1).into_owned());
    let words = |text: String| text.split(['\0', '\n']).map(str::to_owned).collect::<Vec<_>>();
    texts.flat_map(words).filter(|word| word.starts_with("token")).collect()
}

/// The tokens that have gone into a file which was there already. To git that is no rename but an
/// edit of that file, which stays even if the other side deletes the file that they came from.
pub fn moved_over(from: &Files, to: &Files) -> BTreeSet<String> {
    let at = |files: &Files, path: &String| {
        tokens(&files.get(path).map(|file| (path.clone(), file.clone())).into_iter().collect())
    };
    from.keys().flat_map(|path| &at(to, path) - &at(from, path)).collect()
}

/// The paths at which two trees differ.
pub fn changed(from: &Files, to: &Files) -> BTreeSet<String> {
    from.keys().chain(to.keys()).filter(|path| from.get(*path) != to.get(*path)).cloned().collect()
}

/// Whether they are the same path, or one is a directory of the other.
pub fn collide(one: &str, other: &str) -> bool {
    std::path::Path::new(one).starts_with(other) || std::path::Path::new(other).starts_with(one)
}

pub struct Editor {
    pub dice: fastrand::Rng,
    tokens: u32,
}

impl Editor {
    pub fn new(seed: u64) -> Self {
        Self { dice: fastrand::Rng::with_seed(seed), tokens: 0 }
    }

    pub fn token(&mut self) -> String {
        self.tokens += 1;
        format!("token{}", self.tokens)
    }

    pub fn first_files(&mut self, files: &mut Files) -> String {
        ["a", "b", "c.rot", "d/e", "near/h"]
            .map(|path| {
                let text = self.text();
                put(files, path, ('f', text))
            })
            .concat()
    }

    fn text(&mut self) -> Vec<u8> {
        (0..8).map(|_| self.token() + "\n").collect::<String>().into()
    }

    /// Makes one to three edits, to the paths that it `may_touch`.
    pub fn edit(&mut self, files: &mut Files, may_touch: impl Fn(&str) -> bool) -> String {
        let paths: Vec<_> = PATHS.into_iter().filter(|path| may_touch(path)).collect();
        (0..self.dice.usize(1..=3)).map(|_| self.edit_one(files, &paths)).collect()
    }

    fn edit_one(&mut self, files: &mut Files, paths: &[&str]) -> String {
        let (path, other) = (*self.dice.choice(paths).unwrap(), *self.dice.choice(paths).unwrap());
        let new = match (files.get(path).cloned(), self.dice.u8(..10)) {
            (Some((kind @ ('f' | 'x'), text)), 0..=3) if text[0] != 0 => {
                let line = (self.token() + "\n").into_bytes();
                (kind, if self.dice.bool() { [line, text] } else { [text, line] }.concat())
            }
            (Some(('f', text)), 4) => ('x', text),
            (Some(_), 5) => return remove(files, path),
            (Some(file), 6) => return remove(files, path) + &put(files, other, file),
            (_, 7) => ('f', format!("\0{}\n", self.token()).into()),
            (_, 8) => ('l', self.token().into()),
            _ => ('f', self.text()),
        };
        put(files, path, new)
    }
}

/// Removes what is at `path`, under it or in its way.
fn remove(files: &mut Files, path: &str) -> String {
    let going: Vec<_> = files.keys().filter(|own| collide(own, path)).cloned().collect();
    files.retain(|own, _| !going.contains(own));
    going
        .iter()
        .map(String::as_str)
        .chain([path])
        .map(|path| format!("rm -rf '{path}'; "))
        .collect()
}

fn put(files: &mut Files, path: &str, (kind, bytes): (char, Vec<u8>)) -> String {
    let text = String::from_utf8_lossy(&bytes).replace('\0', r"\0").replace('\n', r"\n");
    let dir = path.rsplit_once('/').map_or(".", |parts| parts.0);
    let write = match kind {
        'l' => format!("ln -s {text} '{path}'"),
        'x' => format!("printf '{text}' > '{path}'; chmod +x '{path}'"),
        _ => format!("printf '{text}' > '{path}'"),
    };
    let script = format!("{}mkdir -p {dir}; {write}; ", remove(files, path));
    files.insert(path.to_owned(), (kind, bytes));
    script
}
