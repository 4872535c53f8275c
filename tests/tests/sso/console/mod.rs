//! Single sign-on at the admin listener: the console, and the command line.

mod chromium;
mod claims;
mod command_line;
mod names;
mod session;
mod sign_in;

use std::net::SocketAddr;

use toolward_tests::http::{Request, Response};
use toolward_tests::sso::{Cookie, Provider, decode_form};
use toolward_tests::{Setup, Value, json};
use url::{Position, Url};

use crate::Rig;

const PROOF: &str = "Toolward-Console-Proof";
const POLICY: &str = "version: 1
rules:
  - name: everything
    allow: { tools: [orders/*] }
tools:
  - match: [orders/refund]
    approval: { by: { groups: [admin] }, wait: 0s }
";

/// `ada` is an admin, and approves refunds.
fn with_admin(setup: Setup, provider: &Provider) -> Setup {
    provider.describe("ada", json!({ "groups": ["admin"] }));
    setup.policy(POLICY)
}

/// For real browsers and commands, which have to reach `public_url` themselves.
fn on_loopback() -> Rig {
    let rig =
        Rig::with(|setup, provider| with_admin(setup, provider).set("public_url", Value::Null));
    let callback = rig.gateway.url("/oauth/callback");
    rig.provider.script().redirect_uris.push(callback);
    rig
}

/// A browser's view of an admin listener.
#[derive(Clone)]
struct Console {
    address: SocketAddr,
    host: String,
}

/// A redirect from the console's routes.
struct Redirect {
    location: String,
    /// Those that it sets, and not those that it removes.
    cookies: Vec<Cookie>,
}

/// What a signed-in page sends.
struct Session {
    cookie: String,
    proof: String,
}

impl Console {
    fn of(rig: &Rig) -> Self {
        let address = rig.gateway.admin_address();
        let host = address.to_string();
        Self { address, host }
    }

    fn named(self, host: &str) -> Self {
        let host = host.to_owned();
        Self { host, ..self }
    }

    fn request(&self, method: &str, path: &str) -> Request {
        Request::new(method, self.address, path).header("Host", &self.host)
    }

    fn begin(&self, query: &str) -> Redirect {
        let path = format!("/console/sign-in?{query}");
        Redirect::of(&self.request("GET", &path).send())
    }

    /// Brings the authorization server's answer to the callback.
    fn finish(&self, begun: &Redirect, answer: &str) -> Redirect {
        let answer = Url::parse(answer).unwrap();
        let path = format!("/console/callback{}", &answer[Position::AfterPath..]);
        let request = self.request("GET", &path);
        Redirect::of(&request.header("Cookie", &begun.cookie_header()).send())
    }

    fn sign_in(&self, rig: &Rig, person: &str) -> Session {
        let begun = self.begin("");
        let answer = decide(rig, person, &begun.location, "allow");
        self.finish(&begun, &answer).session()
    }

    fn api(&self, session: &Session, method: &str, route: &str) -> Request {
        (self.request(method, &format!("/api/mcp/{route}")))
            .header("Cookie", &session.cookie)
            .header(PROOF, &session.proof)
            .header("Sec-Fetch-Site", "same-origin")
    }
}

impl Redirect {
    #[track_caller]
    fn of(response: &Response) -> Self {
        assert_eq!(response.status, 303);
        let headers = response.headers.0.iter();
        let lines = headers.filter(|(name, _)| name.eq_ignore_ascii_case("Set-Cookie"));
        let cookies = lines.map(|(_, line)| Cookie::parse(line));
        Self {
            location: response.headers.get("Location").unwrap().to_owned(),
            cookies: cookies.filter(|it| it.max_age() != Some(0)).collect(),
        }
    }

    fn cookie_header(&self) -> String {
        let pairs = (self.cookies.iter()).map(|it| format!("{}={}", it.name, it.value));
        Vec::from_iter(pairs).join("; ")
    }

    /// What the console's page is told.
    #[track_caller]
    fn outcome(&self) -> Value {
        decode_form(self.location.strip_prefix("../#").unwrap())
    }

    #[track_caller]
    fn session(&self) -> Session {
        Session {
            cookie: self.cookie_header(),
            proof: self.outcome()["proof"].as_str().unwrap().to_owned(),
        }
    }
}

/// Answers the consent page at `url`, and gives the URL to which the browser is sent back.
#[track_caller]
fn decide(rig: &Rig, person: &str, url: &str, decision: &str) -> String {
    let browser = rig.browser(person);
    let last = browser.follow(browser.decide(&browser.open(url), decision));
    let Some(answer) = last.location() else {
        panic!("expected a redirect, and got {}", last.summary())
    };
    answer
}

/// Has a call of `person` wait for approval.
fn ask_for_refund(rig: &Rig, person: &str) {
    let client = rig.site.holder(&rig.sign_in(person).access);
    assert!(!client.call("orders_refund", json!({})).succeeded());
}
