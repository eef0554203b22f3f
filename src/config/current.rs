//! The configuration as it is now, for the settings that need no restart.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use super::Config;
use crate::{
    model::Result,
    os::{lock, tasks::blocking},
};

pub struct CurrentConfig {
    /// None if the host was given its configuration.
    file: Option<PathBuf>,
    /// With the bytes that it was parsed from. Each call to a node asks, so it is parsed only
    /// when they differ.
    last: Mutex<(Option<Vec<u8>>, Arc<Config>)>,
}

impl CurrentConfig {
    pub fn new(config: Config, file: Option<PathBuf>) -> Self {
        Self { file, last: Mutex::new((None, Arc::new(config))) }
    }

    pub async fn get(self: &Arc<Self>) -> Result<Arc<Config>> {
        let Some(file) = self.file.clone() else { return Ok(lock(&self.last).1.clone()) };
        let own = self.clone();
        blocking(move || {
            let (bytes, mut last) = (Config::read(&file)?, lock(&own.last));
            if last.0.as_ref() != Some(&bytes) {
                *last = (Some(bytes.clone()), Arc::new(Config::from_bytes(bytes, &file)?));
            }
            Ok(last.1.clone())
        })
        .await
    }
}
