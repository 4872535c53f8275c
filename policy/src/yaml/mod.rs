//! Reading the YAML files that people write, and showing them their mistakes.

mod mistake;
mod shapes;
mod units;

use std::borrow::Cow;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_saphyr::{Error, Location, Spanned, UserMessageFormatter, granit_parser};

pub use mistake::{Mistake, closest};
pub(crate) use shapes::{OneOrList, SwitchOr};
pub use units::{Period, Size};

/// A YAML file's name and text.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    name: &'a str,
    text: &'a str,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        Self { name, text }
    }

    /// Reads a file whose `version` must be `version`. The version is checked first, because a
    /// newer file's other keys would be reported as misspellings.
    pub fn read_versioned<T: DeserializeOwned>(&self, version: u32) -> Result<T, Mistake> {
        #[derive(Deserialize)]
        struct Header {
            version: Option<Located<u32>>,
        }
        let start = format!("start the file with `version: {version}`");
        let Some(header) = self.read::<Option<Header>>()? else {
            return Err(self
                .mistake(Place::NOWHERE, "the file is empty")
                .help(start));
        };
        match header.version {
            None => Err(self
                .mistake(Place::NOWHERE, "`version` is missing")
                .help(start)),
            Some(found) if *found > version => Err(self
                .mistake(
                    found.place,
                    format!("version {} is newer than this Toolward reads", *found),
                )
                .help(format!(
                    "upgrade Toolward, or write the file for version {version}"
                ))),
            Some(found) if *found < version => Err(self
                .mistake(found.place, format!("there is no version {}", *found))
                .help(start)),
            Some(_) => self.read(),
        }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Mistake> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            // The country `no` and the group `on` are words.
            strict_booleans: true,
            reject_unsupported_tags: true,
            budget: serde_saphyr::budget! {
                max_nodes: 2_000_000,
                max_events: 4_000_000,
                // One `who` shared by every rule is ordinary here.
                enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::from_str_with_options(self.text, options).map_err(|error| self.reword(&error))
    }

    /// Refuses a `!` with a space after it. YAML drops that as an empty tag, which would turn `! EXPRESSION` into
    /// its opposite.
    pub(crate) fn refuse_bare_tags(&self) -> Result<(), Mistake> {
        let mut after_each = self.text.split('!').skip(1);
        if !after_each.any(|rest| rest.starts_with(char::is_whitespace)) {
            return Ok(());
        }
        let events = granit_parser::Parser::new_from_str(self.text).map_while(Result::ok);
        let mut tags = events.filter_map(|(_, span)| span.tag_span());
        let Some(tag) = tags.find(|tag| tag.slice(self.text) == Some("!")) else {
            return Ok(());
        };
        let place = Place {
            line: tag.start.line() as u64,
            offset: tag.start.byte_offset().unwrap_or_default(),
            len: 1,
        };
        Err(self.leading_tag(place))
    }

    fn leading_tag(&self, place: Place) -> Mistake {
        self.mistake(place, "YAML reads a leading `!` as a tag")
            .help("put the whole value in quotes")
    }

    pub fn mistake(&self, place: Place, message: impl Into<String>) -> Mistake {
        Mistake::new(self.name, self.text, place, message.into())
    }

    fn reword(&self, error: &Error) -> Mistake {
        let mistake = self.translate(error);
        let line = error.location().and_then(|location| {
            self.text
                .lines()
                .nth((location.line() as usize).checked_sub(1)?)
        });
        match line {
            Some(line) if line.contains('\u{a0}') => {
                mistake.help("this line has a no-break space (U+00A0): type a plain space")
            }
            Some(line) if line.contains('：') && !line.contains(": ") => {
                mistake.help("this line has a full-width colon: type `: `")
            }
            Some(line) if line.contains("when: !") => {
                mistake.help("put a condition that starts with `!` in quotes")
            }
            _ => mistake,
        }
    }

    /// A syntax error's location counts characters, not bytes, so it is converted here.
    fn place(&self, location: Location) -> Place {
        if location.span().byte_offset().is_some() {
            return location.into();
        }
        let found = self
            .text
            .char_indices()
            .nth(location.span().offset() as usize);
        let (offset, len) = found.map_or((self.text.len(), 0), |(offset, character)| {
            (offset, character.len_utf8())
        });
        Place {
            line: location.line(),
            offset,
            len,
        }
    }

    fn translate(&self, error: &Error) -> Mistake {
        let place = error
            .location()
            .map_or(Place::NOWHERE, |location| self.place(location));
        let at = |message: String| self.mistake(place, message);
        match error.original_error() {
            Error::SerdeUnknownField {
                field, expected, ..
            } if expected.contains(&"deny")
                && ["confirm", "approval"].contains(&field.as_str()) =>
            {
                at(format!("unknown key `{field}`")).help(format!(
                    "`{field}` goes in an entry under `tools` or `flows`"
                ))
            }
            Error::SerdeUnknownField {
                field, expected, ..
            } => at(format!("unknown key `{field}`")).suggest(field, expected.iter().copied()),
            Error::SerdeUnknownVariant {
                variant, expected, ..
            } => {
                at(format!("unknown value `{variant}`")).suggest(variant, expected.iter().copied())
            }
            Error::SerdeMissingField { field, .. } => at(format!("`{field}` is missing")),
            Error::Unexpected { expected, .. } if expected.contains("sequence") => {
                at("expected a list".into()).help("put even one value in brackets: `[value]`")
            }
            Error::Unexpected { expected, .. } if expected.contains("mapping") => {
                at("expected keys and values".into()).help("write them as `{ key: value }`")
            }
            Error::InvalidScalar { ty, .. } if ty.starts_with(['u', 'i']) => {
                at("expected a whole number, without quotes".into())
            }
            Error::UnknownAnchor { .. } => at("YAML reads a leading `*` as an alias".into())
                .help("put the pattern in quotes, as in \"*/delete_*\""),
            Error::UnsupportedTag { .. } => self.leading_tag(place),
            other => {
                let text = other.render_with_formatter(&UserMessageFormatter);
                // The place is shown by underlining it.
                let cause = text
                    .rsplit_once(" at line ")
                    .map_or(&*text, |(cause, _)| cause);
                at(cause.to_owned())
            }
        }
    }
}

/// Where in its file a value stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    line: u64,
    offset: usize,
    len: usize,
}

impl Place {
    /// For a mistake in the file as a whole.
    pub const NOWHERE: Self = Self {
        line: 0,
        offset: 0,
        len: 0,
    };

    /// Counted from 1.
    pub fn line(self) -> u64 {
        self.line
    }
}

impl From<Location> for Place {
    fn from(location: Location) -> Self {
        let span = location.span();
        Self {
            line: location.line(),
            offset: span.byte_offset().unwrap_or(0) as usize,
            len: span.byte_len().unwrap_or(0) as usize,
        }
    }
}

/// A value that remembers its place, for mistakes that are found after reading.
#[derive(Clone, Debug, Default)]
pub struct Located<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Equality compares the values and ignores their places.
impl<T: PartialEq> PartialEq for Located<T> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<T>::deserialize(input)?;
        Ok(Self {
            place: spanned.referenced.into(),
            value: spanned.value,
        })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// For `deserialize_with`: an optional key that, once written, needs a value. A blank `who:` or
/// `when:` is a slip, and reading it as "left out" would allow more than was meant.
pub fn present<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    match Option::<T>::deserialize(input)? {
        None => Err(D::Error::custom(
            "this key has no value: give it one, or leave the key out",
        )),
        value => Ok(value),
    }
}

/// For `deserialize_with`: an empty list could mean all or none, so it is refused.
pub(crate) fn non_empty<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de>,
{
    let values = Vec::<T>::deserialize(input)?;
    if values.is_empty() {
        return Err(D::Error::custom(
            "this list is empty: give it a value, or leave the key out",
        ));
    }
    Ok(values)
}
