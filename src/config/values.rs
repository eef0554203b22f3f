//! Single values, as people type them.

use std::{net::SocketAddr, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

pub fn positive_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    let duration = crate::model::duration(from)?.filter(|duration| duration.as_millis() > 0);
    duration.ok_or_else(|| D::Error::custom("it must be longer than zero"))
}

pub fn size<'de, D: Deserializer<'de>>(from: D) -> Result<Option<u64>, D::Error> {
    let text = scalar(from)?;
    match text.trim().parse::<bytesize::ByteSize>().map(|size| size.as_u64()) {
        Ok(bytes) if bytes >= 1 << 20 => Ok(Some(bytes)),
        Ok(_) => Err(D::Error::custom(format!(
            "`{text}` is less than 1 MiB; give a unit, as in \"4GiB\""
        ))),
        Err(_) => {
            Err(D::Error::custom(format!("`{text}` is not a size such as \"512MiB\" or \"4GiB\"")))
        }
    }
}

pub fn listen<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = scalar(from)?;
    let port = text.strip_prefix("localhost:").unwrap_or(&text).parse::<u16>();
    match port.map(|port| SocketAddr::from(([127, 0, 0, 1], port))).or_else(|_| text.parse()) {
        Ok(address) => Ok(Some(address)),
        Err(_) => {
            Err(D::Error::custom(format!("`{text}` is not an address such as \"127.0.0.1:7468\"")))
        }
    }
}

/// A scheme, a host and a port, spelt as a browser's `Origin` header spells them.
pub fn origin<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let text = scalar(from)?.trim().trim_end_matches('/').to_lowercase();
    let usual_port = if text.starts_with("https://") { ":443" } else { ":80" };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
    match text.strip_prefix("https://").or(text.strip_prefix("http://")) {
        Some(host) if host.chars().all(is_plain) && !host.starts_with(':') => {
            Ok(Some(text.strip_suffix(usual_port).unwrap_or(&text).to_owned()))
        }
        _ => Err(D::Error::custom(format!(
            "`{text}` is not a URL with no path, such as \"https://agents.example.com\""
        ))),
    }
}

/// A string, or a number or boolean that was typed without its quotes.
pub fn scalar<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match toml::Value::deserialize(from)? {
        toml::Value::String(text) => Ok(text),
        other @ (toml::Value::Array(_) | toml::Value::Table(_)) => {
            Err(D::Error::custom(format!("expected a string, not this {}", other.type_str())))
        }
        other => Ok(other.to_string()),
    }
}
