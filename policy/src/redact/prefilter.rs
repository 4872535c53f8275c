//! A quick scan for the places where a full search could find something. Nearly all text has none.
//!
//! The prefilter reads text or JSON, even JSON inside JSON, without decoding it. It may report a
//! place that holds nothing, but it never misses a place that holds something.

use std::ops::Range;

use regex::bytes::Regex;

use super::personal;

/// An escaped ASCII character could be part of any clue. The exceptions are `"&'<>`, which encoders
/// escape for HTML's sake and which are part of no clue.
const ESCAPED_ASCII: &str = r"\\u00(?:2[^267]|3[^ce]|[4-7])";

/// A long text is scanned about this much at a time, so that its lower-case copy stays in the cache.
const PIECE: usize = 32 << 10;

/// A clue is how a secret starts. Clues are in lower case: with one spelling of each, `regex` finds
/// them all with SIMD.
///
/// `regex` looks for only as many bytes as are fixed in all of a pattern's clues, and three bytes
/// of each of sixty clues raise a false alarm every few words. So the clues with only three fixed
/// bytes have a pattern of their own.
///
/// No clue may hold a comma, since that is where a long text is cut into [`Piece`]s.
pub(super) struct Clues([Regex; 2]);

impl Clues {
    #[expect(
        clippy::expect_used,
        reason = "the tests compile every built-in pattern"
    )]
    pub(super) fn new(short: &str, long: &str) -> Self {
        let patterns = [
            format!("(?-u){short}"),
            format!("(?-u){long}|{ESCAPED_ASCII}"),
        ];
        Self(patterns.map(|pattern| Regex::new(&pattern).expect("a built-in pattern is valid")))
    }

    /// Where each clue starts, even a clue inside another.
    pub(super) fn starts(&self, text: &str) -> Vec<usize> {
        let lower = lower_case(text.as_bytes());
        let mut starts = Vec::new();
        for pattern in &self.0 {
            let next = |from| find(pattern, &lower, from);
            starts.extend(std::iter::successors(next(0), |start| next(start + 1)));
        }
        starts.sort();
        starts.dedup();
        starts
    }
}

/// Takes one pass, whereas `to_ascii_lowercase` copies first.
fn lower_case(text: &[u8]) -> Vec<u8> {
    text.iter().map(u8::to_ascii_lowercase).collect()
}

fn find(pattern: &Regex, lower: &[u8], from: usize) -> Option<usize> {
    Some(pattern.find_at(lower, from)?.start())
}

/// Tells which spans of one text have a clue, or enough digits for a card number. Spans must be
/// checked from left to right.
pub(super) struct Prefilter<'a> {
    clues: &'a Clues,
    text: &'a [u8],
    piece: Piece,
}

impl<'a> Prefilter<'a> {
    pub(super) fn new(clues: &'a Clues, text: &'a str) -> Self {
        let text = text.as_bytes();
        let mut piece = Piece::new(clues, text, 0);
        while piece.is_spent() && piece.end() < text.len() {
            piece = Piece::new(clues, text, piece.end());
        }
        Self { clues, text, piece }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.piece.is_spent() && self.piece.end() == self.text.len()
    }

    pub(super) fn catches(&mut self, span: &Range<usize>) -> bool {
        while !self.piece.catches(self.clues, span) {
            if self.piece.end() >= span.end.min(self.text.len()) {
                return false;
            }
            self.piece = Piece::new(self.clues, self.text, self.piece.end());
        }
        true
    }
}

/// A part of a text. It ends with the text or at a comma, which no clue or card number can hold.
struct Piece {
    start: usize,
    lower: Vec<u8>,
    next_clues: [Option<usize>; 2],
    next_digits: Option<Range<usize>>,
}

impl Piece {
    fn new(clues: &Clues, text: &[u8], start: usize) -> Self {
        let least = text.len().min(start + PIECE);
        let end = memchr::memchr(b',', &text[least..]).map_or(text.len(), |at| least + at + 1);
        let lower = lower_case(&text[start..end]);
        Self {
            start,
            next_clues: clues.0.each_ref().map(|pattern| find(pattern, &lower, 0)),
            next_digits: personal::card_sized(&lower, 0),
            lower,
        }
    }

    fn end(&self) -> usize {
        self.start + self.lower.len()
    }

    fn is_spent(&self) -> bool {
        self.next_clues == [None; 2] && self.next_digits.is_none()
    }

    fn catches(&mut self, clues: &Clues, span: &Range<usize>) -> bool {
        let [from, to] =
            [span.start, span.end].map(|at| at.clamp(self.start, self.end()) - self.start);
        for (next, pattern) in self.next_clues.iter_mut().zip(&clues.0) {
            if next.is_some_and(|start| start < from) {
                *next = find(pattern, &self.lower, from);
            }
        }
        if self.next_digits.as_ref().is_some_and(|run| run.end <= from) {
            self.next_digits = personal::card_sized(&self.lower, from);
        }
        (self.next_clues.iter().flatten()).any(|start| *start < to)
            || self.next_digits.as_ref().is_some_and(|run| run.start < to)
    }
}
