//! The user's editor.

use std::path::Path;

use crate::model::{Code, Error, Result};

/// Returns once the editor has exited.
pub async fn open(path: &Path) -> Result<()> {
    let named = ["VISUAL", "EDITOR"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    // As git does, since the variable may have arguments too.
    let command = format!("{} \"$@\"", named.as_deref().unwrap_or("vi"));
    let mut editor = tokio::process::Command::new("/bin/sh");
    if path.is_dir() {
        editor.current_dir(path);
    }
    let status = editor.args(["-c", &command, "editor"]).arg(path).status().await;
    match status.map_err(|error| Error::io("run your editor", error))? {
        status if status.success() => Ok(()),
        status if status.code() == Some(127) => {
            Err(Error::new(Code::ProgramNotFound, "your editor was not found")
                .with_hint("set VISUAL or EDITOR to its command"))
        }
        status => Err(Error::new(Code::Cancelled, format!("the editor ended with {status}"))),
    }
}
