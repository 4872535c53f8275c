//! Values that may be written in either of two shapes. `#[serde(untagged)]` would lose their places,
//! and the cause of a mistake in them.

use std::fmt;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A list, or its one item with no brackets around it.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum OneOrList<One, Item = One> {
    One(One),
    List(Vec<Item>),
}

/// A section, or `true` for one with no settings.
#[derive(JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum SwitchOr<Section> {
    Switch(bool),
    Section(Section),
}

struct Either<T>(PhantomData<T>);

impl<T> OneOrList<T> {
    pub(crate) fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(one) => vec![one],
            Self::List(list) => list,
        }
    }
}

impl<Section: Default> SwitchOr<Section> {
    /// `None` for `false`.
    pub(crate) fn into_section(self) -> Option<Section> {
        match self {
            Self::Switch(is_on) => is_on.then(Section::default),
            Self::Section(section) => Some(section),
        }
    }
}

impl<'de, One: Deserialize<'de>, Item: Deserialize<'de>> Deserialize<'de> for OneOrList<One, Item> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Either::<Self>(PhantomData))
    }
}

impl<'de, One: Deserialize<'de>, Item: Deserialize<'de>> Visitor<'de>
    for Either<OneOrList<One, Item>>
{
    type Value = OneOrList<One, Item>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one value, or a list")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
        One::deserialize(text.into_deserializer()).map(OneOrList::One)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        One::deserialize(MapAccessDeserializer::new(map)).map(OneOrList::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(OneOrList::List)
    }
}

impl<'de, Section: Deserialize<'de>> Deserialize<'de> for SwitchOr<Section> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Either::<Self>(PhantomData))
    }
}

impl<'de, Section: Deserialize<'de>> Visitor<'de> for Either<SwitchOr<Section>> {
    type Value = SwitchOr<Section>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`true`, or settings such as `{ when: … }`")
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<Self::Value, E> {
        Ok(SwitchOr::Switch(is_on))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        Section::deserialize(MapAccessDeserializer::new(map)).map(SwitchOr::Section)
    }
}
