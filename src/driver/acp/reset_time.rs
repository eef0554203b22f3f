//! Finds when a usage limit resets in a message meant for people.

use std::time::Duration;

use jiff::{Timestamp, ToSpan, ZonedDateTime, civil, tz::TimeZone};

use crate::model::Time;

const LEADS: [&str; 5] = ["again", "retry", "resets", "reset", "until"];
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
/// A clock time in such a message has its seconds cut off.
const ROUNDING: Duration = Duration::from_secs(60);

/// Reads "try again in 2 hours 5 minutes", "try again at Dec 28th, 2026 7:59 AM",
/// "resets 3pm (Europe/Paris)", an RFC 3339 time, or "limit reached|1798200000".
pub fn find(message: &str, now: Time, zone: &TimeZone) -> Option<Time> {
    if let Some(seconds) = message.rsplit_once('|').and_then(|(_, end)| end.trim().parse().ok()) {
        return Timestamp::from_second(seconds).ok().map(Time::from);
    }
    let words: Vec<_> =
        message.split_whitespace().map(|word| word.trim_end_matches([',', '.'])).collect();
    let leads = (0..words.len())
        .filter(|&at| LEADS.iter().any(|lead| lead.eq_ignore_ascii_case(words[at])));
    leads.into_iter().find_map(|lead| {
        let rest = &words[lead + 1..words.len().min(lead + 9)];
        let stamp = rest.iter().find_map(|word| word.parse::<Timestamp>().ok()).map(Time::from);
        stamp.or_else(|| after_duration(rest, now)).or_else(|| at_clock_time(rest, now, zone))
    })
}

fn after_duration(words: &[&str], now: Time) -> Option<Time> {
    let ["in" | "after", words @ ..] = words else { return None };
    let words: Vec<_> = words.iter().copied().filter(|word| *word != "and").collect();
    let longest = (1..=words.len())
        .rev()
        .find_map(|end| humantime::parse_duration(&words[..end].concat()).ok());
    Some(now + longest?)
}

fn at_clock_time(words: &[&str], now: Time, zone: &TimeZone) -> Option<Time> {
    let named = |word: &&str| TimeZone::get(word.strip_prefix('(')?.strip_suffix(')')?).ok();
    let today = ZonedDateTime::new(
        now.timestamp(),
        words.iter().find_map(named).unwrap_or_else(|| zone.clone()),
    );
    let words: Vec<_> = words.iter().map(|word| word.to_lowercase()).collect();
    let (at, time) = (0..words.len()).find_map(|at| Some((at, clock(&words[at..])?)))?;
    let on = |date: civil::Date| {
        date.to_datetime(time).to_zoned_datetime(today.time_zone().clone()).ok()
    };
    let moment = |zoned: ZonedDateTime| Time::from(zoned.timestamp()) + ROUNDING;
    let month = (0..at).find_map(|index| {
        Some((index, MONTHS.iter().position(|month| words[index].starts_with(month))?))
    });
    let (date, step) = match month {
        None => (today.date(), 1.day()),
        Some((index, month)) => {
            let day = words[index + 1].trim_end_matches(char::is_alphabetic).parse().ok()?;
            let year = words[index + 2..]
                .first()
                .and_then(|word| word.parse().ok())
                .filter(|year| *year > 2000);
            let date = civil::Date::new(year.unwrap_or(today.year()), month as i8 + 1, day).ok()?;
            (date, i16::from(year.is_none()).years())
        }
    };
    let first = moment(on(date)?);
    if first > now { Some(first) } else { on(date.checked_add(step).ok()?).map(moment) }
}

/// "3pm", "3:30pm" or "8:59 am" at the start of `words`.
fn clock(words: &[String]) -> Option<civil::Time> {
    let joined = words.iter().take(2).map(String::as_str).collect::<String>();
    let (digits, half) = joined.split_at(joined.find(|c: char| !c.is_ascii_digit() && c != ':')?);
    let (hour, minute) = digits.split_once(':').unwrap_or((digits, "0"));
    let hour = hour.parse::<i8>().ok().filter(|hour| (1..=12).contains(hour))? % 12;
    let afternoon = [("am", 0), ("pm", 12)].into_iter().find(|(name, _)| half.starts_with(name))?.1;
    civil::Time::new(hour + afternoon, minute.parse().ok()?, 0, 0).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_ways_that_agents_name_a_reset() {
        let now = Time::from("2026-12-25T10:00:00Z".parse::<Timestamp>().unwrap());
        for (message, expected) in [
            ("Upgrade or try again at 11:59 AM.", Some("2026-12-25T12:00")),
            ("try again at 8:59 AM.", Some("2026-12-26T09:00")),
            ("try again at Dec 28th, 2026 7:59 PM.", Some("2026-12-28T20:00")),
            ("You've hit your limit · resets 3pm (UTC)", Some("2026-12-25T15:01")),
            ("resets Jan 2, 12:30am (UTC)", Some("2027-01-02T00:31")),
            ("Try again in 2 hours and 5 minutes, or upgrade.", Some("2026-12-25T12:05")),
            ("Please retry in 90.5s.", Some("2026-12-25T10:01:30.5")),
            ("limit resets at 2026-12-25T18:00:00+01:00", Some("2026-12-25T17:00")),
            ("usage limit reached|1798200000", Some("2026-12-25T12:00")),
            ("Rate limit exceeded. Try again later.", None),
        ] {
            let found = find(message, now, &TimeZone::UTC).map(|time| time.to_string());
            let start = found.as_deref().map(|found| &found[..expected.map_or(0, str::len)]);
            assert_eq!(start, expected, "{message}");
        }
    }
}
