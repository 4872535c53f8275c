//! Confirming a call on `/account`, for a client with no elicitation.

use toolward_tests::sso::{Application, Browser, Page, Provider, Site};
use toolward_tests::{Client, Gateway, Upstream, Value, json, key_of};

use crate::{arguments_got, files, last_call, setup};

const ALWAYS: &str = "tools: [{match: [fs/write], confirm: {message: This replaces a file.}}]";
const MARKUP: &str = "</pre><script>alert(1)</script>";

/// Alice and Bob each have a key for confirming beside their own, and people can sign in.
struct Rig {
    gateway: Gateway,
    upstream: Upstream,
    provider: Provider,
    site: Site,
}

impl Rig {
    fn start(has_sign_in: bool) -> Self {
        let (upstream, provider) = (files(), Provider::start());
        let key = |subject: &str, name: &str, scopes: &[&str]| json!({ "subject": subject, "key": key_of(name), "scopes": scopes });
        let keys = json!([
            key("alice", "alices-hand", &["toolward:confirm"]),
            key("alice", "alice", &[]),
            key("alice", "alices-other-agent", &[]),
            key("bob", "bobs-hand", &["toolward:confirm"]),
        ]);
        let setup = setup(&upstream, ALWAYS).set("auth.keys", keys);
        let gateway = if has_sign_in {
            setup.sign_in(&provider)
        } else {
            setup
        }
        .start();
        Self {
            site: Site::of(&gateway),
            gateway,
            upstream,
            provider,
        }
    }

    fn browser(&self, person: &str) -> Browser {
        self.provider.browser(&self.site, person)
    }

    /// The token of a client that `person` has signed in.
    fn token_of(&self, person: &str) -> String {
        let app = Application::register(&self.site, json!({}));
        app.sign_in(&self.browser(person), json!({})).access
    }
}

#[track_caller]
fn link_of(client: &Client, arguments: Value) -> String {
    let reply = client.call("write", arguments);
    assert_eq!(reply.category(), "CONFIRMATION_REQUIRED");
    let url = reply.detail()["url"].as_str().unwrap();
    assert!(
        reply.message().ends_with(url) && url.contains("/account/"),
        "{}",
        reply.message()
    );
    url.to_owned()
}

#[track_caller]
fn answer(browser: &Browser, page: &Page, link: &str, answer: &str) -> Page {
    browser.press(
        page,
        link.rsplit('/').next().unwrap(),
        json!({ "answer": answer }),
    )
}

#[test]
fn a_person_who_signs_in_confirms_those_arguments_for_one_use() {
    let rig = Rig::start(true);
    let (sam, browser) = (rig.site.holder(&rig.token_of("sam")), rig.browser("sam"));
    let arguments = json!({ "path": MARKUP });
    let link = link_of(&sam, arguments.clone());

    let page = browser.open(&link);
    assert!(
        page.text().contains("This replaces a file.") && page.text().contains("fs/write"),
        "{}",
        page.summary()
    );
    assert!(page.elements("script").is_empty() && page.body.contains("&lt;script&gt;"));
    assert!(browser.open("/account").links().contains(&link));
    assert_eq!(
        link_of(&sam, arguments.clone()),
        link,
        "opening the page confirms nothing"
    );
    assert_eq!(answer(&browser, &page, &link, "confirm").status, 200);

    link_of(&sam, json!({ "path": "another" }));
    sam.call("write", arguments.clone()).result();
    assert_eq!(last_call(&rig.gateway)["confirmed"], true);
    link_of(&sam, arguments.clone());
    assert_eq!(
        answer(&browser, &page, &link, "confirm").status,
        404,
        "the old form is sent again"
    );
    link_of(&sam, arguments.clone());
    assert_eq!(arguments_got(&rig.upstream), json!([arguments]));
    let audit = rig.gateway.folder.audit();
    let event = audit
        .iter()
        .find(|it| it["event"] == "call_confirmed")
        .unwrap();
    assert_eq!(
        json!([event["caller"]["subject"], event["toolName"]]),
        json!(["sam", "write"])
    );
}

#[test]
fn a_no_is_told_to_the_client_once() {
    let rig = Rig::start(true);
    let (sam, browser) = (rig.site.holder(&rig.token_of("sam")), rig.browser("sam"));
    let link = link_of(&sam, json!({}));

    answer(&browser, &browser.open(&link), &link, "decline");

    assert_eq!(sam.call("write", json!({})).category(), "PERMISSION_DENIED");
    link_of(&sam, json!({}));
    assert!(rig.upstream.calls().is_empty());
}

#[test]
fn neither_the_agents_token_nor_another_person_can_confirm() {
    let rig = Rig::start(true);
    let token = rig.token_of("sam");
    let sam = rig.site.holder(&token);
    let link = link_of(&sam, json!({ "path": "private" }));
    let sams_browser = rig.browser("sam");
    let sams_page = sams_browser.open(&link);
    let (_, form) = &sams_page.forms()[0];
    let mut fields = form.clone();
    fields["answer"] = json!("confirm");

    let as_bearer = [
        rig.site.request("GET", &link),
        rig.site.form(&link, &fields),
    ];
    for request in as_bearer {
        let page = rig.site.send(&request.bearer(&token));
        assert!(
            page.status != 200 && !page.body.contains("private"),
            "{}",
            page.summary()
        );
    }
    let agents_browser = rig.browser("nobody");
    let typed = agents_browser.press(
        &agents_browser.open("/account/key"),
        "/account/key",
        json!({ "key": token }),
    );
    assert_eq!(typed.status, 403);
    let kim = rig.browser("kim");
    let kims_page = kim.open(&link);
    assert!(
        kims_page.status == 403 && !kims_page.body.contains("private"),
        "{}",
        kims_page.summary()
    );
    fields["token"] = kims_page.forms()[0].1["token"].clone();
    let forged = kim.navigating(rig.site.form(&link, &fields), &link, "same-origin");
    assert_eq!(kim.send(&forged).status, 403);

    link_of(&sam, json!({ "path": "private" }));
    assert!(rig.upstream.calls().is_empty());
}

#[test]
fn a_keys_holder_confirms_only_with_their_key_for_confirming() {
    let rig = Rig::start(false);
    let alice = rig.gateway.legacy("alice");
    let link = link_of(&alice, json!({ "path": "private" }));
    let hand = rig.browser("");
    let page = hand.open_with_key(&link, "alices-hand");
    assert!(page.body.contains("private"), "{}", page.summary());

    for key in ["alice", "alices-other-agent", "bobs-hand"] {
        let browser = rig.browser("");
        let refused = browser.open_with_key(&link, key);
        assert!(
            refused.status == 403 && !refused.body.contains("private"),
            "{key}: {}",
            refused.summary()
        );
        let own_token = browser.open("/account").forms()[0].1["token"].clone();
        let forged =
            browser.submission(&page, 0, json!({ "answer": "confirm", "token": own_token }));
        assert_eq!(browser.send(&forged).status, 403, "{key}");
    }
    link_of(&alice, json!({ "path": "private" }));

    answer(&hand, &page, &link, "confirm");
    rig.gateway.restart();
    alice.call("write", json!({ "path": "private" })).result();
    assert_eq!(rig.upstream.calls().len(), 1);
}

#[test]
fn an_agent_that_was_given_the_key_for_confirming_can_not_confirm_its_own_calls() {
    let rig = Rig::start(false);
    let link = link_of(&rig.gateway.modern("alices-hand"), json!({}));

    assert_eq!(
        rig.browser("").open_with_key(&link, "alices-hand").status,
        403
    );
}

#[test]
fn a_callers_oldest_links_make_room_for_its_new_ones() {
    let rig = Rig::start(false);
    let alice = rig.gateway.modern("alice");

    let links = Vec::from_iter((0..120).map(|n| link_of(&alice, json!({ "n": n }))));

    let is_kept = |link: &&String| rig.site.get(link).status == 200;
    assert_eq!(links.iter().filter(is_kept).count(), 100);
    assert!(links[110..].iter().all(|link| is_kept(&link)));
}
