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
        Ok(address) if address.ip().is_loopback() => Ok(Some(address)),
        Ok(_) => Err(D::Error::custom(format!("`{text}` is not a loopback address"))),
        Err(_) => {
            Err(D::Error::custom(format!("`{text}` is not an address such as \"127.0.0.1:7468\"")))
        }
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
