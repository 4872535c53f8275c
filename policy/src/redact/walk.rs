//! One pass over JSON text that shows a finder every decoded string, and maps its hits back.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use toolward_protocol::tokens::{self, RawOffsets, Token, Tokens};

use super::prefilter::{Clues, Prefilter};
use super::zone::Zone;

/// How deep JSON may be nested in strings inside JSON. Deeper JSON is searched as plain text.
const MAX_NESTING: u32 = 4;

pub(super) trait Finder {
    type Label;

    /// A finder that has clues is shown only what a [`Prefilter`] catches; the rest is not
    /// even decoded.
    fn clues(&self) -> Option<&'static Clues>;

    fn in_text(&self, text: &str, found: &mut dyn FnMut(Range<usize>, Self::Label));

    /// Reports a value that has to be masked whole. `value` is its first token; in a list,
    /// `key` is empty.
    fn whole_value(&self, key: &str, value: Token, found: &mut dyn FnMut(Self::Label));
}

pub(super) struct Hit<L> {
    pub(super) span: Range<usize>,
    pub(super) shape: Shape,
    pub(super) label: L,
}

/// What a span is, and so what its mask has to look like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Text,
    Key,
    /// A value that isn't a string. Its mask needs quotes, escaped for each string around it.
    Value {
        nesting: u32,
    },
    /// Something that can't be masked without changing the message's meaning.
    Fixed,
}

/// The hits in valid JSON, by where they start, the longest first.
pub(super) fn json<F: Finder + ?Sized>(text: &str, zone: Zone, finder: &F) -> Vec<Hit<F::Label>> {
    let mut walk = Walk {
        finder,
        hits: Vec::new(),
    };
    walk.document(text, zone, 0);
    walk.finish()
}

/// Like [`json`], for any text, which may happen to be JSON.
pub(super) fn text<F: Finder + ?Sized>(text: &str, finder: &F) -> Vec<Hit<F::Label>> {
    let mut walk = Walk {
        finder,
        hits: Vec::new(),
    };
    walk.text(text, Shape::Text, 0);
    walk.finish()
}

struct Walk<'f, F: Finder + ?Sized> {
    finder: &'f F,
    hits: Vec<Hit<F::Label>>,
}

impl<F: Finder + ?Sized> Walk<'_, F> {
    fn document(&mut self, text: &str, root: Zone, nesting: u32) {
        let mut prefilter = self.finder.clues().map(|clues| Prefilter::new(clues, text));
        if prefilter.as_ref().is_some_and(Prefilter::is_spent) {
            return;
        }
        // For each open object or list: its zone, and the hits that end where the object or
        // list ends.
        let mut open: Vec<(Zone, Range<usize>)> = Vec::new();
        let mut key: Option<Cow<str>> = None;
        let mut key_is_caught = false;
        for (token, span) in Tokens::new(text) {
            let parent = open.last().map_or(root, |(zone, _)| *zone);
            let inner = span.start + 1..span.end - 1;
            let is_caught = prefilter
                .as_mut()
                .is_none_or(|prefilter| prefilter.catches(&span));
            match token {
                Token::Key(raw) => {
                    key_is_caught = is_caught;
                    match parent {
                        _ if !is_caught => {}
                        Zone::Data | Zone::Meta => {
                            self.string(raw, inner.start, Shape::Key, nesting)
                        }
                        Zone::Definition => self.string(raw, inner.start, Shape::Fixed, nesting),
                        _ => {}
                    }
                    key = Some(tokens::unescape(raw));
                }
                Token::End => {
                    let waiting = open.pop().map_or(0..0, |(_, waiting)| waiting);
                    self.hits[waiting]
                        .iter_mut()
                        .for_each(|hit| hit.span.end = span.end);
                }
                _ => {
                    let is_container = matches!(token, Token::Object | Token::Array);
                    let key = key.take();
                    let (zone, is_data) = match &key {
                        Some(key) => parent.member(key, is_container),
                        None => (parent, parent == Zone::Data),
                    };
                    let first = self.hits.len();
                    let is_empty = matches!(token, Token::Word("null") | Token::String(""));
                    if is_data && !is_empty && (is_caught || key_is_caught) {
                        let (span, shape) = match token {
                            Token::String(_) => (&inner, Shape::Text),
                            _ => (&span, Shape::Value { nesting }),
                        };
                        let mut found = |label| {
                            self.hits.push(Hit {
                                span: span.clone(),
                                shape,
                                label,
                            })
                        };
                        self.finder
                            .whole_value(key.as_deref().unwrap_or(""), token, &mut found);
                    }
                    match (token, zone) {
                        _ if is_container => open.push((zone, first..self.hits.len())),
                        _ if !is_caught => {}
                        (_, Zone::Opaque) => {}
                        (Token::String(raw), Zone::Definition) => {
                            self.string(raw, inner.start, Shape::Fixed, nesting)
                        }
                        (Token::String(raw), _) => {
                            self.string(raw, inner.start, Shape::Text, nesting)
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    fn string(&mut self, raw: &str, start: usize, shape: Shape, nesting: u32) {
        let first = self.hits.len();
        self.text(&tokens::unescape(raw), shape, nesting + 1);
        if self.hits.len() > first {
            let offsets = RawOffsets::new(raw);
            for hit in &mut self.hits[first..] {
                hit.span = start + offsets.of(hit.span.start)..start + offsets.of(hit.span.end);
            }
        }
    }

    fn text(&mut self, text: &str, shape: Shape, nesting: u32) {
        let nested = shape == Shape::Text
            && nesting <= MAX_NESTING
            && text.trim_ascii_start().starts_with(['{', '[', '"']);
        if nested && tokens::is_valid(text) {
            return self.document(text, Zone::Data, nesting);
        }
        self.finder.in_text(text, &mut |span, label| {
            self.hits.push(Hit { span, shape, label })
        });
    }

    fn finish(mut self) -> Vec<Hit<F::Label>> {
        self.hits
            .sort_by_key(|hit| (hit.span.start, Reverse(hit.span.end)));
        self.hits
    }
}
