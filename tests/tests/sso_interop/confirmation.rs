//! Confirming a call in Chromium, for a client that can show no form.

use toolward_tests::{ALLOW_ALL, MODERN, json};

use crate::rig::{Browser, PlainClient, Provider, Site};

const CONFIRM: &str = "tools: [{match: [orders/refund], confirm: {message: This pays money out.}}]";

#[test]
fn a_person_logs_in_at_the_link_on_a_phone_and_confirms_and_the_repeated_call_runs_once() {
    let site = Site::new();
    let provider = Provider::of(&site);
    let policy = format!("{ALLOW_ALL}{CONFIRM}");
    let gateway = site.setup(&provider.issuer).policy(&policy).start();
    let mut client = PlainClient::register(&gateway);
    client.sign_in(&mut Browser::new(&provider.issuer));
    let agent = (gateway.stranger().bearer(client.access_token())).speaking(MODERN);
    let note = "x".repeat(3000);
    let arguments = json!({ "amount": 900, "note": note });
    let refund = || agent.call("orders_refund", arguments.clone());
    let link = refund().detail()["url"].as_str().unwrap().to_owned();

    let size = json!({ "viewport": { "width": 360, "height": 740 }, "javaScriptEnabled": false });
    let mut phone = Browser::with(&provider.issuer, size);
    assert!(phone.open(&link).url.starts_with(&provider.issuer));
    let page = phone.log_in(&link);
    assert_eq!((&page.url, page.width), (&link, 360), "{page:#?}");
    for shown in [
        "This pays money out.",
        "orders/refund",
        r#""amount": 900"#,
        &note,
    ] {
        assert!(page.text.contains(shown), "{page:#?}");
    }
    assert_eq!(refund().category(), "CONFIRMATION_REQUIRED");

    let confirmed = phone.press(&link, "Confirm");
    assert!(confirmed.text.contains("Confirmed"), "{confirmed:#?}");

    assert_eq!(refund().text(), "refunded");
    assert_eq!(refund().category(), "CONFIRMATION_REQUIRED");
    assert_eq!(site.arguments_got(), [arguments]);
}
