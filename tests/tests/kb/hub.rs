//! Downloading a model.

use std::sync::mpsc;

use toolward_tests::Ran;
use toolward_tests::http::Server;

use crate::server::Kb;

#[test]
fn the_token_follows_a_redirect_within_the_hub_and_no_other() {
    let (record, requests) = mpsc::channel();
    let serve = |name: &'static str, elsewhere: Option<String>| {
        let record = record.clone();
        Server::http(move |request| {
            let token = request.headers.get("authorization").map(str::to_owned);
            record
                .send((name, request.path.starts_with("/renamed"), token))
                .unwrap();
            match &elsewhere {
                Some(url) if request.path == "/renamed" => {
                    request.respond(302, &[("Location", url)], "")
                }
                Some(_) => request.respond(307, &[("Location", "/renamed")], ""),
                None => request.respond(500, &[], ""),
            };
        })
    };
    let cdn = serve("cdn", None);
    let hub = serve("hub", Some(cdn.url("/file")));
    let kb = Kb::of(&[]);
    let mut index = kb.command("index");
    index.args([
        "--embedder",
        "acme/private",
        "--hub",
        &hub.url("/"),
        "--models",
    ]);
    let ran = Ran::from(index.arg(kb.0.path("models")).env("HF_TOKEN", "hf_test"));
    assert!(ran.stderr.contains("can't download"), "{ran:?}");
    let token = || Some("Bearer hf_test".to_owned());
    assert_eq!(
        Vec::from_iter(requests.try_iter()),
        [
            ("hub", false, token()),
            ("hub", true, token()),
            ("cdn", false, None)
        ]
    );
}
