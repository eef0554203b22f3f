//! What the user types or points at, as values for the API.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{Timestamp, ToSpan, ZonedDateTime, civil};
use serde_json::Value;

use crate::{
    config::text,
    model::{
        Block, Code, Context, Environment, Error, Media, Prompt, Resource, Result, Time, limits,
        parse_duration,
    },
    os::disk::expand_home,
};

/// The image types that models take.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

fn read(source: impl Read, what: &str, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = source.take(limit as u64 + 1).read_to_end(&mut bytes);
    match read.map_err(|error| Error::invalid(format!("{what} cannot be read: {error}")))? {
        length if length > limit => {
            Err(Error::new(Code::TooLarge, format!("{what} is over the limit of {limit} bytes")))
        }
        _ => Ok(bytes),
    }
}

fn read_file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let file = File::open(path)
        .map_err(|error| Error::invalid(format!("{name} cannot be read: {error}")))?;
    read(file, &name, limit)
}

fn decode(bytes: Vec<u8>, what: &str) -> Result<String> {
    text::decode_typed(bytes).map_err(|why| Error::invalid(format!("{what}: {why}")))
}

/// The text of a file, or of standard input for `-`.
pub fn description(path: &Path) -> Result<String> {
    // In UTF-16 it is twice as long.
    let (what, limit) = ("the description", 2 * limits::DESCRIPTION_BYTES);
    let bytes = match path == Path::new("-") {
        true => read(std::io::stdin(), what, limit)?,
        false => read_file(&expand_home(path), limit)?,
    };
    Ok(decode(bytes, what)?.replace("\r\n", "\n"))
}

/// None if nothing was typed or attached.
pub fn prompt(typed: Option<String>, attachments: &[PathBuf]) -> Result<Option<Prompt>> {
    let text = match typed.as_deref() {
        None if attachments.is_empty() => return Ok(None),
        Some("-") => {
            decode(read(std::io::stdin(), "the prompt", limits::PROMPT_BYTES)?, "the prompt")?
        }
        _ => typed.unwrap_or_default(),
    };
    let mut prompt = Prompt::from(text);
    prompt.0.retain(|block| !matches!(block, Block::Text { text } if text.trim().is_empty()));
    for path in attachments {
        prompt.0.push(attachment(&expand_home(path))?);
    }
    prompt.check().map(|()| Some(prompt))
}

fn attachment(path: &Path) -> Result<Block> {
    let bytes = read_file(path, limits::PROMPT_BYTES)?;
    let mime_type = mime_guess::from_path(path).first_raw();
    let media =
        |mime_type: &str| Media { data: STANDARD.encode(&bytes), mime_type: mime_type.to_owned() };
    let uri = std::path::absolute(path).ok().and_then(|path| url::Url::from_file_path(path).ok());
    let uri = uri.map(String::from).unwrap_or_default();
    let text = || text::decode(bytes.clone()).ok().filter(|text| !text.contains('\0'));
    Ok(match (mime_type, text()) {
        (Some(mime_type), _) if IMAGE_TYPES.contains(&mime_type) => Block::Image(media(mime_type)),
        // A name is a poor guide to text: `.ts` is registered as video.
        (_, Some(text)) => Block::Resource {
            resource: Resource { uri, mime_type: None, text: Some(text), blob: None },
        },
        (Some(mime_type), None) if mime_type.starts_with("audio/") => {
            Block::Audio(media(mime_type))
        }
        (_, None) => {
            let Media { data, mime_type } = media(mime_type.unwrap_or("application/octet-stream"));
            Block::Resource {
                resource: Resource {
                    uri,
                    mime_type: Some(mime_type),
                    text: None,
                    blob: Some(data),
                },
            }
        }
    })
}

/// The JSON object given to `flag`, inline or as `@FILE`. An error never quotes it: it may be secret.
pub fn object(flag: &str, typed: Option<&str>) -> Result<Option<Context>> {
    let Some(typed) = typed else { return Ok(None) };
    let (what, json) = match typed.strip_prefix('@') {
        Some(path) => {
            let bytes = read_file(&expand_home(Path::new(path)), 4 * limits::CONTEXT_BYTES)?;
            (path, decode(bytes, path)?)
        }
        None => (flag, typed.to_owned()),
    };
    let hint = format!("write it as {flag} '{{\"key\": \"value\"}}', or as {flag} @FILE");
    match serde_json::from_str(&json) {
        Ok(Value::Object(object)) => Ok(Some(object)),
        Ok(_) => Err(Error::invalid(format!("{what} is not a JSON object")).with_hint(hint)),
        Err(error) => {
            Err(Error::invalid(format!("{what} is not valid JSON: {error}")).with_hint(hint))
        }
    }
}

/// `NAME=VALUE`, or `NAME` for its value here.
pub fn variables(typed: &[String]) -> Result<Environment> {
    let variable = |typed: &String| match typed.split_once('=') {
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
        None => match std::env::var(typed) {
            Ok(value) => Ok((typed.clone(), value)),
            Err(_) => Err(Error::invalid(format!("--env {typed}: that variable is not set here"))),
        },
    };
    typed.iter().map(variable).collect::<Result<_>>().map(Environment)
}

/// The next 15:30 or 3pm, a duration from now, or a date and time.
pub fn time(typed: &str, now: &ZonedDateTime) -> Result<Time> {
    let typed = typed.trim();
    let local = |at: civil::DateTime| {
        at.to_zoned_datetime(now.time_zone().clone()).ok().map(|at| at.timestamp())
    };
    let clock = || {
        let compact = typed.replace(' ', "");
        let time = ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I%p"]
            .iter()
            .find_map(|form| civil::Time::strptime(form, &compact).ok())?;
        let today = now.date().to_datetime(time);
        local(today)
            .filter(|at| *at > now.timestamp())
            .or_else(|| local(today.checked_add(1.day()).ok()?))
    };
    // A bare number could be an hour of the day, so it is not taken for seconds.
    let duration = || {
        let typed = typed.trim_start_matches("in ").trim_start_matches('+');
        parse_duration(typed).ok().filter(|_| typed.parse::<f64>().is_err())
    };
    let moment =
        typed.parse::<Timestamp>().ok().or_else(clock).or_else(|| local(typed.parse().ok()?));
    moment.map(Time::from).or_else(|| Some(Time::from(now.timestamp()) + duration()?)).ok_or_else(
        || {
            Error::invalid(format!("`{typed}` is not a time"))
                .with_hint("write 15:30, 3pm, 2h or 2027-01-31 09:00")
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_the_local_zone() {
        let zone = jiff::tz::TimeZone::fixed(jiff::tz::offset(2));
        let now = ZonedDateTime::new("2026-12-25T10:00:00Z".parse().unwrap(), zone);
        for (typed, expected) in [
            ("15:30", "2026-12-25T13:30"),
            ("9:05", "2026-12-26T07:05"),
            ("3 PM", "2026-12-25T13:00"),
            ("3:15pm", "2026-12-25T13:15"),
            ("in 1h 30m", "2026-12-25T11:30"),
            ("2027-01-31 09:00", "2027-01-31T07:00"),
            ("2027-01-31T09:00:00Z", "2027-01-31T09:00"),
        ] {
            assert_eq!(&time(typed, &now).unwrap().to_string()[..16], expected, "{typed}");
        }
        assert!(time("15", &now).is_err());
    }
}
