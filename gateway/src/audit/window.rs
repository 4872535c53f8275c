//! The stretch of time that a search covers, from what people type.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Window {
    pub(crate) since: Timestamp,
    pub(crate) until: Timestamp,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            since: Timestamp::MIN,
            until: Timestamp::MAX,
        }
    }
}

impl Window {
    /// A whole day, or one moment. A text that names no zone is in that of `now`.
    pub(crate) fn parse(text: &str, now: &ZonedDateTime) -> Result<Self, String> {
        let text = text.trim();
        let read = match text.strip_suffix("UTC").or(text.strip_suffix("utc")) {
            Some(rest) => Self::read(rest.trim_end(), &now.with_time_zone(TimeZone::UTC)),
            None => Self::read(text, now),
        };
        read.ok_or_else(|| {
            format!(
                "`{text:.64}` is not a time: write it as in `2027-03-02`, `2027-03-02 14:30`, \
                 `2027-03-02T14:30+01:00`, `yesterday`, `tuesday 14:30`, `24h` or `7d`"
            )
        })
    }

    /// From the start of `since` to the end of `until`.
    pub(crate) fn spanning(since: Option<Self>, until: Option<Self>) -> Result<Self, String> {
        let (since, until) = (
            since.unwrap_or_default().since,
            until.unwrap_or_default().until,
        );
        match since <= until {
            true => Ok(Self { since, until }),
            false => Err(format!(
                "`since` ({since:.0}) is later than `until` ({until:.0})"
            )),
        }
    }

    pub(crate) fn start(&self) -> Option<Timestamp> {
        Some(self.since).filter(|since| *since != Timestamp::MIN)
    }

    pub(crate) fn end(&self) -> Option<Timestamp> {
        Some(self.until).filter(|until| *until != Timestamp::MAX)
    }

    pub(super) fn contains(&self, time: Timestamp) -> bool {
        (self.since..=self.until).contains(&time)
    }

    pub(super) fn widened(&self, by: SignedDuration) -> Self {
        Self {
            since: self.since.checked_sub(by).unwrap_or(Timestamp::MIN),
            until: self.until.checked_add(by).unwrap_or(Timestamp::MAX),
        }
    }

    fn read(text: &str, now: &ZonedDateTime) -> Option<Self> {
        if let Some(day) = day(text, now) {
            let day = day.to_zoned_datetime(now.time_zone().clone()).ok()?;
            return Some(Self {
                since: day.start_of_day().ok()?.timestamp(),
                until: day.end_of_day().ok()?.timestamp(),
            });
        }
        moment(text, now).map(|at| Self {
            since: at,
            until: at,
        })
    }
}

/// A weekday is the last one before today.
fn day(text: &str, now: &ZonedDateTime) -> Option<Date> {
    let (today, word) = (now.date(), text.to_ascii_lowercase());
    match word.strip_prefix("last ").unwrap_or(&word) {
        "today" => Some(today),
        "yesterday" => today.yesterday().ok(),
        // jiff would also take a date with a time, and drop the time.
        date if date.starts_with(|it: char| it.is_ascii_digit()) => {
            date.parse().ok().filter(|_| date.len() <= 10)
        }
        name => {
            let mut week = today.series(Span::new().days(-1)).skip(1).take(7);
            let full = |day: &Date| day.strftime("%A").to_string().to_ascii_lowercase();
            week.find(|day| name.len() >= 3 && full(day).starts_with(name))
        }
    }
}

fn moment(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if text.eq_ignore_ascii_case("now") {
        return Some(now.timestamp());
    }
    if text.ends_with(']') {
        return text.parse().ok().as_ref().map(ZonedDateTime::timestamp);
    }
    if !text.contains(':') {
        let ago = text.parse::<Span>().ok()?.abs();
        return now
            .checked_sub(ago)
            .ok()
            .as_ref()
            .map(ZonedDateTime::timestamp);
    }
    // `date` and git put a space before the offset.
    if let Ok(exact) = text.replace(" +", "+").replace(" -", "-").parse() {
        return Some(exact);
    }
    let (date, time) = match text.rsplit_once([' ', 'T']) {
        Some((date, time)) => (day(date.trim_end(), now)?, time),
        None => (now.date(), text),
    };
    // jiff would drop an offset here, and wants two digits for the hour.
    let is_bare = |byte: u8| byte.is_ascii_digit() || b":.".contains(&byte);
    let zero = if time.find(':') == Some(1) { "0" } else { "" };
    let time: Time = (time.bytes().all(is_bare).then(|| format!("{zero}{time}"))?)
        .parse()
        .ok()?;
    now.time_zone().to_timestamp(date.to_datetime(time)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a Thursday in a zone that is an hour ahead, and two from the last Sunday of March.
    fn parse(text: &str) -> Result<Window, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now: Timestamp = "2026-12-31T12:00Z".parse().unwrap();
        Window::parse(text, &now.to_zoned_datetime(zone))
    }

    #[test]
    fn a_day_is_all_of_that_day_in_the_readers_zone() {
        for (text, first, hours) in [
            ("2026-12-29", "2026-12-28T23:00Z", 24),
            ("2026-12-29 UTC", "2026-12-29T00:00Z", 24),
            ("Last Tuesday", "2026-12-28T23:00Z", 24),
            ("tue", "2026-12-28T23:00Z", 24),
            ("thursday", "2026-12-23T23:00Z", 24),
            ("yesterday", "2026-12-29T23:00Z", 24),
            ("2026-03-29", "2026-03-28T23:00Z", 23),
        ] {
            let Window { since, until } = parse(text).unwrap();
            let length = SignedDuration::from_hours(hours) - SignedDuration::from_nanos(1);
            assert_eq!(
                (since, until.duration_since(since)),
                (first.parse().unwrap(), length),
                "{text}"
            );
        }
    }

    #[test]
    fn a_time_is_one_moment_in_its_own_zone_or_else_the_readers() {
        for (text, expected) in [
            ("2026-12-29T14:30:05.250Z", "2026-12-29T14:30:05.25Z"),
            ("2026-12-29 14:30 -0500", "2026-12-29T19:30Z"),
            ("2026-12-29T14:30", "2026-12-29T13:30Z"),
            ("2026-12-29 14:30 UTC", "2026-12-29T14:30Z"),
            ("Tuesday 9:05", "2026-12-29T08:05Z"),
            ("09:05", "2026-12-31T08:05Z"),
            ("24h", "2026-12-30T12:00Z"),
            ("7d", "2026-12-24T12:00Z"),
            ("2 weeks ago", "2026-12-17T12:00Z"),
            ("now", "2026-12-31T12:00Z"),
        ] {
            let at = expected.parse().unwrap();
            assert_eq!(
                parse(text),
                Ok(Window {
                    since: at,
                    until: at
                }),
                "{text}"
            );
        }
    }

    #[test]
    fn what_could_be_misread_is_refused() {
        for text in [
            "",
            "7",
            "2026",
            "t",
            "12/29/2026",
            "2026-02-30",
            "14:30+02:00",
            "99999y",
            "9:5é",
        ] {
            assert!(parse(text).unwrap_err().contains("is not a time"), "{text}");
        }
    }
}
