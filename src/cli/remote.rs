//! A daemon that is named by its address.

use url::Url;

use crate::{
    config::ClientEntry,
    model::{Error, LOCAL_NODE, Result},
};

#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    pub token: Option<String>,
    /// It is the one that `[client]` names.
    pub is_configured: bool,
}

impl Remote {
    /// The one that the flags name, or else the environment, or else the configuration.
    pub fn named(
        url: Option<String>,
        token: Option<String>,
        entry: Option<&ClientEntry>,
    ) -> Result<Option<Self>> {
        let or_variable = |given: Option<String>, name| {
            given
                .or(std::env::var(name).ok())
                .map(|text| text.trim().to_owned())
                .filter(|text| !text.is_empty())
        };
        let typed = or_variable(url, crate::host::URL_VARIABLE)
            .or(entry.map(|it| it.url.trim().to_owned()));
        let Some(typed) = typed.filter(|typed| typed != LOCAL_NODE) else {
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
        // The configured token goes to no other address.
        let entry = entry.filter(|entry| Url::parse(entry.url.trim()).as_ref() == Ok(&url));
        let token = match (or_variable(token, "HOSTLER_TOKEN"), entry) {
            (None, Some(entry)) => entry.token()?,
            (token, _) => token,
        };
        if token.as_ref().is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::invalid("the token has characters that no token has"));
        }
        Ok(Some(Self { url, token, is_configured: entry.is_some() }))
    }
}
