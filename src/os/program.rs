//! Finding a program on disk, and telling why it would not start.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};

/// Looks `name` up as a shell would in `cwd`, with `search_path` as its `PATH`.
pub fn find(name: &str, search_path: &str, cwd: &Path) -> Option<PathBuf> {
    if name.contains('/') {
        return Some(cwd.join(name)).filter(|path| is_executable(path));
    }
    // A relative entry would let a repository supply the program.
    let dirs = std::env::split_paths(search_path).filter(|dir| dir.is_absolute());
    dirs.map(|dir| dir.join(name)).find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// The interpreter that the script at `path` names, if that cannot be found.
pub fn missing_interpreter(path: &Path, search_path: &str) -> Option<String> {
    let mut start = Vec::new();
    File::open(path).ok()?.take(256).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let line = String::from_utf8_lossy(line);
    // A carriage return is not a separator for the kernel either.
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let mut interpreter = words.next()?;
    if interpreter.ends_with("/env") && is_executable(Path::new(interpreter)) {
        interpreter = words.find(|word| !matches!(*word, "-S" | "--") && !word.contains('='))?;
    }
    let is_missing =
        !interpreter.starts_with('-') && find(interpreter, search_path, Path::new("/")).is_none();
    is_missing.then(|| interpreter.escape_debug().to_string())
}
