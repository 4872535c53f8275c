//! A view over JSON text that is known to be valid.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use super::edit::{Edit, array};
use super::outline::{Mark, Marker, Outline};
use super::scan::{self, Flaw, Strictness};
use super::strings;

/// One JSON value, as it was written. Reading it allocates only to decode escapes.
///
/// The text comes from a checked frame or from a serializer. Anything else reads as nonsense, but
/// never panics.
#[derive(Debug, Clone, Copy)]
pub struct Json<'a> {
    text: &'a str,
    outline: Outline<'a>,
}

impl PartialEq for Json<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<'a> Json<'a> {
    pub const EMPTY: Json<'static> = Json::new("{}");

    pub const fn new(text: &'a str) -> Self {
        Self {
            text: text.trim_ascii(),
            outline: Outline::NONE,
        }
    }

    /// For text that is no frame, and that nothing has checked.
    pub fn parse(bytes: &'a [u8], strictness: Strictness) -> Result<Self, Flaw> {
        let text = str::from_utf8(bytes).map_err(|_| Flaw::NotUtf8)?;
        scan::check(text, strictness).map(|_| Self::new(text))
    }

    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn get(self, key: &str) -> Option<Json<'a>> {
        if self.outline.is_none() {
            return (self.members()).find_map(|(name, value)| (name == key).then_some(value));
        }
        let (mark, within) = self.outline.find(self.text, key)?;
        Some(self.slice(mark.value.clone()).outlined(within))
    }

    /// The value at the end of a chain of keys.
    pub fn at(self, path: &[&str]) -> Option<Json<'a>> {
        path.iter().try_fold(self, |value, key| value.get(key))
    }

    /// The member `key` if it is a string, decoded.
    pub fn string(self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }

    /// The member `key` if it is an object, and otherwise an empty one.
    pub fn object(self, key: &str) -> Json<'a> {
        self.get(key)
            .filter(|value| value.is_object())
            .unwrap_or(Json::EMPTY)
    }

    /// An object's members, with their keys decoded; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Json<'a>)> {
        self.member_spans().map(move |member| {
            (
                member.name,
                self.slice(member.value).outlined(member.within),
            )
        })
    }

    /// An array's items; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> {
        let mut at = if self.is_array() { 1 } else { self.text.len() };
        std::iter::from_fn(move || self.next_value(&mut at).map(|span| self.slice(span)))
    }

    /// `None` for a string that holds half a surrogate pair, as for anything but a string.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inner = self.text.strip_prefix('"')?.strip_suffix('"')?;
        if inner.as_bytes().contains(&b'\\') {
            serde_json::from_str(self.text).ok().map(Cow::Owned)
        } else {
            Some(Cow::Borrowed(inner))
        }
    }

    pub fn as_u64(self) -> Option<u64> {
        self.text.parse().ok()
    }

    pub fn is_true(self) -> bool {
        self.text == "true"
    }

    pub fn is_null(self) -> bool {
        self.text == "null"
    }

    pub fn is_string(self) -> bool {
        self.text.starts_with('"')
    }

    pub fn is_object(self) -> bool {
        self.text.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.text.starts_with('[')
    }

    /// One spelling for values that mean the same, since a client that repeats a call may order its
    /// keys otherwise. Numbers keep their text: as floats, two different amounts could become one.
    pub fn canonical(self) -> String {
        if self.is_object() {
            let members = BTreeMap::from_iter(self.members()).into_iter();
            let members = members.map(|(key, value)| quote(&key) + ":" + &value.canonical());
            format!("{{{}}}", Vec::from_iter(members).join(","))
        } else if self.is_array() {
            array(self.items().map(Self::canonical))
        } else {
            self.as_str()
                .map_or_else(|| self.text.to_owned(), |text| quote(&text))
        }
    }

    /// About how many keys and values this value holds in all, and how deep they are nested.
    pub fn extent(self) -> (usize, u32) {
        let (mut rest, mut parts, mut depth, mut deepest) = (self.text.as_bytes(), 1, 0_u32, 0);
        while let Some(byte) = rest.first() {
            let mut step = Some(1);
            match byte {
                b'"' => step = strings::length(rest),
                b'{' | b'[' => (parts, depth) = (parts + 1, depth + 1),
                b'}' | b']' => depth = depth.saturating_sub(1),
                b',' | b':' => parts += 1,
                _ => {}
            }
            deepest = deepest.max(depth);
            rest = step.and_then(|step| rest.get(step..)).unwrap_or_default();
        }
        (parts, deepest)
    }

    /// Starts a change to this object's members.
    pub fn edit(self) -> Edit<'a> {
        Edit::of(self)
    }

    /// Refuses a key that a parser which ignores case, as Go's does, would take for one of `fields`.
    pub fn no_lookalikes(self, fields: &[&str]) -> Result<(), Flaw> {
        self.members()
            .try_for_each(|(key, _)| no_lookalike(&key, fields))
    }

    /// The outline of this object's own members, without those of nested objects.
    pub(super) fn marks(self) -> Vec<Mark> {
        let mut marker = Marker::new();
        marker.enter_object(1, 0);
        for Member {
            key, name, value, ..
        } in self.member_spans()
        {
            marker.begin_member(1, key, matches!(name, Cow::Borrowed(_)), value.start);
            marker.end_member(1, value.end);
        }
        marker.finish()
    }

    /// `outline` was made from the same text, which is valid.
    pub(super) fn outlined(self, outline: Outline<'a>) -> Self {
        Self { outline, ..self }
    }

    pub(super) fn member_spans(self) -> impl Iterator<Item = Member<'a>> {
        let mut marks = self.outline;
        let mut at = if self.is_object() { 1 } else { self.text.len() };
        std::iter::from_fn(move || {
            if self.outline.is_none() {
                let (key, value) = (self.next_value(&mut at)?, self.next_value(&mut at)?);
                let (name, within) = (self.slice(key.clone()).as_str()?, Outline::NONE);
                return Some(Member {
                    key,
                    name,
                    value,
                    within,
                });
            }
            let (Mark { key, value, .. }, within) = marks.take_first()?;
            Some(Member {
                name: self.text.get(key.start + 1..key.end - 1)?.into(),
                key: key.clone(),
                value: value.clone(),
                within,
            })
        })
    }

    pub(super) fn slice(self, span: Range<usize>) -> Json<'a> {
        Json {
            text: self.text.get(span).unwrap_or_default(),
            outline: Outline::NONE,
        }
    }

    /// Steps over separators and one value. `None` at the end of the container.
    fn next_value(self, at: &mut usize) -> Option<Range<usize>> {
        let bytes = self.text.as_bytes();
        let is_separator = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b',' | b':');
        let start = *at
            + bytes
                .get(*at..)?
                .iter()
                .position(|byte| !is_separator(byte))?;
        let rest = bytes.get(start..)?;
        let length = match rest.first()? {
            b'}' | b']' => return None,
            b'"' => strings::length(rest)?,
            b'{' | b'[' => container_length(rest)?,
            _ => rest
                .iter()
                .position(|byte| is_separator(byte) || matches!(byte, b'}' | b']'))?,
        };
        *at = start + length;
        Some(start..*at)
    }
}

pub(super) struct Member<'a> {
    /// The key's span, with its quotes.
    pub(super) key: Range<usize>,
    pub(super) name: Cow<'a, str>,
    pub(super) value: Range<usize>,
    within: Outline<'a>,
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_quoted(&mut quoted, text);
    quoted
}

pub(super) fn push_quoted(json: &mut String, text: &str) {
    let is_escaped = |byte| (byte < 0x20) | (byte == b'"') | (byte == b'\\');
    if text.bytes().fold(false, |any, byte| any | is_escaped(byte)) {
        json.push_str(&serde_json::to_string(text).unwrap_or_default());
    } else {
        json.extend(["\"", text, "\""]);
    }
}

/// [`Json::no_lookalikes`] for one key.
pub fn no_lookalike(key: &str, fields: &[&str]) -> Result<(), Flaw> {
    if fields.contains(&key) {
        return Ok(());
    }
    match fields.iter().find(|field| same_but_for_case(key, field)) {
        Some(field) => Err(Flaw::Lookalike {
            key: key.to_owned(),
            field: (*field).to_owned(),
        }),
        None => Ok(()),
    }
}

/// Going through upper case also folds `ſ`, `K` and `ı`, which Go or .NET match to ASCII letters.
pub fn same_but_for_case(a: &str, b: &str) -> bool {
    fn fold(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
    }
    // Neither key is read past the first difference, so a huge key costs no more than a short one.
    let mut pairs = a.bytes().zip(b.bytes());
    match pairs.find(|(a, b)| !a.eq_ignore_ascii_case(b)) {
        None => a.len() == b.len(),
        Some((x, y)) => !(x.is_ascii() && y.is_ascii()) && fold(a).eq(fold(b)),
    }
}

fn container_length(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (1, 1_usize);
    while depth > 0 {
        match bytes.get(at)? {
            b'"' => at += strings::length(bytes.get(at..)?)? - 1,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}
