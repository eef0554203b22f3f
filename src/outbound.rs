//! The client for the requests that Hostler itself makes.

use std::time::Duration;

use reqwest::{Client, redirect::Policy};
use url::{Host, Url};

/// It follows no redirect, which would take a token elsewhere, and uses no proxy for this machine.
pub fn client_for(url: &Url) -> reqwest::Result<Client> {
    builder_for(url).build()
}

pub fn builder_for(url: &Url) -> reqwest::ClientBuilder {
    #[allow(
        deprecated,
        reason = "it has no post-quantum key exchange, but aws-lc takes minutes to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client =
        Client::builder().redirect(Policy::none()).connect_timeout(Duration::from_secs(10));
    if is_local(url) {
        client = client.no_proxy();
    }
    // Reading the system's certificates takes longer than a whole local command.
    if url.scheme() != "https" {
        client = client.tls_certs_only([]);
    }
    client
}

pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        None => false,
    }
}

/// The deepest cause, which has the reason and not the URL.
pub fn cause_of(error: &reqwest::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}
