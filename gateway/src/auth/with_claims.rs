//! For `#[serde(with)]`: a person with their claims, in what the gateway seals and stores.
//!
//! A [`Caller`] on its own is written without them, so that they never reach the audit log.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toolward_policy::{Caller, Claims};

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    #[serde(flatten)]
    person: Cow<'a, Caller>,
    /// As JSON text. `None` if they were too large, or if the gateway that wrote this kept none.
    #[serde(skip_serializing_if = "Option::is_none")]
    claims: Option<Cow<'a, str>>,
}

pub(super) fn serialize<S: Serializer>(person: &Caller, output: S) -> Result<S::Ok, S::Error> {
    let stored = Stored {
        person: Cow::Borrowed(person),
        claims: person.claims.json().map(Cow::Borrowed),
    };
    stored.serialize(output)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Caller, D::Error> {
    let Stored { person, claims } = Stored::deserialize(input)?;
    Ok(Caller {
        claims: claims.map_or(Claims::Unavailable, |json| Claims::Json(json.into())),
        ..person.into_owned()
    })
}
