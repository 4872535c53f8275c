//! Single sign-on: the gateway as an authorization server, between clients and a provider.

#![cfg(test)]

mod account;
mod audit;
mod authorization;
mod blocks;
mod bounds;
mod callback;
mod claims;
mod client_secrets;
mod codes;
mod config;
mod consent;
mod console;
mod discovery;
mod document_addresses;
mod documents;
mod failures;
mod flow;
mod id_jag;
mod id_tokens;
mod leaks;
mod neighbours;
mod openid;
mod providers;
mod redirects;
mod refresh;
mod registration;
mod reloads;
mod replicas;
mod resources;
mod restarts;
mod revocation;
mod scopes;
mod strangers;
mod tampering;
mod verdicts;

use toolward_tests::sso::{Application, Browser, Page, Provider, REDIRECT_URI, Site, Tokens};
use toolward_tests::{Gateway, Reply, Setup, Upstream, Value, at_once, json};

/// A gateway at which everybody may sign in, with one upstream and one registered client.
struct Rig {
    gateway: Gateway,
    provider: Provider,
    /// Offers `orders_search` and `orders_refund`.
    orders: Upstream,
    site: Site,
    app: Application,
}

impl Rig {
    #[track_caller]
    fn start() -> Self {
        Self::with(|setup, _| setup)
    }

    /// With more settings under `auth.sign_in`.
    #[track_caller]
    fn set(settings: Value) -> Self {
        Self::with(|setup, _| with_settings(setup, &settings))
    }

    #[track_caller]
    fn with(change: impl FnOnce(Setup, &Provider) -> Setup) -> Self {
        let (provider, orders) = (Provider::start(), orders());
        let gateway = change(setup(&provider, &orders), &provider).start();
        let site = Site::of(&gateway);
        Self {
            app: Application::register(&site, json!({})),
            gateway,
            provider,
            orders,
            site,
        }
    }

    fn browser(&self, person: &str) -> Browser {
        self.provider.browser(&self.site, person)
    }

    #[track_caller]
    fn sign_in(&self, person: &str) -> Tokens {
        self.app.sign_in(&self.browser(person), json!({}))
    }

    #[track_caller]
    fn refresh(&self, tokens: &Tokens) -> Page {
        self.app.refresh(&tokens.refresh, json!({}))
    }

    #[track_caller]
    fn search(&self, token: &str) -> Reply {
        self.site.holder(token).call("orders_search", json!({}))
    }

    /// Whether a call with this token goes through. If not, it gets 401.
    #[track_caller]
    fn takes(&self, token: &str) -> bool {
        let reply = self.search(token);
        assert!(reply.succeeded() || reply.status == 401, "{reply:?}");
        reply.succeeded()
    }

    /// The caller of a call with this token, as the audit log has it.
    #[track_caller]
    fn caller(&self, token: &str) -> Value {
        self.search(token).result();
        let mut records = self.gateway.folder.audit().into_iter();
        let call = records.rfind(|record| record["method"] == "tools/call");
        call.unwrap()["caller"].take()
    }

    /// Consents, and gives the redirect to the provider.
    #[track_caller]
    fn consent(&self, browser: &Browser) -> Page {
        let page = browser.open(&self.app.authorization_url(json!({})));
        browser.decide(&page, "allow")
    }

    /// Goes on, and gives the URL to which the provider sends the browser back.
    #[track_caller]
    fn callback(&self, browser: &Browser) -> String {
        let provider = self.consent(browser).location().unwrap();
        browser.get(&provider).location().unwrap()
    }

    fn events(&self, name: &str) -> Vec<Value> {
        let records = self.gateway.folder.audit().into_iter();
        records.filter(|record| record["event"] == name).collect()
    }
}

fn orders() -> Upstream {
    Upstream::modern().tools(["search", "refund"])
}

fn setup(provider: &Provider, orders: &Upstream) -> Setup {
    Setup::new().upstream("orders", orders).sign_in(provider)
}

/// Sets each of `settings` under `auth.sign_in`. Null removes one.
fn with_settings(setup: Setup, settings: &Value) -> Setup {
    let settings = settings.as_object().unwrap().iter();
    settings.fold(setup, |setup, (name, value)| {
        setup.set(&format!("auth.sign_in.{name}"), value.clone())
    })
}

const HELPDESK_SECRET: &str = "the helpdesk's secret: 100% + more";
/// Nothing is sent here: a browser stops at the redirect.
const HOSTED: &str = "https://app.example.com/oauth/done";

/// The setting `clients`: `helpdesk`, which has a secret, and `terminal`, which is public.
fn listed() -> Value {
    json!([
        { "client_id": "helpdesk", "name": "Helpdesk", "redirect_uris": [HOSTED], "client_secret": HELPDESK_SECRET },
        { "client_id": "terminal", "redirect_uris": [REDIRECT_URI] },
    ])
}

fn helpdesk(site: &Site) -> Application {
    Application {
        secret: Some(HELPDESK_SECRET.to_owned()),
        redirect_uri: HOSTED.to_owned(),
        ..Application::known_as(site, "helpdesk")
    }
}

/// Anybody may search. A refund takes the scope `orders:write`.
const SCOPED: &str = "version: 1
rules:
  - { name: look, allow: { tools: [orders/search] } }
  - { name: read, who: { scopes: ['orders:read'] }, allow: { resources: [orders/*] } }
  - { name: write, who: { scopes: ['orders:write'] }, allow: { tools: [orders/refund] } }
";

/// The same text, but for one character near its end.
fn altered(text: &str) -> String {
    let (start, end) = text.split_at(text.len() - 6);
    let other = if end.starts_with('a') { 'b' } else { 'a' };
    format!("{start}{other}{}", &end[1..])
}

fn remove(object: &mut Value, member: &str) {
    object.as_object_mut().unwrap().remove(member);
}
