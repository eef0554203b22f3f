//! A daemon that is named by its address.

use url::Url;

use crate::model::{Error, Result};

#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub token: Option<String>,
}

impl Remote {
    /// The one that the flags name, or else the environment.
    pub fn named(url: Option<String>, token: Option<String>) -> Result<Option<Self>> {
        let or_variable = |given: Option<String>, name| {
            given
                .or(std::env::var(name).ok())
                .map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let Some(typed) = or_variable(url, crate::host::URL_VARIABLE) else {
            return token.map_or(Ok(None), |_| Err(Error::invalid("--token goes with --url")));
        };
        let url = Url::parse(&typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            Error::invalid(format!("`{typed}` is not a URL that begins with http:// or https://"))
        })?;
        // Not quoted, since it may hold a secret.
        if url.authority().contains('@') || url.query().or(url.fragment()).is_some() {
            return Err(Error::invalid("the daemon's URL takes no user, query or fragment")
                .with_hint("the token goes in HOSTLER_TOKEN"));
        }
        let token = or_variable(token, "HOSTLER_TOKEN");
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::invalid("the token has characters that no token has"));
        }
        Ok(Some(Self { url, token }))
    }
}
