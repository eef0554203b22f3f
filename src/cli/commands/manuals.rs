//! `man`.

use std::path::Path;

use clap::CommandFactory;

use crate::{
    cli::{
        args::Cli,
        exit::{DONE, Outcome},
    },
    model::Error,
    os,
};

pub fn pages(dir: &Path) -> Outcome {
    let dir = os::disk::expand_home(dir);
    std::fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
        .map_err(|error| Error::io(format_args!("write in {}", dir.display()), error))?;
    Ok(DONE)
}
