//! When the environment and MCP servers that come with a request become the session's: only once
//! the request is accepted, so a refused one changes nothing.

use super::{Caller, Effect, Machine};
use crate::model::{Result, Secrets};

impl Machine {
    /// Gives a recovered machine the values that this host still has for the session.
    pub fn with_secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Holds a request's values until the request is accepted or answered.
    pub(super) fn offer_secrets(&mut self, caller: Caller, offered: Secrets) -> Result<()> {
        if !offered.is_empty() {
            self.secrets.clone().with(&offered).variables.check()?;
            self.offers.push((caller, offered));
        }
        Ok(())
    }

    pub(super) fn take_offer(&mut self, caller: Option<Caller>) -> Secrets {
        let mut offers = self.offers.extract_if(.., |offer| Some(offer.0) == caller);
        offers.next().map(|offer| offer.1).unwrap_or_default()
    }

    pub(super) fn accept_offer(&mut self, caller: Caller) {
        let offered = self.take_offer(Some(caller));
        self.keep_secrets(&offered);
    }

    pub(super) fn keep_secrets(&mut self, accepted: &Secrets) {
        if !accepted.is_empty() {
            self.session.launch.add(accepted);
            self.secrets = std::mem::take(&mut self.secrets).with(accepted);
            self.effects.push(Effect::KeepSecrets(self.secrets.clone()));
        }
    }

    /// Drops the values of the requests that this step has answered without accepting.
    pub(super) fn drop_refused_offers(&mut self) {
        for effect in &self.effects {
            if let Effect::Reply(caller, _) = effect {
                self.offers.retain(|offer| offer.0 != *caller);
            }
        }
    }

    /// The MCP servers that the session was given, and that a restart has lost.
    pub(super) fn lost_mcp_servers(&self) -> Option<String> {
        let names = &self.session.launch.mcp_servers;
        let are_lost = self.secrets.mcp_servers.is_none() && !names.is_empty();
        are_lost.then(|| names.iter().cloned().collect::<Vec<_>>().join(", "))
    }
}
