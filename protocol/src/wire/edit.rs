//! Changes to a JSON object as splices: every byte outside the changed members stays.

use std::borrow::Cow;

use super::json::{Json, push_quoted, quote};

/// Values are JSON text. To change a nested object, edit it and `set` the outcome in its parent.
#[must_use]
pub struct Edit<'a> {
    object: Json<'a>,
    changes: Vec<(&'a str, Option<Cow<'a, str>>)>,
}

/// Starts a new object.
pub fn object<'a>() -> Edit<'a> {
    Json::EMPTY.edit()
}

/// An array of values that are JSON text already.
pub fn array(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    joined("[", &Vec::from_iter(items), "]")
}

/// The items with commas between them, in a buffer that is allocated once.
pub(super) fn joined(start: &str, items: &[impl AsRef<str>], end: &str) -> String {
    let length: usize = items.iter().map(|item| item.as_ref().len() + 1).sum();
    let mut text = String::with_capacity(start.len() + length + end.len());
    text.push_str(start);
    for (index, item) in items.iter().enumerate() {
        text.extend([if index > 0 { "," } else { "" }, item.as_ref()]);
    }
    text + end
}

impl<'a> Edit<'a> {
    pub(super) fn of(value: Json<'a>) -> Self {
        Self {
            object: if value.is_object() {
                value
            } else {
                Json::EMPTY
            },
            changes: Vec::new(),
        }
    }

    /// Replaces the member where it stands, or adds it at the end.
    pub fn set(self, key: &'a str, value: impl Into<Cow<'a, str>>) -> Self {
        self.put(key, Some(value))
    }

    pub fn set_string(self, key: &'a str, text: &str) -> Self {
        self.set(key, quote(text))
    }

    pub fn remove(self, key: &'a str) -> Self {
        self.put(key, None::<&str>)
    }

    /// Sets the member, or with `None` removes it.
    pub fn put(mut self, key: &'a str, value: Option<impl Into<Cow<'a, str>>>) -> Self {
        self.changes.retain(|(changed, _)| *changed != key);
        self.changes.push((key, value.map(Into::into)));
        self
    }

    pub fn finish(self) -> String {
        let mut text = String::with_capacity(self.object.text().len() + self.growth());
        self.push_to(&mut text);
        text
    }

    /// About how many bytes the changes may add.
    pub(super) fn growth(&self) -> usize {
        let added = self.changes.iter();
        (added.filter_map(|(key, value)| Some(key.len() + value.as_ref()?.len() + 4))).sum()
    }

    pub(super) fn push_to(mut self, text: &mut String) {
        let source = self.object.text();
        let part = |from: usize, to: usize| source.get(from..to).unwrap_or_default();
        text.push('{');
        let empty = text.len();

        let mut end = 1;
        for member in self.object.member_spans() {
            let gap = part(end, member.key.start);
            end = member.value.end;
            let change = self.changes.iter().position(|(key, _)| *key == member.name);
            let value = match change.map(|index| self.changes.remove(index).1) {
                None => Cow::Borrowed(part(member.value.start, end)),
                Some(Some(value)) => value,
                Some(None) => continue,
            };
            // If the members before the first kept member were removed, its comma is dropped too.
            if text.len() > empty || !gap.contains(',') {
                text.push_str(gap);
            }
            text.push_str(part(member.key.start, member.value.start));
            text.push_str(&value);
        }
        for (key, value) in &self.changes {
            let Some(value) = value else { continue };
            if text.len() > empty {
                text.push(',');
            }
            push_quoted(text, key);
            text.extend([":", value]);
        }
        text.push_str(part(end, source.len()));
    }
}
