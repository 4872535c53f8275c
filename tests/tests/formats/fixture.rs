//! Working copies of a fixture, and the upstream that it was made against.

use std::fs;
use std::path::{Path, PathBuf};

use toolward_tests::{
    Client, Folder, Gateway, LEGACY, Ran, Redis, Setup, Upstream, Value, binary, json,
};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
pub const STORES: [&str; 2] = ["sqlite", "redis"];
/// The keys, ids and public key that clients kept.
pub const KEPT: &str = "clients.json";
/// Redis's data, as one command a line, each a JSON list of its words.
pub const COMMANDS: &str = "commands.jsonl";
pub const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub const MODELS: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/models");
pub const ORDER: &str = "orders://A-1";

pub fn v1() -> PathBuf {
    Path::new(FIXTURES).join("v1")
}

/// The lock file pins these definitions, so they can't change. Unscripted tools return their arguments.
pub fn shop() -> Upstream {
    let search = json!({
        "name": "search",
        "description": "Finds orders. 查找订单。",
        "inputSchema": { "type": "object", "properties": { "query": { "type": "string" } } },
        "annotations": { "readOnlyHint": true },
    });
    let shop = Upstream::legacy().tool(search);
    for name in [
        "refund", "charge", "inbox", "reply", "report", "export", "confirm",
    ] {
        shop.tool(json!({ "name": name, "inputSchema": { "type": "object" } }));
    }
    shop.resource(ORDER)
        .prompt("greet")
        .introduce("instructions", json!("Be kind."))
}

/// The arguments of a refund that needs approval.
pub fn refund(order: &str) -> Value {
    json!({ "order": order, "amount": 900, "reason": "arrived broken, 已损坏" })
}

/// A gateway on a copy of one store's files.
pub struct Deployment {
    pub gateway: Gateway,
    pub shop: Upstream,
    pub redis: Option<Redis>,
    pub kept: Value,
}

impl Deployment {
    /// Lets `prepare` see the copy before the gateway starts on it.
    pub fn open(fixture: &Path, store: &str, prepare: impl FnOnce(&Folder, &Upstream)) -> Self {
        let (folder, shop, redis) = working_copy(fixture, store);
        prepare(&folder, &shop);
        let kept = fs::read(folder.path(KEPT)).map(|kept| serde_json::from_slice(&kept).unwrap());
        Self {
            gateway: Gateway::start(folder, &["serve"]),
            shop,
            redis,
            kept: kept.unwrap_or_default(),
        }
    }

    #[track_caller]
    pub fn kept(&self, pointer: &str) -> &str {
        self.kept.pointer(pointer).unwrap().as_str().unwrap()
    }

    pub fn key(&self, subject: &str) -> String {
        let key = self.gateway.folder.read(&format!("keys/{subject}"));
        key.trim().to_owned()
    }

    /// Signed in with a key from the keys file, and speaking no revision yet.
    pub fn client(&self, subject: &str) -> Client {
        self.gateway.stranger().bearer(&self.key(subject))
    }

    /// In the session that `alice` opened, with no new handshake.
    pub fn resuming(&self, subject: &str) -> Client {
        self.client(subject)
            .header("Mcp-Session-Id", self.kept("/session"))
            .header("MCP-Protocol-Version", LEGACY)
    }

    /// `toolward approvals`, run by someone in finance.
    pub fn approvals(&self, args: &[&str]) -> Ran {
        let url = format!("http://{}", self.gateway.admin_address());
        let mut command = self.gateway.folder.command(&["approvals"]);
        command.args(args).args(["--url", &url]);
        Ran::from(command.env("TOOLWARD_KEY", self.key("fiona")))
    }

    pub fn switch(&self, tool: &str, status: &str) {
        let path = format!("/api/mcp/tools/shop%2F{tool}/status");
        let request = self.gateway.admin("PUT", &path);
        let response = request.json(&json!({ "status": status })).send();
        assert_eq!(response.status, 200);
    }
}

/// One store's files and data, with no gateway on them yet.
pub fn working_copy(fixture: &Path, store: &str) -> (Folder, Upstream, Option<Redis>) {
    eprintln!("on {store}");
    let (shop, redis) = (shop(), (store == "redis").then(Redis::start));
    let mut folder = Folder::default().env("SHOP_URL", &shop.server.url("/mcp"));
    copy(&fixture.join("common"), &folder.path(""));
    copy(&fixture.join(store), &folder.path(""));
    if let Some(redis) = &redis {
        folder = folder.env("REDIS_URL", &redis.url());
        let commands = fs::read_to_string(folder.path(COMMANDS)).unwrap_or_default();
        for line in commands.lines() {
            let words: Vec<String> = serde_json::from_str(line).unwrap();
            // With -e, an error from Redis fails the command.
            let words = ["-e"].into_iter().chain(words.iter().map(String::as_str));
            redis.run(&Vec::from_iter(words));
        }
    }
    (folder, shop, redis)
}

pub fn on_each_store(test: impl Fn(&Deployment)) {
    for store in STORES {
        test(&Deployment::open(&v1(), store, |_, _| ()));
    }
}

/// A copy of the knowledge base, with a config that puts it behind a gateway. That gateway is not
/// the fixture's, whose lock file would pin the knowledge base's tools as one release worded them.
pub fn knowledge_base(fixture: &Path) -> Folder {
    let upstream = json!({
        "command": binary("toolward-kb"),
        "args": ["serve", "--stdio", "kb/docs", "--state", "kb/state"],
        "shared": true,
        "identity": "meta",
        "prefix": "",
    });
    let folder = Setup::new()
        .caller("alice", json!({ "tenant": "acme" }))
        .set("upstreams.kb", upstream)
        .write();
    copy(&fixture.join("kb"), &folder.path("kb"));
    folder
}

/// The report of `toolward-kb index`.
pub fn embed(folder: &Folder, options: &[&str]) -> Value {
    let mut command = std::process::Command::new(binary("toolward-kb"));
    command
        .args(["index", "kb/docs", "--state", "kb/state", "--json"])
        .args(["--models", MODELS])
        .envs(toolward_tests::own_proxies())
        .args(options);
    Ran::from(command.current_dir(folder.path(""))).json()
}

/// Leaves out sockets and SQLite's shared memory, which mean something only to a running process.
pub fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            copy(&entry.path(), &to.join(entry.file_name()));
        }
    } else if from.is_file() && !from.ends_with("store.sqlite-shm") {
        fs::write(to, fs::read(from).unwrap()).unwrap();
    }
}

/// One field of each item of a list.
#[track_caller]
pub fn each(list: &Value, field: &str) -> Value {
    let items = list.as_array().unwrap().iter();
    items.map(|item| item[field].clone()).collect()
}
