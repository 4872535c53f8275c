//! A gateway in the making, whose URL a provider can be told before it starts.

use toolward_tests::{Port, Setup, Upstream, Value, json};

const POLICY: &str = "version: 1
rules:
  - { name: read, who: { scopes: ['orders:read'] }, allow: { tools: [orders/search] } }
  - { name: write, who: { scopes: ['orders:write'] }, allow: { tools: [orders/refund] } }
";

pub struct Site {
    /// The gateway's `public_url`.
    pub url: String,
    /// Its one upstream, where `search` says "found" and `refund` says "refunded".
    orders: Upstream,
    /// `None` if a balancer has the URL.
    port: Option<Port>,
}

impl Site {
    pub fn new() -> Self {
        let port = Port::default();
        let site = Self::behind(format!("http://{}", port.address()));
        Self {
            port: Some(port),
            ..site
        }
    }

    pub fn behind(url: String) -> Self {
        let orders = Upstream::legacy()
            .on_tool("search", |call| call.reply_text("found"))
            .on_tool("refund", |call| call.reply_text("refunded"));
        Self {
            url,
            orders,
            port: None,
        }
    }

    pub fn endpoint(&self) -> String {
        format!("{}/mcp", self.url)
    }

    pub fn callback(&self) -> String {
        format!("{}/oauth/callback", self.url)
    }

    /// The group `staff` may sign in at `issuer`. A client starts with `orders:read`.
    pub fn setup(&self, issuer: &str) -> Setup {
        let sign_in = json!({
            "issuer": issuer,
            "client_id": super::CLIENT_ID,
            "client_secret": super::CLIENT_SECRET,
            "who": { "groups": ["staff"] },
            "scopes": { "orders:read": "everyone", "orders:write": { "groups": ["staff"] } },
            "default_scopes": ["orders:read"],
        });
        let setup = Setup::new()
            .upstream("orders", &self.orders)
            .set("upstreams.orders.identity", "meta")
            .policy(POLICY)
            .set("public_url", self.url.as_str())
            .set("auth.sign_in", sign_in);
        match &self.port {
            Some(port) => setup.set("listen", port.address().to_string()),
            None => setup,
        }
    }

    /// The arguments of each call that the upstream has got.
    pub fn arguments_got(&self) -> Vec<Value> {
        let calls = self.orders.calls();
        calls.iter().map(|call| call.arguments().clone()).collect()
    }

    /// Who made the latest call, as the upstream was told.
    #[track_caller]
    pub fn last_caller(&self) -> Value {
        let calls = self.orders.calls();
        calls.last().unwrap().params()["_meta"]["toolward/caller"].clone()
    }
}
