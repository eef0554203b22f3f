//! Requests to a forge's API: paging, conditional requests, rate limits and errors.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{client, http};
use crate::{
    config::ForgeEntry,
    model::{
        Code, Error, Result, Time,
        forge::{Cache, Cached, ForgeKind, ForgeRepo},
        head,
    },
    node::{CallContext, Node},
    os,
};

const PAGE_ITEMS: usize = 100;
/// The most items that are read of any list.
const LIST_ITEMS: usize = 1000;
/// A limit that ends within this time is waited out, once for each request.
const SHORT_WAIT: Duration = Duration::from_secs(5);
/// For a limit whose end the forge does not give, and the most that is believed of one that it does.
const USUAL_WAIT: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(2 * 3600);

pub struct Request<'a> {
    pub method: &'static str,
    /// From the API's root, with its query.
    pub path: &'a str,
    pub body: Option<&'a Value>,
    pub etag: Option<&'a str>,
}

pub struct Response {
    pub status: u16,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

/// One part of a path or a query. `gh` and `glab` would read a `:` or a `{` as a placeholder.
pub fn encode(part: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(part, RESERVED).to_string()
}

/// The requests of one call.
pub struct Api<'a> {
    pub repo: ForgeRepo,
    entry: Option<ForgeEntry>,
    node: &'a dyn Node,
    context: &'a CallContext,
    /// What the last call read, and what this one has. So the cache holds only what is still asked for.
    former: Cache,
    cache: Cache,
    trusts_cache: bool,
    cost: u32,
}

impl<'a> Api<'a> {
    pub fn new(
        repo: ForgeRepo,
        entry: Option<ForgeEntry>,
        node: &'a dyn Node,
        context: &'a CallContext,
    ) -> Self {
        let (former, cache) = Default::default();
        Self { repo, entry, node, context, former, cache, trusts_cache: false, cost: 0 }
    }

    pub fn use_cache(&mut self, cache: Cache) {
        self.former = cache;
    }

    /// From now on, an answer that the cache has is not asked for again.
    pub fn trust_cache(&mut self, trusts: bool) {
        self.trusts_cache = trusts;
    }

    pub fn into_cache(self) -> Cache {
        self.cache
    }

    /// How many requests have had another answer than "not modified".
    pub fn cost(&self) -> u32 {
        self.cost
    }

    /// `repos/OWNER/NAME/` and then `rest`, as GitHub and Gitea have it.
    pub fn in_repo(&self, rest: &str) -> String {
        let path: Vec<_> = self.repo.path.split('/').map(encode).collect();
        format!("repos/{}/{rest}", path.join("/")).trim_end_matches('/').to_owned()
    }

    async fn send_once(&self, request: &Request<'_>) -> Result<Response> {
        match self.repo.kind {
            ForgeKind::Gitea => {
                http::send(&self.repo, self.entry.as_ref(), self.context, request).await
            }
            _ => client::send(&self.repo, self.node, self.context, request).await,
        }
    }

    async fn request(&mut self, request: Request<'_>) -> Result<Response> {
        let mut response = self.send_once(&request).await?;
        if let Some(wait) = wait_of(&response, os::now()).filter(|wait| *wait <= SHORT_WAIT)
            && response.status < 500
        {
            self.context.interrupt.run_until_cancelled(tokio::time::sleep(wait)).await;
            response = self.send_once(&request).await?;
        }
        self.cost += u32::from(response.status != 304);
        match response.status {
            200..300 | 304 => Ok(response),
            _ => Err(self.refusal(&response)),
        }
    }

    fn refusal(&self, response: &Response) -> Error {
        let (host, status) = (&self.repo.host, response.status);
        let said = serde_json::from_str::<Value>(&response.body).unwrap_or_default();
        let said = [&said["message"], &said["error"], &said["errors"]].map(|part| match part {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        });
        let message = format!("{host} answered {status} {}", head(said.join(" ").trim(), 1000));
        let wait = wait_of(response, os::now());
        let error = match status {
            401 => return self.login_required(message),
            403 | 429 if wait.is_some() => Error::new(Code::RateLimited, message.trim()),
            403 => Error::new(Code::Forbidden, message.trim()),
            404 => Error::new(Code::NotFound, message.trim()),
            _ => {
                Error { retryable: status >= 500, ..Error::new(Code::ForgeFailed, message.trim()) }
            }
        };
        let resets_at = wait.map(|wait| os::now() + wait);
        Error { resets_at, hint: resets_at.map(|at| format!("try again after {at}")), ..error }
    }

    fn login_required(&self, message: String) -> Error {
        let hint = match self.repo.kind {
            ForgeKind::Gitea => http::login_hint(&self.repo, self.entry.as_ref()),
            _ => client::login_hint(&self.repo),
        };
        Error::new(Code::ForgeLoginRequired, message).with_hint(hint)
    }

    fn parse<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Result<Value, serde_json::Error>,
    ) -> Result<T> {
        body.and_then(serde_json::from_value).map_err(|error| {
            let message =
                format!("{} gave an unexpected answer to {path}: {error}", self.repo.host);
            Error::new(Code::ForgeFailed, message)
        })
    }

    /// The part of the answer that the JSON `pointer` names, with the length of its whole list if
    /// the forge gives that, and whether there is a next page. The cache keeps only what `T` has.
    async fn read<T: DeserializeOwned + Serialize>(
        &mut self,
        path: &str,
        pointer: &str,
    ) -> Result<(T, Option<usize>, bool)> {
        let is_fresh = self.trusts_cache || self.cache.0.contains_key(path);
        let known = self.cache.0.get(path).or(self.former.0.get(path)).cloned();
        let response = match &known {
            Some(_) if is_fresh => None,
            _ => {
                let etag =
                    known.as_ref().map(|known| known.etag.as_str()).filter(|it| !it.is_empty());
                Some(self.request(Request { method: "GET", path, body: None, etag }).await?)
            }
        };
        let mut total = None;
        let cached = match (response.filter(|response| response.status != 304), known) {
            (Some(Response { headers, body, .. }), _) => {
                let whole = serde_json::from_str::<Value>(&body);
                let part = whole
                    .map(|mut it| it.pointer_mut(pointer).map(Value::take).unwrap_or_default());
                let body = serde_json::to_value(self.parse::<T>(path, part)?).unwrap_or_default();
                total = headers.get("x-total-count").and_then(|count| count.parse().ok());
                let has_next_page =
                    headers.get("link").is_some_and(|link| link.contains("rel=\"next\""));
                Arc::new(Cached {
                    etag: headers.get("etag").cloned().unwrap_or_default(),
                    body,
                    has_next_page,
                })
            }
            (None, Some(known)) => known,
            (None, None) => {
                return Err(Error::new(Code::ForgeFailed, format!("{path} has no answer")));
            }
        };
        self.cache.0.insert(path.to_owned(), cached.clone());
        Ok((self.parse(path, Ok(cached.body.clone()))?, total, cached.has_next_page))
    }

    pub async fn get<T: DeserializeOwned + Serialize>(&mut self, path: &str) -> Result<T> {
        Ok(self.read(path, "").await?.0)
    }

    /// None if there is no such thing, or the login may not see it.
    pub async fn get_if_visible<T: DeserializeOwned + Serialize>(
        &mut self,
        path: &str,
    ) -> Result<Option<T>> {
        if_visible(self.get(path).await)
    }

    /// Every page of the list that `pointer` names in each answer.
    pub async fn list<T: DeserializeOwned + Serialize>(
        &mut self,
        path: &str,
        pointer: &str,
    ) -> Result<Vec<T>> {
        let size = if self.repo.kind == ForgeKind::Gitea { "limit" } else { "per_page" };
        let (mut all, separator) = (Vec::new(), if path.contains('?') { '&' } else { '?' });
        for page in 1.. {
            let path = format!("{path}{separator}{size}={PAGE_ITEMS}&page={page}");
            let (items, total, has_next_page) = self.read::<Option<Vec<T>>>(&path, pointer).await?;
            let count = items.as_ref().map_or(0, Vec::len);
            all.extend(items.into_iter().flatten());
            // A full page stays "not modified" when a next one begins.
            let has_more =
                total.map_or(has_next_page || count == PAGE_ITEMS, |total| all.len() < total);
            if !has_more || count == 0 || all.len() >= LIST_ITEMS {
                break;
            }
        }
        Ok(all)
    }

    pub async fn write<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        path: &str,
        body: Value,
    ) -> Result<T> {
        let response =
            self.request(Request { method, path, body: Some(&body), etag: None }).await?;
        let body = Some(response.body.as_str()).filter(|body| !body.trim().is_empty());
        self.parse(path, serde_json::from_str(body.unwrap_or("null")))
    }

    pub async fn text(&mut self, path: &str) -> Result<String> {
        Ok(self.request(Request { method: "GET", path, body: None, etag: None }).await?.body)
    }

    /// A forge says of a private repository that there is none.
    pub async fn check_access(&mut self, path: &str) -> Result<()> {
        let ForgeRepo { host, path: name, .. } = self.repo.clone();
        match if_visible(self.text(path).await)? {
            Some(_) => Ok(()),
            None => {
                Err(self.login_required(format!("{host} shows this login no repository {name}")))
            }
        }
    }
}

pub fn if_visible<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if matches!(error.code, Code::NotFound | Code::Forbidden) => Ok(None),
        read => read.map(Some),
    }
}

/// How long a refusal says to wait.
fn wait_of(Response { status, headers, body }: &Response, now: Time) -> Option<Duration> {
    if !matches!(status, 403 | 429 | 503) {
        return None;
    }
    let either = |name: &str| headers.get(name).or(headers.get(&format!("x-{name}")));
    let retry_after = headers.get("retry-after").and_then(|header| now.wait_for_retry(header));
    let is_used_up = either("ratelimit-remaining").is_some_and(|left| left == "0");
    let reset =
        either("ratelimit-reset").and_then(|at| at.parse::<i64>().ok()).filter(|_| is_used_up);
    let reset = reset.map(|seconds| Time::from_millis(seconds.saturating_mul(1000)).since(now));
    let is_limited = *status == 429 || body.to_lowercase().contains("rate limit");
    retry_after.or(reset).or(is_limited.then_some(USUAL_WAIT)).map(|wait| wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_says_how_long_to_wait() {
        let now = Time::from_millis(1_000_000);
        for (status, headers, body, seconds) in [
            (429, vec![("retry-after", "7")], "", Some(7)),
            (503, vec![("retry-after", "Thu, 01 Jan 1970 00:17:00 GMT")], "", Some(20)),
            (
                403,
                vec![("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300")],
                "",
                Some(300),
            ),
            (403, vec![("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1300")], "", None),
            (403, vec![], "You have exceeded a secondary rate limit", Some(60)),
            (429, vec![("retry-after", "99999999")], "", Some(7200)),
            (200, vec![("retry-after", "7")], "", None),
        ] {
            let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into()));
            let response = Response { status, headers: headers.collect(), body: body.into() };
            assert_eq!(wait_of(&response, now).map(|wait| wait.as_secs()), seconds);
        }
    }
}
