//! Run credentials. Which ones are valid is known only in memory, so a stop revokes one without
//! any write, and a restart revokes all until their keepers have answered.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
};

use sha2::{Digest, Sha256};
use tokio::sync::watch;

use crate::{
    authority::Scope,
    home::Home,
    host::Host,
    model::{Result, record::Header},
    os::{self, lock},
};

pub const CREDENTIAL_VARIABLE: &str = "HOSTLER_CREDENTIAL";

#[derive(Clone, Default)]
pub struct Credentials(Arc<Mutex<HashMap<String, Scope>>>, watch::Sender<()>);

/// A credential is valid for as long as its grant exists.
pub struct Grant {
    credentials: Credentials,
    hash: String,
}

impl Grant {
    pub fn hash(&self) -> &str {
        &self.hash
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        lock(&self.credentials.0).remove(&self.hash);
        self.credentials.1.send_replace(());
    }
}

impl Credentials {
    pub fn len(&self) -> usize {
        lock(&self.0).len()
    }

    pub fn grant(&self, hash: &str, session: &Header) -> Grant {
        let hash = hash.to_owned();
        let scope = Scope {
            session: session.id.clone(),
            workspace: session.workspace.id.clone(),
            node: session.workspace.node.clone(),
            hash: hash.clone(),
        };
        lock(&self.0).insert(hash.clone(), scope);
        Grant { credentials: self.clone(), hash }
    }
}

/// A new credential for a run that has this `home`, and the hash by which it is stored.
pub fn mint(home: &Path) -> Result<(String, String)> {
    let secret = Home::credential_prefix_in(home) + &os::random_hex(32)?;
    let hash = hash_of(&secret);
    Ok((secret, hash))
}

fn hash_of(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

impl Host {
    /// The scope of a run's `HOSTLER_CREDENTIAL`; none once that run has begun to close.
    pub fn authenticate(&self, credential: &str) -> Option<Scope> {
        lock(&self.shared.credentials.0).get(&hash_of(credential)).cloned()
    }

    /// Whether the credential that `scope` came from is still valid.
    pub fn is_valid(&self, scope: &Scope) -> bool {
        lock(&self.shared.credentials.0).contains_key(&scope.hash)
    }

    /// Returns once that credential is no longer valid.
    pub async fn revocation(&self, scope: &Scope) {
        let _ = self.shared.credentials.1.subscribe().wait_for(|()| !self.is_valid(scope)).await;
    }
}
