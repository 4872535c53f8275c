//! The policy file as it is written. The doc comments here are what an editor shows.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::checks::{OnError, Phase};
pub(crate) use crate::context::Context;
use crate::limits::Rate;
use crate::masks::Masks;
use crate::redact::{Action, Detector, Direction};
use crate::tools::Arguments;
use crate::who::Who;
use crate::yaml::{Located, OneOrList, Period, Size, SwitchOr, non_empty, present};

pub(crate) const VERSION: u32 = 1;

pub(crate) type Text = Located<String>;

/// A Toolward policy. Nothing is allowed until a rule allows it, a deny beats every allow, and order has no meaning.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "Toolward policy")]
pub(crate) struct Document {
    #[serde(rename = "version")]
    #[schemars(range(min = 1, max = 1))]
    _version: u32,
    /// Who may use what.
    #[serde(default)]
    pub rules: Vec<Rule>,
    /// What holds for a tool whoever calls it. Every entry that matches applies.
    #[serde(default)]
    pub tools: Vec<Tool>,
    /// How often, and how many at once.
    #[serde(default)]
    pub limits: Vec<Limit>,
    /// What to keep out of traffic. Audit records and logs are always redacted.
    #[serde(default)]
    pub redact: Vec<Redact>,
    /// What a caller may not do freely once it has read what strangers wrote.
    #[serde(default)]
    pub flows: Vec<Flow>,
    /// What to ask the config's `services`. They are asked in this order.
    #[serde(default)]
    pub checks: Vec<Check>,
    /// Run at every load. A policy that fails one is not applied.
    #[serde(default)]
    pub tests: Vec<Test>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub name: Text,
    /// Left out: every signed-in caller.
    #[serde(default, deserialize_with = "present")]
    pub who: Option<Who>,
    #[serde(default, deserialize_with = "present")]
    pub allow: Option<Things>,
    #[serde(default, deserialize_with = "present")]
    pub deny: Option<Things>,
    /// A CEL condition over `caller`, `args`, `tool` and `now`.
    #[serde(default, deserialize_with = "present")]
    pub when: Option<Text>,
    /// What the model reads when this rule's condition stops a call.
    pub message: Option<String>,
    /// Counted and audited, not enforced.
    #[serde(default)]
    pub shadow: bool,
}

/// Patterns of the form `upstream/name`, where `*` is any run of characters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Things {
    #[serde(default)]
    pub tools: Vec<Text>,
    /// `upstream/URI`.
    #[serde(default)]
    pub resources: Vec<Text>,
    #[serde(default)]
    pub prompts: Vec<Text>,
    /// What an upstream may ask of the client: `upstream/sampling`, `upstream/elicitation`, `upstream/roots`.
    #[serde(default)]
    pub asks: Vec<Text>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    #[serde(rename = "match", deserialize_with = "non_empty")]
    pub patterns: Vec<Text>,
    /// Arguments to overwrite with the value of a CEL expression. They leave the listed schema.
    #[serde(default)]
    pub set: BTreeMap<String, Text>,
    #[serde(default, deserialize_with = "present")]
    pub approval: Option<Approval>,
    #[serde(default, deserialize_with = "present")]
    pub confirm: Option<SwitchOr<Confirm>>,
    #[serde(default, deserialize_with = "present")]
    pub idempotency: Option<Idempotency>,
    pub timeout: Option<Located<Period>>,
    /// A notice for the tool's description.
    pub deprecated: Option<String>,
    /// The name that clients see.
    pub rename: Option<Text>,
    /// Replaces the upstream's description.
    pub description: Option<String>,
    pub arguments: Option<Arguments>,
    /// Whether the tool may be sent text that holds a `[REDACTED:kind]` mask. Default: refuse.
    pub masks: Option<Masks>,
    /// Text past this size is cut, and the result says so.
    pub max_result: Option<Size>,
}

/// A person has to agree to the call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Approval {
    /// A CEL condition. Left out: every call.
    #[serde(default, deserialize_with = "present")]
    pub when: Option<Text>,
    /// Who may approve. Never the caller itself.
    #[serde(deserialize_with = "present")]
    #[schemars(required)]
    pub by: Option<Located<Who>>,
    /// How long a request, and the approval of it, last. Default: 15m.
    pub ttl: Option<Located<Period>>,
    /// How long the call waits for an answer. Default: 0s.
    pub wait: Option<Period>,
}

/// The user who calls has to agree to the call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Confirm {
    /// A CEL condition. Left out: every call.
    #[serde(default, deserialize_with = "present")]
    pub when: Option<Text>,
    /// What the user reads above the arguments.
    pub message: Option<String>,
}

/// A repeat of a call gets the first one's result.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Idempotency {
    /// A CEL expression that says which calls are the same.
    pub key: Text,
    /// How long a result is kept. Default: 24h.
    pub ttl: Option<Located<Period>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limit {
    pub name: Text,
    /// Left out: every caller.
    #[serde(default, deserialize_with = "present")]
    pub who: Option<Who>,
    /// Left out: every request.
    #[serde(default, deserialize_with = "non_empty")]
    pub tools: Vec<Text>,
    /// What gets a bucket of its own: `subject` (the default), `group` (each one in `who`), `tenant`, `client`, `tool`, `ip` or a CEL expression. `[]`: one for all.
    #[serde(default, deserialize_with = "present")]
    pub per: Option<Located<OneOrList<String, Text>>>,
    pub rate: Option<Rate>,
    /// How many may come at once after a quiet time. Default: the rate's count.
    pub burst: Option<NonZeroU32>,
    /// How many may be in flight.
    pub concurrent: Option<NonZeroU32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Redact {
    pub name: Text,
    /// Left out: every caller.
    #[serde(default, deserialize_with = "present")]
    pub who: Option<Who>,
    #[serde(rename = "in", deserialize_with = "non_empty")]
    pub directions: Vec<Direction>,
    /// Narrows the entry to these tools. With no `tools`, `resources` or `prompts`, it covers everything.
    #[serde(default, deserialize_with = "non_empty")]
    pub tools: Vec<Text>,
    #[serde(default, deserialize_with = "non_empty")]
    pub resources: Vec<Text>,
    #[serde(default, deserialize_with = "non_empty")]
    pub prompts: Vec<Text>,
    #[serde(default)]
    pub detect: Vec<Detector>,
    /// Keys whose values go, whatever their case, `_` and `-`.
    #[serde(default)]
    pub keys: Vec<Text>,
    /// Regular expressions, each under the kind that its mask names.
    #[serde(default)]
    pub patterns: BTreeMap<String, Text>,
    #[serde(default)]
    pub action: Action,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Flow {
    pub name: Text,
    /// Left out: every caller.
    #[serde(default, deserialize_with = "present")]
    pub who: Option<Who>,
    /// The tools, resources and prompts that bring in strangers' text.
    #[serde(deserialize_with = "non_empty")]
    pub after: Vec<Text>,
    /// The ones that send something out.
    #[serde(deserialize_with = "non_empty")]
    pub then: Vec<Text>,
    /// How long after the last such read. Left out: as long as the session that read, or a day if there is none.
    #[serde(rename = "for", default, deserialize_with = "present")]
    pub lasts: Option<Located<Period>>,
    /// With neither this nor `confirm`, the call is denied.
    #[serde(default, deserialize_with = "present")]
    pub approval: Option<Approval>,
    #[serde(default, deserialize_with = "present")]
    pub confirm: Option<SwitchOr<Confirm>>,
    /// What the model reads when it is denied, or the user when asked to confirm.
    pub message: Option<String>,
}

/// A service that allows, refuses or rewrites.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    pub name: Text,
    /// Left out: every caller.
    #[serde(default, deserialize_with = "present")]
    pub who: Option<Who>,
    /// One of the config's `services`.
    pub service: Text,
    #[serde(rename = "in", deserialize_with = "non_empty")]
    pub phases: Vec<Phase>,
    /// Narrows the check to these tools. With no `tools`, `resources` or `prompts`, it covers everything.
    #[serde(default, deserialize_with = "non_empty")]
    pub tools: Vec<Text>,
    #[serde(default, deserialize_with = "non_empty")]
    pub resources: Vec<Text>,
    #[serde(default, deserialize_with = "non_empty")]
    pub prompts: Vec<Text>,
    #[serde(default)]
    pub on_error: OnError,
    /// Asked, counted and audited, not enforced.
    #[serde(default)]
    pub shadow: bool,
}

/// Give one of `call`, `read`, `prompt` and `ask`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Test {
    pub name: Text,
    pub caller: TestCaller,
    /// `upstream/tool`.
    pub call: Option<Text>,
    /// `upstream/URI`.
    pub read: Option<Text>,
    pub prompt: Option<Text>,
    pub ask: Option<Text>,
    #[serde(default)]
    pub args: serde_json::Map<String, serde_json::Value>,
    /// The tool's annotations, for conditions that read them.
    pub annotations: Option<serde_json::Map<String, serde_json::Value>>,
    /// The time, as in `2030-01-31T09:00:00Z`, for conditions that read `now`.
    pub at: Option<Text>,
    /// What the caller has just used, for flows.
    #[serde(default)]
    pub after: Vec<Text>,
    pub expect: Located<Expectation>,
    /// The rule or flow that has to decide.
    pub rule: Option<Text>,
    /// All the checks that have to be asked. A test asks no service.
    #[serde(default, deserialize_with = "present")]
    pub checks: Option<Located<Vec<String>>>,
    /// All the limits that have to count the request.
    #[serde(default, deserialize_with = "present")]
    pub limits: Option<Located<Vec<String>>>,
    /// All the `redact` entries that have to search the request or its result.
    #[serde(default, deserialize_with = "present")]
    pub redact: Option<Located<Vec<String>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TestCaller {
    pub subject: String,
    /// Default: `toolward:key`, a caller with an API key.
    pub issuer: Option<String>,
    pub tenant: Option<String>,
    pub client: Option<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The token's other claims.
    #[serde(default)]
    pub claims: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Expectation {
    Allow,
    /// Refused in any way.
    Deny,
    Approval,
    /// The user is asked, whether or not an approval is needed too.
    Confirm,
    /// Refused, and not listed either.
    Hidden,
    /// Refused until the caller gets another scope.
    StepUp,
}

impl Text {
    pub(crate) fn shared(&self) -> Arc<str> {
        self.value.as_str().into()
    }
}
