//! A `[forges."HOST"]` entry.

use serde::{Deserialize, Deserializer, de::Error};

use super::values::scalar;
use crate::model::forge::ForgeKind;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ForgeEntry {
    pub kind: ForgeKind,
    /// The root of its pages, if that is not `https://HOST`.
    #[serde(default, deserialize_with = "root_url")]
    pub url: Option<String>,
    /// For Gitea: the variable, or else the file, that has the token.
    pub token_env: Option<String>,
    pub token_file: Option<String>,
}

fn root_url<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let text = scalar(from)?.trim().trim_end_matches('/').to_owned();
    match text.strip_prefix("https://").or(text.strip_prefix("http://")) {
        Some(rest) if !rest.contains(['@', '?', '#', ' ']) => Ok(Some(text)),
        _ => Err(D::Error::custom(
            "`url` must be like \"https://git.example.com\", with no login in it",
        )),
    }
}
