//! Finding the part of a file that a stretch of time is in, without reading the rest.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use memchr::memmem::Finder;

use super::lines::{Backwards, Forwards};
use super::{Window, files};

/// A clock that is set back by less than this hides no record.
const CLOCK_STEP: SignedDuration = SignedDuration::from_mins(1);
/// Halving ends when this many bytes are left.
const CLOSE_ENOUGH: u64 = 64 * 1024;
const WHOLE: Range<u64> = 0..u64::MAX;

/// A record's `timestamp` as written, which sorts as the time does.
pub(super) type Time = [u8; 24];

/// It comes before anything that a caller wrote.
pub(super) fn time_in(line: &[u8]) -> Option<Time> {
    const OPENS: &[u8] = br#""timestamp":""#;
    static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(OPENS));
    let at = FINDER.find(line)?;
    line[at + OPENS.len()..].first_chunk().copied()
}

pub(super) fn timestamp_in(line: &[u8]) -> Option<Timestamp> {
    str::from_utf8(&time_in(line)?).ok()?.parse().ok()
}

/// The whole lines that may be in `window`. That is all of a file whose times are seen to be out of
/// order, and of one that the gateway didn't name, which may be a pipe or several logs in one.
pub(super) fn part_within(path: &Path, window: Window) -> io::Result<Range<u64>> {
    if window == Window::default() || files::place(path).is_none() {
        return Ok(WHOLE);
    }
    let (window, mut lines) = (window.widened(CLOCK_STEP), Backwards::open(path)?);
    let length = lines.finished_length();
    let last = lines
        .next()
        .transpose()?
        .and_then(|line| timestamp_in(&line));
    // Damage at either end may be what is left of records of any time.
    let (Some((0, first)), Some(last)) = (record_after(path, 0)?, last) else {
        return Ok(WHOLE);
    };
    if first > last {
        return Ok(WHOLE);
    }
    if last < window.since || first > window.until {
        return Ok(0..0);
    }
    let all = Window {
        since: first,
        until: last,
    };
    let start = match window.since > first {
        true => close_in(path, length, all, window.since)?.map(|around| around.start),
        false => Some(0),
    };
    let end = match window.until < last {
        true => close_in(path, length, all, window.until)?.map(|around| around.end),
        false => Some(u64::MAX),
    };
    Ok(start.zip(end).map_or(WHOLE, |(start, end)| start..end))
}

/// The start and the time of the first record that begins after `offset`, or at 0.
pub(super) fn record_after(path: &Path, offset: u64) -> io::Result<Option<(u64, Timestamp)>> {
    let (mut lines, mut start) = (Forwards::open(path, offset)?, offset);
    while let Some(line) = lines.next()? {
        if let Some(time) = timestamp_in(line.text).filter(|_| offset == 0 || line.number > 1) {
            return Ok(Some((start, time)));
        }
        start += line.length;
    }
    Ok(None)
}

/// The lines among which the file's times pass `time`. `None` if they are out of order.
fn close_in(
    path: &Path,
    length: u64,
    mut times: Window,
    time: Timestamp,
) -> io::Result<Option<Range<u64>>> {
    let mut around = 0..length;
    while around.end - around.start > CLOSE_ENOUGH {
        let middle = record_after(path, around.start.midpoint(around.end))?;
        match middle.filter(|(start, _)| *start < around.end) {
            None => break,
            Some((_, found)) if !times.widened(CLOCK_STEP).contains(found) => return Ok(None),
            Some((start, found)) if found < time => (around.start, times.since) = (start, found),
            Some((start, found)) => (around.end, times.until) = (start, found),
        }
    }
    Ok(Some(around))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: u64 = 200;

    /// The numbers of the lines to read for `wanted`, in a file with a record at each of `minutes`.
    fn lines_to_read(minutes: impl Iterator<Item = i64>, wanted: Range<i64>) -> Range<u64> {
        let time = |minute: i64| Timestamp::from_second(minute * 60).unwrap();
        let line = |minute| {
            format!(
                "{:199}\n",
                format!(r#"{{"timestamp":"{:.3}"}}"#, time(minute))
            )
        };
        let dir = tempfile::tempdir().unwrap();
        let path = files::file_path(dir.path(), 0, 1);
        std::fs::write(&path, String::from_iter(minutes.map(line))).unwrap();
        let window = Window {
            since: time(wanted.start),
            until: time(wanted.end),
        };
        let part = part_within(&path, window).unwrap();
        part.start / LINE..part.end / LINE
    }

    #[test]
    fn little_is_read_of_a_long_file_and_nothing_of_one_outside_the_range() {
        let lines = lines_to_read(0..20_000, 7000..7010);
        assert!(
            (6600..=7000).contains(&lines.start) && (7011..7400).contains(&lines.end),
            "{lines:?}"
        );
        assert!(lines_to_read(0..100, 200..300).is_empty());
        assert!(lines_to_read(400..500, 200..300).is_empty());
    }

    #[test]
    fn a_file_whose_clock_is_seen_to_jump_back_is_read_whole() {
        let whole = 0..u64::MAX / LINE;
        assert_eq!(lines_to_read((500..600).chain(0..100), 510..520), whole);
        assert_eq!(lines_to_read((0..9000).chain(100..1000), 500..510), whole);
    }
}
