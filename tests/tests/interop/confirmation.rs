//! Each official client asks its user to confirm a call, or shows the link.

use toolward_tests::{ALLOW_ALL, Gateway, Setup, Upstream, Value, json};

use crate::sdk_client::{Answer, Sdk, SdkClient, for_each_client};

const CONFIRM: &str = "tools:
  - match: [fs/write]
    set: { owner: caller.subject }
    confirm: { message: This replaces a file. }
";

for_each_client!(only_a_yes_to_the_arguments_shown_runs_a_call_once_from: asks_its_user());
for_each_client!(without_elicitation_a_link_goes_to: gets_the_link());

fn start() -> (Upstream, Gateway) {
    let upstream = Upstream::modern().tools(["write"]);
    let gateway = Setup::new()
        .upstream("fs", &upstream)
        .policy(&format!("{ALLOW_ALL}{CONFIRM}"))
        .start();
    (upstream, gateway)
}

fn arguments() -> Value {
    json!({ "path": "/srv/résumé.md", "lines": 3 })
}

fn asks_its_user(sdk: Sdk) {
    let (upstream, gateway) = start();
    let mut client = SdkClient::connect(sdk, &gateway);
    let mut call = |answer| {
        let outcome = client.call_answering("fs_write", arguments(), answer);
        let [form] = &outcome.forms()[..] else {
            panic!("the user was not asked once: {outcome:?}")
        };
        for shown in [
            "This replaces a file.",
            "fs/write",
            r#""path": "/srv/résumé.md""#,
            r#""lines": 3"#,
            r#""owner": "alice""#,
        ] {
            assert!(form.contains(shown), "{form}");
        }
        outcome
    };
    let accept = |content| json!({ "action": "accept", "content": content });

    let got: Value = (call(accept(json!({ "confirm": true }))).text().parse()).unwrap();
    assert_eq!(
        got,
        json!({ "path": "/srv/résumé.md", "lines": 3, "owner": "alice" })
    );

    for no in [
        accept(json!({ "confirm": false })),
        json!({ "action": "decline" }),
    ] {
        assert_eq!(call(no).refusal()["category"], "PERMISSION_DENIED");
    }
    for unmade in [
        accept(json!({})),
        json!({ "action": "accept" }),
        json!({ "action": "cancel" }),
    ] {
        assert_has_link(&call(unmade), &gateway);
    }
    assert_eq!(upstream.calls().len(), 1);
}

fn gets_the_link(sdk: Sdk) {
    let (upstream, gateway) = start();
    let mut client = SdkClient::without_elicitation(sdk, &gateway);

    let refused = client.call("fs_write", arguments());

    assert_has_link(&refused, &gateway);
    assert!(refused.forms().is_empty() && upstream.calls().is_empty());
}

/// In the text, which the model reads, and in the detail.
#[track_caller]
fn assert_has_link(answer: &Answer, gateway: &Gateway) {
    assert_eq!(answer.refusal()["category"], "CONFIRMATION_REQUIRED");
    let link = answer.refusal()["url"].as_str().unwrap();
    let text = answer.result()["content"][0]["text"].as_str().unwrap();
    assert!(
        link.starts_with(&gateway.url("/account/confirm/")) && text.ends_with(link),
        "{answer:?}"
    );
}
