//! Card numbers, addresses, phone numbers and identity numbers.

use std::hint::black_box;
use std::ops::Range;
use std::sync::LazyLock;

use fearless_simd::{Level, dispatch};
use regex::Regex;

use super::built_in;

pub(super) const CARD: &str = "card";
pub(super) const FEWEST_CARD_DIGITS: usize = 13;

const BLOCK: usize = 32;

static CARDS: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?-u)\b[2-6]\d{3}(?:\d{9,15}|(?:[ -]\d{4}){3}|[ -]\d{6}[ -]\d{4,5})\b")
});
static EMAILS: LazyLock<Regex> =
    LazyLock::new(|| built_in(r"(?-u)[\w.%+-]+@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}\b"));
/// International, mainland Chinese mobile, and North American with its punctuation.
static PHONES: LazyLock<Regex> = LazyLock::new(|| {
    built_in(
        r"(?x-u) \+[1-9](?:[\x20-]?\(?\d\)?){7,14}\b
          | \b1[3-9]\d(?:\d{8}|[\x20-]\d{4}[\x20-]\d{4})\b
          | (?:\([2-9]\d\d\)\x20?|\b[2-9]\d\d[.-])\d{3}[.-]\d{4}\b",
    )
});
static NATIONAL_IDS: LazyLock<Regex> = LazyLock::new(|| {
    built_in(r"(?-u)\b(?:[0-8]\d\d-\d\d-\d{4}|[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dXx])\b")
});

pub(super) fn cards(text: &str, accept: fn(&str) -> bool, found: &mut dyn FnMut(Range<usize>)) {
    let mut from = 0;
    while let Some(run) = card_sized(text.as_bytes(), from) {
        from = run.end;
        numbers(&CARDS, text, run, accept, found);
    }
}

/// The next run of digits, spaces and dashes that could hold a card number, in text or in JSON.
pub(super) fn card_sized(text: &[u8], from: usize) -> Option<Range<usize>> {
    let inside = |byte: &u8| matches!(byte, b'0'..=b'9' | b' ' | b'-');
    let mut at = from;
    loop {
        at += card_start(text.get(at..)?)?;
        let start = at
            - text[from..at]
                .iter()
                .rev()
                .take_while(|byte| inside(byte))
                .count();
        let end = at + text[at..].iter().take_while(|byte| inside(byte)).count();
        let digits = text[start..end].iter().filter(|byte| byte.is_ascii_digit());
        // A time in milliseconds starts with 1, and no card number does. After `\u`, the digits may
        // belong to an escape.
        let is_time = || {
            text[start] == b'1'
                && text[start..end]
                    .trim_ascii_end()
                    .iter()
                    .all(u8::is_ascii_digit)
                && !text[start.saturating_sub(5)..start].contains(&b'\\')
        };
        if digits.count() >= FEWEST_CARD_DIGITS && !is_time() {
            return Some(start..end);
        }
        at = end;
    }
}

/// The first offset that has digits where a card number has them, however the number is grouped.
fn card_start(text: &[u8]) -> Option<usize> {
    const DIGITS_AT: [usize; 4] = [0, 5, 10, 12];
    // If the compiler sees that the lanes overlap, it shuffles bytes where it could load them.
    let lanes = DIGITS_AT.map(|at| black_box(text.get(at..).unwrap_or_default()));
    let blocks = lanes.map(|lane| lane.as_chunks().0);
    let plain = dispatch!(Level::new(), _ => plain_blocks(blocks)) * BLOCK;
    let has_digits = |start: &usize| DIGITS_AT.iter().all(|at| text[start + at].is_ascii_digit());
    (plain..lanes[3].len()).find(has_digits)
}

/// How many blocks come before the first place with a digit in every lane. The test has no branch,
/// so the compiler turns it into SIMD, for each instruction set that it is inlined under.
#[inline(always)]
fn plain_blocks([a, b, c, d]: [&[[u8; BLOCK]]; 4]) -> usize {
    for (index, (((a, b), c), d)) in a.iter().zip(b).zip(c).zip(d).enumerate() {
        let (mut at, mut any) = (0, false);
        while at < BLOCK {
            any |= ((a[at] ^ b'0').max(b[at] ^ b'0')).max((c[at] ^ b'0').max(d[at] ^ b'0')) <= 9;
            at += 1;
        }
        if any {
            return index;
        }
    }
    d.len()
}

/// Whether `number` has a card network's prefix and length, and passes the Luhn check.
pub(super) fn is_card(number: &str) -> bool {
    let digits = digits(number);
    let is_measure = number.contains(['.', 'e', 'E']);
    !is_measure && has_network(&digits) && passes_luhn(&digits)
}

/// A mistyped card number still reveals most of the real number.
pub(super) fn looks_like_card(number: &str) -> bool {
    let digits = digits(number);
    has_network(&digits) || passes_luhn(&digits)
}

fn has_network(digits: &[u8]) -> bool {
    matches!(
        (digits, digits.len()),
        (
            [4, ..]
                | [5, 1..=5, ..]
                | [2, 2..=7, ..]
                | [3, 5, ..]
                | [6, 0, 1, 1, ..]
                | [6, 4 | 5, ..],
            16
        ) | ([6, 2, ..], 16 | 19)
            | ([3, 4 | 7, ..], 15)
            | ([3, 0 | 6 | 8, ..], 14)
    )
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weighed = digits
        .iter()
        .rev()
        .enumerate()
        .map(|(position, &digit)| match position % 2 {
            0 => digit,
            _ => digit * 2 / 10 + digit * 2 % 10,
        });
    weighed.map(usize::from).sum::<usize>() % 10 == 0
}

pub(super) fn emails(text: &str, found: &mut dyn FnMut(Range<usize>)) {
    let is_file = |address: &str| {
        [".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"]
            .iter()
            .any(|end| address.ends_with(end))
    };
    let addresses = EMAILS
        .find_iter(text)
        .filter(|hit| !hit.as_str().starts_with("git@") && !is_file(hit.as_str()));
    addresses.for_each(|address| found(address.range()));
}

pub(super) fn phones(text: &str, found: &mut dyn FnMut(Range<usize>)) {
    numbers(&PHONES, text, 0..text.len(), |_| true, found);
}

pub(super) fn national_ids(text: &str, found: &mut dyn FnMut(Range<usize>)) {
    numbers(&NATIONAL_IDS, text, 0..text.len(), is_national_id, found);
}

fn is_national_id(number: &str) -> bool {
    if let [area, group, serial] = number.split('-').collect::<Vec<_>>()[..] {
        return !matches!(area, "000" | "666") && group != "00" && serial != "0000";
    }
    // ISO 7064 MOD 11-2, where X is ten.
    number.chars().fold(0, |sum, digit| {
        (sum * 2 + digit.to_digit(10).unwrap_or(10)) % 11
    }) == 1
}

/// Reports the accepted matches that aren't part of a UUID, a decimal or some longer code.
fn numbers(
    pattern: &Regex,
    text: &str,
    within: Range<usize>,
    accept: fn(&str) -> bool,
    found: &mut dyn FnMut(Range<usize>),
) {
    // One more character, to tell whether a word ends there.
    let searched = &text[..text.ceil_char_boundary(within.end + 1)];
    let mut from = within.start;
    while let Some(hit) = pattern.find_at(searched, from) {
        let before = text[..hit.start()].bytes().rev();
        let is_signed = hit.as_str().starts_with('+')
            && text[..hit.start()].ends_with(|c: char| c.is_ascii_alphanumeric());
        if accept(hit.as_str())
            && !is_signed
            && !goes_on(before)
            && !goes_on(text[hit.end()..].bytes())
        {
            found(hit.range());
            from = hit.end();
        } else {
            // The real number may start inside this match. Matches are short, so this stays linear.
            from = hit.start() + 1;
        }
    }
}

fn goes_on(mut beside: impl Iterator<Item = u8>) -> bool {
    match beside.next() {
        Some(b'.') => beside.next().is_some_and(|byte| byte.is_ascii_digit()),
        Some(b'-') => beside.take(4).filter(u8::is_ascii_hexdigit).count() == 4,
        _ => false,
    }
}

fn digits(number: &str) -> Vec<u8> {
    number
        .bytes()
        .filter(u8::is_ascii_digit)
        .map(|digit| digit - b'0')
        .collect()
}
