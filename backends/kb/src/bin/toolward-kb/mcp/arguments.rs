//! The tools' arguments. The types give the input schemas, and parsing enforces them.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolward_kb::Filters;

const MAX_TEXT_CHARS: usize = 4000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Question {
    /// A whole question, in Chinese or English.
    pub question: Text,
    #[serde(default)]
    pub top_k: TopK,
    #[serde(default)]
    pub min_score: MinScore,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct DocSearch {
    /// What to look for, in any words.
    pub query: Text,
    #[serde(default)]
    pub top_k: TopK,
    pub kb_ids: Option<KbIds>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct KeywordSearch {
    /// The terms to look for.
    pub query: Text,
    #[serde(default)]
    pub top_k: TopK,
    pub kb_ids: Option<KbIds>,
    #[serde(default)]
    pub filters: FrontMatter,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct KbMeta {
    pub kb_ids: Option<KbIds>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct StoreMemory {
    /// One fact, written so that it makes sense alone.
    pub content: Text,
    /// Only if you act for several people: which one. It never reaches another caller's notes.
    pub user_id: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct RecallMemory {
    /// What the notes are about.
    pub query: Text,
    #[serde(default)]
    pub top_k: TopK,
    /// The same as when the notes were stored.
    pub user_id: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ForgetMemory {
    /// The note's id, from store_memory or recall_memory.
    pub id: Text,
    /// If given, the note must be this user's.
    pub user_id: Option<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WebSearch {
    /// What to look for. It is sent to an outside service.
    pub query: Text,
    #[serde(default)]
    pub top_k: TopK,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("properties" = {}))]
pub(super) struct Nothing {}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("minLength" = 1, "maxLength" = MAX_TEXT_CHARS))]
pub struct Text(String);

impl TryFrom<String> for Text {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.trim().is_empty() {
            Err("must not be blank".to_owned())
        } else if text.chars().nth(MAX_TEXT_CHARS).is_some() {
            Err(format!("must be at most {MAX_TEXT_CHARS} characters"))
        } else {
            Ok(Self(text))
        }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// How many results to return.
#[derive(Deserialize, JsonSchema, Serialize)]
#[serde(try_from = "f64")]
#[schemars(extend("type" = "integer", "minimum" = 1, "maximum" = 10))]
pub(super) struct TopK(pub usize);

impl Default for TopK {
    fn default() -> Self {
        Self(3)
    }
}

// From a float, since to JSON Schema 3.0 is an integer.
impl TryFrom<f64> for TopK {
    type Error = &'static str;

    fn try_from(count: f64) -> Result<Self, Self::Error> {
        let valid = (1.0..=10.0).contains(&count) && count.fract() == 0.0;
        valid
            .then_some(Self(count as usize))
            .ok_or("must be a whole number from 1 to 10")
    }
}

/// Leave out passages that score less than this.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
#[serde(try_from = "f32")]
#[schemars(extend("minimum" = 0, "maximum" = 1))]
pub(super) struct MinScore(pub f32);

impl TryFrom<f32> for MinScore {
    type Error = &'static str;

    fn try_from(score: f32) -> Result<Self, Self::Error> {
        (0.0..=1.0)
            .contains(&score)
            .then_some(Self(score))
            .ok_or("must be from 0 to 1")
    }
}

/// Knowledge bases, by the ids that kb_meta gives. Left out: all that you may see.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(extend("minItems" = 1))]
pub(super) struct KbIds(pub Vec<String>);

impl TryFrom<Vec<String>> for KbIds {
    type Error = &'static str;

    // An empty list passes any policy of the form "all of kbIds are …", so it must not mean "all".
    fn try_from(ids: Vec<String>) -> Result<Self, Self::Error> {
        (!ids.is_empty())
            .then_some(Self(ids))
            .ok_or("must name a knowledge base, or be left out")
    }
}

/// Front matter that a document must have. A list means any of its values.
#[derive(Default, Deserialize, JsonSchema, Serialize)]
#[serde(try_from = "Filters")]
#[schemars(extend("maxProperties" = MAX_FILTERS))]
pub(super) struct FrontMatter(pub Filters);

const MAX_FILTERS: usize = 16;
const MAX_FILTER_VALUES: usize = 100;

impl TryFrom<Filters> for FrontMatter {
    type Error = String;

    fn try_from(filters: Filters) -> Result<Self, String> {
        let plain = |value: &Value| value.is_string() || value.is_number() || value.is_boolean();
        let usable = |value: &Value| {
            plain(value)
                || value.as_array().is_some_and(|items| {
                    items.len() <= MAX_FILTER_VALUES && items.iter().all(plain)
                })
        };
        match filters.iter().find(|(_, value)| !usable(value)) {
            Some((name, _)) => Err(format!(
                "{name:?} must be a string, a number, a boolean or a list of up to {MAX_FILTER_VALUES} of them"
            )),
            None if filters.len() > MAX_FILTERS => {
                Err(format!("must have at most {MAX_FILTERS} fields"))
            }
            None => Ok(Self(filters)),
        }
    }
}
