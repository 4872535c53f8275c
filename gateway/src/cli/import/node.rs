//! A JSON, TOML or YAML value whose keys keep their order, and the YAML that writes it.

use std::collections::HashMap;
use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toolward_protocol::quote;

use crate::config::is_name_char;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Node {
    #[default]
    Null,
    /// Numbers and switches are text too, as they are in a child's arguments and environment.
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// When a string is written in quotes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quotes {
    /// Keys too, so that a file that was JSON stays JSON.
    Json,
    Values,
    IfNeeded,
}

impl Node {
    pub(super) fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn list(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::List(texts.into_iter().map(Self::text).collect())
    }

    pub(super) fn map<'a>(members: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        let owned = |(key, value): (&str, Self)| (key.to_owned(), value);
        Self::Map(members.into_iter().map(owned).collect())
    }

    /// `Null` if there is no such member.
    pub(super) fn get(&self, key: &str) -> &Self {
        let found = self.members().iter().find(|(name, _)| name == key);
        found.map_or(&Self::Null, |(_, value)| value)
    }

    /// The value at the end of keys that are joined by dots.
    pub(super) fn at(&self, path: &str) -> &Self {
        path.split('.').fold(self, Self::get)
    }

    pub(super) fn members(&self) -> &[(String, Self)] {
        match self {
            Self::Map(members) => members,
            _ => &[],
        }
    }

    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => &[],
        }
    }

    pub(super) fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The member `key`, if it is text and not blank.
    pub(super) fn word(&self, key: &str) -> Option<&str> {
        let text = self.get(key).as_str()?.trim();
        (!text.is_empty()).then_some(text)
    }

    /// A list's strings, or the one string that was written in place of a list.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        let items = self.items().iter().filter_map(Self::as_str);
        items.chain(self.as_str())
    }

    pub(super) fn is(&self, word: &str) -> bool {
        (self.as_str()).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    pub(super) fn is_null(&self) -> bool {
        *self == Self::Null
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members().is_empty()
            && self.items().is_empty()
            && self.as_str().is_none_or(str::is_empty)
    }

    /// Lays `over` on this value. Mappings merge key by key, and any other value replaces the old one.
    pub(super) fn merge(&mut self, over: &Self) {
        match (self, over) {
            (_, Self::Null) => {}
            (Self::Map(members), Self::Map(more)) => {
                for (key, value) in more {
                    match members.iter_mut().find(|(name, _)| name == key) {
                        Some((_, old)) => old.merge(value),
                        None => members.push((key.clone(), value.clone())),
                    }
                }
            }
            (old, _) => *old = over.clone(),
        }
    }

    /// Whether any string in the value contains `part`.
    pub(super) fn mentions(&self, part: &str) -> bool {
        let values = self.members().iter().map(|(_, value)| value);
        self.as_str().is_some_and(|text| text.contains(part))
            || values.chain(self.items()).any(|value| value.mentions(part))
    }

    /// The value on one line.
    pub(super) fn flow(&self, quotes: Quotes) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Text(text) => scalar(text, quotes == Quotes::IfNeeded),
            Self::List(_) => format!("[{}]", self.flow_entries(quotes).join(", ")),
            Self::Map(_) => format!("{{ {} }}", self.flow_entries(quotes).join(", ")),
        }
    }

    /// A list's items or a mapping's members, each on one line.
    pub(super) fn flow_entries(&self, quotes: Quotes) -> Vec<String> {
        let members = self.members().iter().map(|(key, value)| {
            let key = scalar(key, quotes != Quotes::Json);
            format!("{key}: {}", value.flow(quotes))
        });
        let items = self.items().iter().map(|item| item.flow(quotes));
        members.chain(items).collect()
    }

    /// The lines of a mapping, or of a list of mappings, in block style.
    pub(super) fn block(&self, quotes: Quotes, indent: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for item in self.items() {
            let own = item.block(quotes, indent).into_iter().enumerate();
            lines.extend(own.map(|(n, line)| format!("{} {line}", if n == 0 { '-' } else { ' ' })));
        }
        for (key, value) in self.members() {
            let key = scalar(key, true);
            if key == "sandbox" && value.as_str() == Some("false") {
                lines.push(format!("{key}: false"));
                continue;
            }
            // The manual writes a `who` on one line.
            if value.members().is_empty() || key == "who" && quotes == Quotes::IfNeeded {
                lines.push(format!("{key}: {}", value.flow(quotes)));
            } else {
                lines.push(format!("{key}:"));
                let nested = value.block(quotes, indent).into_iter();
                lines.extend(nested.map(|line| format!("{indent}{line}")));
            }
        }
        lines
    }
}

fn scalar(text: &str, may_be_bare: bool) -> String {
    const NOT_WORDS: [&str; 12] = [
        "null", "true", "false", "yes", "no", "on", "off", "y", "n", "nan", "inf", "infinity",
    ];
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(is_name_char)
        && !NOT_WORDS.contains(&&*text.to_ascii_lowercase());
    if may_be_bare && is_word {
        return text.to_owned();
    }
    // JSON's strings are YAML's too, but YAML refuses or folds a few characters that JSON leaves bare.
    let escape = |c: char| match c {
        '\u{7f}'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    quote(text).chars().map(escape).collect()
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::Null)
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self, E> {
        Ok(Self::Text(value.to_string()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self::Text(value.to_string()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self::Text(value.to_string()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self::Text(value.to_string()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self::text(text))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Self::List)
    }

    /// If a key is given twice, the clients' JSON parsers take the last value.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let (mut members, mut positions) = (Vec::new(), HashMap::new());
        while let Some((key, value)) = map.next_entry::<String, Self>()? {
            let position = *positions.entry(key.clone()).or_insert(members.len());
            match members.get_mut(position) {
                Some(member) => *member = (key, value),
                None => members.push((key, value)),
            }
        }
        Ok(Self::Map(members))
    }
}
