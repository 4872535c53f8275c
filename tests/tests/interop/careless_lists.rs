//! Lists of entries with random rubbish in every field, held to the published schemas and given to
//! the official clients. `TOOLWARD_SEED` tries other entries.

use fastrand::Rng;
use toolward_tests::counterparts::node;
use toolward_tests::{Gateway, MODERN, Program, REVISIONS, Setup, Upstream, Value, json};

use crate::sdk_client::{Sdk, SdkClient, for_each_client};

const ENTRIES: usize = 120;
/// Each list's method, its field, and its result's name in the published schemas.
const LISTS: [(&str, &str, &str); 4] = [
    ("tools/list", "tools", "ListToolsResult"),
    ("prompts/list", "prompts", "ListPromptsResult"),
    ("resources/list", "resources", "ListResourcesResult"),
    (
        "resources/templates/list",
        "resourceTemplates",
        "ListResourceTemplatesResult",
    ),
];

const FIELDS: &str = "title description icons annotations execution arguments mimeType size _meta";
const INNER_FIELDS: &str =
    "name title description required src mimeType sizes theme audience priority
    lastModified readOnlyHint destructiveHint idempotentHint openWorldHint taskSupport";
/// Keywords that ask nothing of the value where they stand.
const NEUTRAL: &str =
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $async $comment
    title description default examples example nullable readOnly deprecated format formatMinimum
    contentEncoding discriminator x-mcp-header";
const PLAIN: &str = "type enum const required minimum maximum exclusiveMinimum exclusiveMaximum multipleOf
    minLength maxItems minContains maxProperties uniqueItems dependentRequired $recursiveRef nullable";
const ONE: &str = "items additionalItems unevaluatedItems contains additionalProperties
    unevaluatedProperties propertyNames not if then else contentSchema x-other";
const SEVERAL: &str = "allOf anyOf oneOf prefixItems items";
const BY_NAME: &str =
    "properties patternProperties $defs definitions dependencies dependentSchemas";
const REFERENCES: &str = "# #/ #a a #/$defs/a #/$defs/b #/definitions/a #/properties/x #/properties #/required
    #/properties/x/items/0 #/properties/x/allOf/0 #/properties/x/not #/$defs/a/oneOf/0 #/$defs/a/x-other
    #/$defs/100% #/$defs/a/default https://example.com/a https://example.com/a#/$defs/a other.json";
const PATTERN_PARTS: &str = r"a z 0 - _ : . ^ $ | * + ? ( ) ) [ ] ] [^ { } {2} {,2} {2,1} (?: (?= (?<= (?<n> (?P<n>
    (?i) \ \d \w \b \A \Z \- \_ \1 \p{L} \u00e9 \x{e9} \ud83d [:alpha:] && é 😀";

struct Rubbish(Rng);

impl Rubbish {
    fn new() -> Self {
        let seed = std::env::var("TOOLWARD_SEED").map_or(14, |seed| seed.parse().unwrap());
        Self(Rng::with_seed(seed))
    }

    fn word(&mut self, words: &str) -> String {
        self.0
            .choice(Vec::from_iter(words.split_whitespace()))
            .unwrap()
            .to_owned()
    }

    fn many(&mut self, most: usize, one: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.0.usize(..=most)).map(|_| one(self)).collect()
    }

    fn scalar(&mut self) -> Value {
        let all = json!([
            null, null, true, false, 0, 1, -1, 0.5, 7, 2.0, 1e30, u64::MAX, "", "a", "a", "b", "true", "5", "a b", "#a", "#/a",
            "string", "STRING", "int", "null", "object", "any", "user", "Dark", "optional", "date",
            "2030-01-31", "2030-01-31T09:00:00", "2030-01-31 09:00+0100", "2030-02-30T09:00:00Z",
            "2030-01-31T23:59:60Z", "https://example.com/a", "http://json-schema.org/draft-04/schema#",
            "https://json-schema.org/draft-07/schema", "https://json-schema.org/draft/2019-09/schema",
            [], {}, ["a", "a"], ["string", null], { "$id": "a" }, { "$anchor": "1" },
        ]);
        self.0.choice(all.as_array().unwrap()).unwrap().clone()
    }

    fn field(&mut self, depth: usize) -> Value {
        match self.0.usize(..if depth == 0 { 1 } else { 4 }) {
            0 => self.scalar(),
            1 => self.many(3, |rubbish| rubbish.field(depth - 1)),
            _ => (0..6)
                .map(|_| (self.word(INNER_FIELDS), self.field(depth / 2)))
                .collect(),
        }
    }

    fn pattern(&mut self) -> String {
        (0..self.0.usize(1..7))
            .map(|_| self.word(PATTERN_PARTS))
            .collect()
    }

    fn schema(&mut self, depth: usize) -> Value {
        if self.0.usize(..8) == 0 {
            return self.scalar();
        }
        (0..self.0.usize(1..5))
            .map(|_| self.keyword(depth))
            .collect()
    }

    fn keyword(&mut self, depth: usize) -> (String, Value) {
        match self.0.usize(..if depth == 0 { 5 } else { 10 }) {
            0 => (self.word(NEUTRAL), self.scalar()),
            1 | 2 => (self.word(PLAIN), self.scalar()),
            3 => (
                self.word("$ref $ref $ref $dynamicRef"),
                self.word(REFERENCES).into(),
            ),
            4 => ("pattern".into(), self.pattern().into()),
            5 => (
                self.word(&[ONE, SEVERAL, BY_NAME, "$ref pattern"].join(" ")),
                self.scalar(),
            ),
            6 | 7 => (self.word(ONE), self.schema(depth - 1)),
            8 => (
                self.word(SEVERAL),
                self.many(2, |rubbish| rubbish.schema(depth - 1)),
            ),
            _ => {
                let names = [self.word("a b type id $ref nullable"), self.pattern()];
                let all = names.map(|name| (name, self.schema(depth - 1)));
                (self.word(BY_NAME), all.into_iter().collect())
            }
        }
    }

    /// Whatever else is in it, this asks that `n` be an integer, and accepts `{"n": 1}`.
    fn root(&mut self) -> Value {
        let mut root = json!({
            "type": "object",
            "properties": { "n": { "type": "integer" }, "x": self.schema(3) },
            "$defs": { "a": self.schema(2), "b": self.schema(0) },
        });
        // As `true`, this would ask for `x`.
        root["properties"]["x"]
            .as_object_mut()
            .map(|x| x.remove("required"));
        root[self.word("$schema $id nullable")] = self.scalar();
        root[self.word(NEUTRAL)] = self.scalar();
        root
    }

    fn entry(&mut self, list: &str, number: usize) -> Value {
        let mut entry: Value = (0..4).map(|_| (self.word(FIELDS), self.field(2))).collect();
        entry["name"] = self.scalar();
        match list {
            "resources" => {
                let starts = ["note://", "note://a ", "", "/é#?", "//a:b/", "up+:"];
                entry["uri"] = format!("{}{number}", starts[number % starts.len()]).into();
            }
            "resourceTemplates" => entry["uriTemplate"] = format!("note://{number}/{{id}}").into(),
            _ => entry["name"] = format!("{}{number}", self.word("t a/b a.b é a:b")).into(),
        }
        if list == "tools" {
            (entry["inputSchema"], entry["outputSchema"]) = (self.root(), self.root());
        }
        entry
    }
}

/// An upstream with `ENTRIES` entries in each list, among things that are no entries.
fn careless() -> Upstream {
    let (mut rubbish, upstream) = (Rubbish::new(), Upstream::modern());
    for (method, list, _) in LISTS {
        let mut entries = Vec::from_iter((0..ENTRIES).map(|number| rubbish.entry(list, number)));
        entries.extend([
            entries[0].clone(),
            json!(null),
            json!("a"),
            json!([]),
            json!({ "uri": 1 }),
        ]);
        upstream.on(method, move |call| {
            let page = call.response(json!({ list: entries, "nextCursor": null, "_meta": null }));
            call.reply_raw(&page.replace("a b", r"a \ud83d"));
        });
    }
    upstream.on("tools/call", |call| {
        call.reply(json!({ "content": [], "structuredContent": { "n": 1 } }))
    })
}

/// Once the gateway has every list.
fn in_front_of(name: &str, upstream: &Upstream) -> Gateway {
    let gateway = Setup::new().upstream(name, upstream).start();
    for (method, list, _) in LISTS {
        toolward_tests::eventually("the list is whole", || {
            gateway.modern("alice").list(method, list).len() == ENTRIES
        });
    }
    gateway
}

#[test]
fn every_list_is_valid_by_the_published_schema_of_each_revision() {
    let gateway = in_front_of("up", &careless());
    let mut judge = Program::start(&mut node("typescript/published-schemas.ts"));
    let mut errors = |revision: &str, definition: &str, value: &Value| {
        let question = json!({ "revision": revision, "definition": definition, "value": value });
        judge.write_line(&question.to_string());
        judge.read_line("the errors").trim().to_owned()
    };
    for revision in REVISIONS {
        let alice = gateway.client("alice").speaking(revision);
        for (method, list, definition) in LISTS {
            let mut result = alice.request(method, json!({})).result().clone();
            assert_eq!(
                errors(revision, definition, &result),
                "[]",
                "{revision} {method}"
            );

            result[list][0]["description"] = json!(null);
            assert_ne!(errors(revision, definition, &result), "[]");
        }
    }
}

for_each_client!(every_entry_is_accepted_and_every_tool_works: takes_every_list());

fn takes_every_list(sdk: Sdk) {
    let gateway = in_front_of("up", &careless());
    let mut client = SdkClient::connect(sdk, &gateway);
    for (method, list, _) in LISTS {
        let answer = client.send(json!({ "method": method }));
        assert_eq!(answer.result()[list].as_array().unwrap().len(), ENTRIES);
    }
    for tool in client.list("tools") {
        let answer = client.call(&tool, json!({ "n": 1 }));
        assert_eq!(
            answer.result()["structuredContent"]["n"],
            1,
            "{tool}: {answer:?}"
        );
    }
}

#[test]
fn no_rubbish_turns_off_the_rest_of_an_input_schema() {
    let gateway = in_front_of("up", &careless());
    let alice = gateway.legacy("alice");
    for tool in alice.tools() {
        let reply = alice.call(&tool, json!({ "n": "one" }));
        assert!(!reply.succeeded(), "{tool}");
        assert_eq!(reply.category(), "INVALID_ARGUMENT");
    }
}

#[test]
fn what_has_been_mended_is_valid_and_so_passes_a_second_gateway_unchanged() {
    let first = in_front_of("up", &careless());
    let again = Upstream::modern();
    let mended = LISTS.map(|(method, list, _)| {
        let entries = first.modern("alice").list(method, list);
        let page = json!({ list: entries });
        again.on(method, move |call| call.reply(page.clone()));
        entries
    });
    let second = in_front_of("again", &again);
    let alice = second
        .client("alice")
        .at("/servers/again/mcp")
        .speaking(MODERN);
    for ((method, list, _), mended) in LISTS.into_iter().zip(mended) {
        for (again, mended) in alice.list(method, list).iter().zip(&mended) {
            assert_eq!(again.to_string(), mended.to_string());
        }
    }
}
