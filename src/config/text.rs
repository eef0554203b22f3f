//! Text files as editors save them.

/// Decodes UTF-8 or UTF-16, and drops a byte order mark.
pub fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let unit: Option<fn([u8; 2]) -> u16> = match bytes.as_slice() {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, _, 0, ..] => Some(u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, 0, _, ..] => Some(u16::from_be_bytes),
        _ => None,
    };
    let mut text = match (unit, bytes.as_chunks()) {
        (Some(unit), (pairs, [])) => {
            let units: Vec<_> = pairs.iter().copied().map(unit).collect();
            String::from_utf16(&units).map_err(|_| "it is not valid UTF-16".to_owned())?
        }
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.iter().filter(|&&byte| byte == b'\n').count() + 1;
            format!("line {line} is not UTF-8; save it as UTF-8")
        })?,
    };
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

/// As [`decode`], and a file whose every line ends in CRLF, or in CR, gets plain newlines.
pub fn decode_typed(bytes: Vec<u8>) -> Result<String, String> {
    let text = decode(bytes)?;
    Ok(match text.matches('\n').count() {
        0 => text.replace('\r', "\n"),
        lines if lines == text.matches("\r\n").count() => text.replace("\r\n", "\n"),
        _ => text,
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn line_ends_are_made_plain_unless_they_are_mixed() {
        for (typed, read) in [("a\r\nb", "a\nb"), ("a\rb", "a\nb"), ("a\r\nb\n", "a\r\nb\n")] {
            assert_eq!(super::decode_typed(typed.into()).unwrap(), read);
        }
    }
}
