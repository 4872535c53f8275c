//! Reads JSON values as they were meant, and rebuilds the objects and arrays that hold them. What
//! needs no change keeps its bytes.

use std::borrow::Cow;

use toolward_protocol::{Json, array, quote};

/// A value as JSON text, borrowed if it is as the upstream wrote it.
pub(super) type Text<'a> = Cow<'a, str>;

/// How many remarks are kept about one entry.
const MOST_REMARKS: usize = 8;

/// An object in the making. Unlike an `Edit`, it takes any number of changes in linear time.
pub(super) struct Members<'a> {
    source: Json<'a>,
    all: Vec<(Cow<'a, str>, Text<'a>)>,
    is_changed: bool,
}

impl<'a> Members<'a> {
    /// Starts empty. Each of `source`'s members is then [carried](Self::carry) over.
    pub(super) fn of(source: Json<'a>) -> Self {
        Self {
            source,
            all: Vec::new(),
            is_changed: !source.is_object(),
        }
    }

    /// Carries over a member that was `written`, or with `None` leaves it out.
    pub(super) fn carry(&mut self, key: Cow<'a, str>, written: Json<'_>, read: Option<Text<'a>>) {
        self.is_changed |= read.as_deref() != Some(written.text());
        self.all.extend(read.map(|read| (key, read)));
    }

    pub(super) fn add(&mut self, key: impl Into<Cow<'a, str>>, value: impl Into<Text<'a>>) {
        self.is_changed = true;
        self.all.push((key.into(), value.into()));
    }

    pub(super) fn get(&self, key: &str) -> Option<Json<'_>> {
        let (_, value) = self.all.iter().find(|(name, _)| name == key)?;
        Some(Json::new(value))
    }

    pub(super) fn set(&mut self, key: &'a str, value: impl Into<Text<'a>>) {
        let value = value.into();
        match self.all.iter_mut().find(|(name, _)| name == key) {
            Some((_, old)) => {
                self.is_changed |= *old != value;
                *old = value;
            }
            None => self.add(key, value),
        }
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Text<'a>> {
        let index = self.all.iter().position(|(name, _)| name == key)?;
        self.is_changed = true;
        Some(self.all.remove(index).1)
    }

    pub(super) fn finish(self) -> Text<'a> {
        if !self.is_changed {
            return self.source.text().into();
        }
        let members = self.all.iter().map(|(key, value)| quote(key) + ":" + value);
        format!("{{{}}}", Vec::from_iter(members).join(",")).into()
    }
}

/// An array of `items`, which is `written` itself if that has the same.
pub(super) fn items<'a>(written: Json<'a>, items: &[Text<'_>]) -> Text<'a> {
    let same = || {
        written
            .items()
            .map(Json::text)
            .eq(items.iter().map(|item| &**item))
    };
    match written.is_array() && same() {
        true => written.text().into(),
        false => array(items).into(),
    }
}

/// An array's items, or else the value as the only one.
pub(super) fn one_or_many(value: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    let only = (!value.is_array() && !value.is_null()).then_some(value);
    value.items().chain(only)
}

/// Null, or an array or object with nothing in it. PHP and Lua write an empty object as `[]`.
pub(super) fn is_empty(value: Json<'_>) -> bool {
    value.is_null()
        || value.is_array() && value.items().next().is_none()
        || value.is_object() && value.members().next().is_none()
}

/// A boolean, also in quotes or as 0 or 1.
pub(super) fn flag(value: Json<'_>) -> Option<bool> {
    match value.text().trim_matches('"') {
        "true" | "True" | "TRUE" | "1" => Some(true),
        "false" | "False" | "FALSE" | "0" => Some(false),
        _ => None,
    }
}

pub(super) fn boolean(value: Json<'_>) -> Option<Text<'static>> {
    flag(value).map(|flag| if flag { "true" } else { "false" }.into())
}

/// A finite number that passes `test`, also in quotes.
pub(super) fn number(value: Json<'_>, test: impl Fn(f64) -> bool) -> Option<Text<'_>> {
    let text = value.text().trim_matches('"').trim();
    let number = serde_json::from_str(text).ok()?;
    test(number).then(|| text.into())
}

/// A string, or the text of a number.
pub(super) fn string(value: Json<'_>) -> Option<Text<'_>> {
    if value.is_string() {
        return value.as_str().map(|_| value.text().into());
    }
    number(value, |_| true).map(|text| quote(&text).into())
}

/// Sentences for the operator, each about one place in an entry.
#[derive(Default)]
pub(super) struct Remarks(pub(super) Vec<String>);

impl Remarks {
    pub(super) fn add(&mut self, path: &[Cow<'_, str>], what: &str) {
        if self.0.len() < MOST_REMARKS {
            let path = Vec::from_iter(path.iter().map(|key| format!("{key:.40}")));
            self.0.push(format!("`{:.200}` {what}", path.join(".")));
        }
    }

    /// Says what became of a value that was not valid.
    pub(super) fn add_change(&mut self, path: &[Cow<'_, str>], read: Option<&str>) {
        match read {
            Some(read) => self.add(path, &format!("is read as {read:.60}")),
            None => self.add(path, "is not valid, and is left out"),
        }
    }
}
