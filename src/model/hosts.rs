//! The hosts that a sandbox may connect to.

use core::net::{IpAddr, Ipv4Addr};
use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{Error, Result, head, limits};

/// The hosts that a session's sandbox may connect to, by who has allowed them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct AllowedHosts {
    /// Allowed by a person, for the sessions of its workspace.
    pub session: Vec<String>,
    /// Allowed by a person, for every sandbox of its project.
    pub project: Vec<String>,
    /// From `allow_hosts` in `.hostler.toml` and in `config.toml`.
    pub configured: Vec<String>,
    /// Its agents' providers, and the common package registries.
    pub default: Vec<String>,
}

/// A change to the hosts that a person has allowed. Each is `HOST` or `HOST:PORT`.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ChangeHosts {
    /// To add.
    pub allow: Vec<String>,
    /// Add them for the whole project, and not for the session alone.
    pub project: bool,
    /// To take away, from both the session and the project.
    pub remove: Vec<String>,
}

/// An entry of an allow-list: a name, `*.` and a domain, `*` or an address, with one port or all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct HostRule {
    host: String,
    port: Option<u16>,
}

/// What a program in a sandbox wants to connect to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
}

/// The one spelling of a name or an address, if it is either.
fn canonical(host: &str) -> Option<String> {
    let bare = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(host);
    if let Ok(address) = bare.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_letter);
    (name.len() <= 253 && name.split('.').all(is_label)).then_some(name)
}

fn is_loopback(host: &str) -> bool {
    matches!(host, "localhost" | "127.0.0.1" | "::1")
}

/// Whether an address is on the internet, and not on this machine or a network of its own.
pub(crate) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_reserved = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(is_reserved
                || address.is_private()
                || address.is_loopback()
                || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that they contain.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

impl Endpoint {
    #[cfg(any(test, all(feature = "cli", target_os = "linux")))]
    pub fn new(host: &str, port: u16) -> Option<Self> {
        canonical(host).filter(|_| port > 0).map(|host| Self { host, port })
    }

    /// Whether it names this machine or a private address outright.
    pub fn is_private(&self) -> bool {
        is_loopback(&self.host) || self.host.parse().is_ok_and(|address| !is_public(address))
    }

    pub fn is_in<'a>(&self, rules: impl IntoIterator<Item = &'a HostRule>) -> bool {
        rules.into_iter().any(|rule| rule.covers(self))
    }
}

impl HostRule {
    pub fn covers(&self, to: &Endpoint) -> bool {
        let is_host = match self.host.strip_prefix('*') {
            // A private address has to be listed itself.
            Some(domain) => to.host.ends_with(domain) && !to.is_private(),
            None => self.host == to.host || (is_loopback(&self.host) && is_loopback(&to.host)),
        };
        is_host && self.port.is_none_or(|port| port == to.port)
    }

    /// The port, if it names one on this machine's loopback.
    pub fn loopback_port(&self) -> Option<u16> {
        self.port.filter(|_| is_loopback(&self.host))
    }

    pub fn parse_all(texts: &[impl AsRef<str>]) -> Result<Vec<Self>> {
        if texts.len() > limits::HOSTS {
            return Err(Error::invalid(format!("at most {} hosts can be allowed", limits::HOSTS)));
        }
        texts.iter().map(|text| text.as_ref().parse()).collect()
    }
}

impl FromStr for HostRule {
    type Err = Error;

    /// A URL stands for its host and its port.
    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (authority, usual_port) = match text.trim().split_once("://") {
                Some((scheme, rest)) => {
                    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
                    let ports = [("http", 80), ("https", 443)].into_iter();
                    let mut usual = ports.filter(|it| scheme.eq_ignore_ascii_case(it.0));
                    (authority, Some(usual.next()?.1))
                }
                None => (text.trim().trim_end_matches('/'), None),
            };
            let (host, port) = match authority.rsplit_once(':') {
                Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
                    (host, Some(port.parse().ok().filter(|port| *port > 0)?))
                }
                _ => (authority, usual_port),
            };
            let host = match host.strip_prefix("*.") {
                _ if host == "*" => host.to_owned(),
                Some(domain) => format!("*.{}", canonical(domain)?),
                None => canonical(host)?,
            };
            Some(Self { host, port })
        };
        parse().ok_or_else(|| {
            Error::invalid(format!("{:?} is not a host", head(text, 80))).with_hint(
                "write one name or address in ASCII, as in `pypi.org`, `*.example.com` or `localhost:5432`",
            )
        })
    }
}

impl TryFrom<String> for HostRule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let explain =
            |error: Error| format!("{}; {}", error.message, error.hint.unwrap_or_default());
        text.parse().map_err(explain)
    }
}

impl From<HostRule> for String {
    fn from(rule: HostRule) -> Self {
        rule.to_string()
    }
}

impl From<Endpoint> for HostRule {
    fn from(Endpoint { host, port }: Endpoint) -> Self {
        Self { host, port: Some(port) }
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) if self.host.contains(':') => write!(formatter, "[{}]:{port}", self.host),
            Some(port) => write!(formatter, "{}:{port}", self.host),
            None => formatter.write_str(&self.host),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        HostRule::from(self.clone()).fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(rule: &str, host: &str, port: u16) -> bool {
        rule.parse::<HostRule>().unwrap().covers(&Endpoint::new(host, port).unwrap())
    }

    #[test]
    fn a_rule_is_read_as_people_type_it() {
        for (typed, read) in [
            (" PyPI.org. ", "pypi.org"),
            ("pypi.org/", "pypi.org"),
            ("https://me:pw@pypi.org/simple?a=b", "pypi.org:443"),
            ("HTTP://127.0.0.1:4000/v1", "127.0.0.1:4000"),
            ("*.Example.com:8443", "*.example.com:8443"),
            ("[0:0::1]:80", "[::1]:80"),
            ("fd00::1", "fd00::1"),
            ("::ffff:10.0.0.1", "10.0.0.1"),
        ] {
            assert_eq!(typed.parse::<HostRule>().unwrap().to_string(), read);
        }
        let wrong = ["", "a b", "a,b", "a:0", "a:65536", "a:", "a..b", "a.*", "*a", "bücher.de"];
        for typed in wrong.into_iter().chain(["10.0.0.0/8", "pypi.org/simple", "ftp://a"]) {
            assert!(typed.parse::<HostRule>().is_err(), "{typed}");
        }
    }

    #[test]
    fn a_rule_covers_only_what_it_names() {
        assert!(covers("pypi.org", "PYPI.org.", 8080) && !covers("pypi.org:443", "pypi.org", 80));
        assert!(
            !covers("pypi.org", "evil-pypi.org", 443) && !covers("pypi.org", "a.pypi.org", 443)
        );
        assert!(covers("*.pypi.org", "a.b.pypi.org", 443));
        assert!(!covers("*.pypi.org", "pypi.org", 443) && !covers("*.pypi.org", "xpypi.org", 443));
        assert!(covers("localhost:80", "127.0.0.1", 80) && !covers("localhost", "127.0.0.2", 80));
        assert!(covers("*", "example.com", 22) && covers("*", "1.1.1.1", 443));
        for private in ["localhost", "127.0.0.1", "10.0.0.1", "169.254.169.254", "[::1]"] {
            assert!(!covers("*", private, 80) && !covers("*.1", private, 80), "{private}");
            assert!(covers(private, private, 80));
        }
    }

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        let private = "0.0.0.0 0.1.2.3 127.8.8.8 10.1.1.1 172.16.0.1 172.31.255.255 192.168.0.1 \
                       169.254.169.254 100.64.0.1 100.100.100.200 192.0.0.192 198.18.0.1 224.0.0.1 \
                       255.255.255.255 :: ::1 fe80::1 fd00:ec2::254 fec0::1 ff02::1 ::ffff:127.0.0.1 \
                       ::127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1::";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["1.1.1.1", "172.32.0.1", "100.128.0.1", "2606:4700::1", "64:ff9b::101:101"]
        {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
