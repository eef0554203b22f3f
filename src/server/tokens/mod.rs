//! Named tokens. Only their digests are stored, and a check reads nothing but memory.

pub mod routes;

use std::{collections::HashMap, sync::Mutex, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use utoipa::ToSchema;

use super::access::digest;
pub use crate::authority::Access;
use crate::{
    Host,
    model::{Code, Error, Result, Time},
    os,
};

const NOTE: &str = "token";
const MOST_TOKENS: usize = 1000;
const LINK_LIFE: Duration = Duration::from_secs(10 * 60);
const OPEN_LINKS: usize = 64;
/// Timers stand still while the machine sleeps, and an expiry does not.
const CLOCK_CHECK: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Token {
    /// Unique in the home.
    pub name: String,
    /// What it may do.
    pub scope: Access,
    /// When it was made.
    pub created_at: Time,
    /// When it stops working.
    pub expires_at: Option<Time>,
    /// The token whose sign-in link made it. Revoking that one revokes this.
    pub parent: Option<String>,
}

type Digest = [u8; 32];

#[derive(Default)]
pub struct Tokens {
    known: watch::Sender<HashMap<Digest, Token>>,
    /// Each sign-in link's end, and the token that asked for it.
    links: Mutex<HashMap<Digest, (Time, Option<Token>)>>,
    writing: tokio::sync::Mutex<()>,
}

fn is_live(token: &Token) -> bool {
    token.expires_at.is_none_or(|end| os::now() < end)
}

impl Tokens {
    pub async fn load(host: &Host) -> Self {
        // The owner's token still works, and is what a damaged store is looked into with.
        let stored = host.store().notes(NOTE, "").await.unwrap_or_else(|error| {
            tracing::error!("no named token works until a restart: {error}");
            Vec::new()
        });
        let read = |(key, body): (String, _)| {
            Some((hex::decode(key).ok()?.try_into().ok()?, serde_json::from_value(body).ok()?))
        };
        Self {
            known: watch::Sender::new(stored.into_iter().filter_map(read).collect()),
            ..Self::default()
        }
    }

    pub fn find(&self, digest: &Digest) -> Option<Token> {
        self.known.borrow().get(digest).filter(|token| is_live(token)).cloned()
    }

    pub fn is_valid(&self, token: &Token) -> bool {
        is_live(token) && self.known.borrow().values().any(|known| known == token)
    }

    /// Returns once the token is revoked or has expired.
    pub async fn end_of(&self, token: &Token) {
        let mut known = self.known.subscribe();
        while self.is_valid(token) {
            let left = token.expires_at.map(|end| end.since(os::now()).min(CLOCK_CHECK));
            let _ = tokio::time::timeout(left.unwrap_or(Duration::MAX), known.changed()).await;
        }
    }

    pub fn list(&self) -> Vec<Token> {
        let mut tokens: Vec<_> = self.known.borrow().values().cloned().collect();
        tokens.sort_by(|one, other| one.name.cmp(&other.name));
        tokens
    }

    /// Returns its secret, which is not kept.
    pub async fn add(&self, host: &Host, token: Token) -> Result<String> {
        let _one_at_a_time = self.writing.lock().await;
        self.drop_where(host, |known| !is_live(known)).await?;
        let known = self.list();
        if known.iter().any(|known| known.name == token.name) {
            return Err(Error::new(
                Code::NameTaken,
                format!("there is a token `{}` already", token.name),
            ));
        } else if known.len() >= MOST_TOKENS {
            return Err(Error::new(
                Code::LimitReached,
                format!("there are {MOST_TOKENS} tokens already"),
            ));
        } else if token
            .parent
            .as_ref()
            .is_some_and(|parent| known.iter().all(|known| known.name != *parent))
        {
            return Err(Error::new(
                Code::Unauthorized,
                "the token that made the link is no longer valid",
            ));
        }
        let secret = format!("htok_{}", os::random_hex(32)?);
        let key = digest(&secret);
        host.store().put_note(NOTE, &hex::encode(key), serde_json::to_value(&token).ok()).await?;
        self.known.send_modify(|known| drop(known.insert(key, token)));
        Ok(secret)
    }

    pub async fn revoke(&self, host: &Host, name: &str) -> Result<Token> {
        let _one_at_a_time = self.writing.lock().await;
        let known = self.list();
        let token = known.iter().find(|known| known.name == name).cloned();
        let token = token
            .ok_or_else(|| Error::new(Code::NotFound, format!("there is no token `{name}`")))?;
        let mut family = vec![name];
        while let Some(child) = known.iter().find(|known| {
            !family.contains(&&*known.name)
                && known.parent.as_deref().is_some_and(|parent| family.contains(&parent))
        }) {
            family.push(&child.name);
        }
        self.drop_where(host, |known| family.contains(&&*known.name)).await.map(|()| token)
    }

    /// They die in memory first, so that a store that cannot write keeps none alive.
    async fn drop_where(&self, host: &Host, is_gone: impl Fn(&Token) -> bool) -> Result<()> {
        let mut gone = Vec::new();
        self.known.send_modify(|known| {
            for (key, token) in known.iter_mut().filter(|(_, token)| is_gone(token)) {
                token.expires_at = Some(Time::default());
                gone.push((token.created_at, *key));
            }
        });
        // Children first: cut short, it leaves their maker to be revoked again.
        gone.sort_unstable();
        for (_, key) in gone.into_iter().rev() {
            host.store().put_note(NOTE, &hex::encode(key), None).await?;
            self.known.send_modify(|known| drop(known.remove(&key)));
        }
        Ok(())
    }

    fn links(&self) -> std::sync::MutexGuard<'_, HashMap<Digest, (Time, Option<Token>)>> {
        let mut links = os::lock(&self.links);
        links.retain(|_, (end, _)| os::now() < *end);
        links
    }

    /// A code that is good for one sign-in, and its end.
    pub fn open_link(&self, maker: Option<Token>) -> Result<(String, Time)> {
        let (code, end, mut links) = (os::random_hex(20)?, os::now() + LINK_LIFE, self.links());
        if links.len() >= OPEN_LINKS
            && let Some(oldest) = links.iter().min_by_key(|(_, link)| link.0).map(|(key, _)| *key)
        {
            links.remove(&oldest);
        }
        links.insert(digest(&code), (end, maker));
        Ok((code, end))
    }

    /// Uses a code up. Returns the token that made its link, if the owner did not.
    pub fn redeem(&self, code: &str) -> Result<Option<Token>> {
        let maker = self.links().remove(&digest(code)).map(|link| link.1);
        maker.filter(|maker| maker.as_ref().is_none_or(|maker| self.is_valid(maker))).ok_or_else(
            || {
                Error::new(Code::Unauthorized, "the sign-in link has been used, or has expired")
                    .with_hint("`hostler open` makes a new one")
            },
        )
    }
}
