//! The arrangement that most tests here share: one upstream, named `up`, tried in many cases.

pub use toolward_tests::each;
use toolward_tests::{Kind, LEGACY, MODERN, Reply, Setup, Upstream, Value, json};

/// A case that is a function, and the name under which it fails.
pub type Named<F> = (&'static str, F);

pub const ERAS: [&str; 2] = [LEGACY, MODERN];

/// Allows everything but what is called `secret`.
pub const NO_SECRETS: &str = r#"version: 1
rules:
  - name: everything
    allow: { tools: ["*/*"], resources: ["*/*"], prompts: ["*/*"], asks: ["*/*"] }
  - name: the-rule-against-secrets
    deny: { tools: ["*/secret*"], resources: ["*/file:///secret*"], prompts: ["*/secret*"] }
"#;

pub fn front(upstream: &Upstream) -> Setup {
    Setup::new().upstream("up", upstream)
}

/// Every kind of upstream, with a client of each era.
pub fn across_eras(test: impl Fn(Kind, &'static str) + Sync) {
    let cases = Kind::ALL
        .into_iter()
        .flat_map(|kind| ERAS.map(|revision| (kind, revision)));
    each(cases, |(kind, revision)| test(kind, revision));
}

pub fn text_result(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

/// The params of a call that asks for progress.
pub fn watched(tool: &str) -> Value {
    json!({ "name": tool, "arguments": {}, "_meta": { "progressToken": "mine" } })
}

/// The values of one field of a list's items.
pub fn column<'a>(items: &'a [Value], field: &str) -> Vec<&'a str> {
    items
        .iter()
        .map(|item| item[field].as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_unavailable(reply: &Reply) {
    assert_eq!(reply.category(), "DEPENDENCY_UNAVAILABLE", "{}", reply.raw);
}

/// Nothing that the upstream was sent has `text` in it.
#[track_caller]
pub fn assert_never_saw(upstream: &Upstream, text: &str) {
    for received in upstream.frames() {
        let seen = format!("{} {:?}", received.frame, received.headers);
        assert!(
            !seen.contains(text),
            "the upstream saw {text:?} in {seen:.1000}"
        );
    }
}
