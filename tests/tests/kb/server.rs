//! A folder of documents, and `toolward-kb` run on it.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use toolward_tests::{Client, Folder, Value, binary, json};

pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/knowledge-base");

/// The documents are in `docs`, and the index in `state`. The text is its `--store`.
pub struct Kb(pub Folder, pub String);

/// Killed when dropped.
pub struct Running {
    child: Child,
    pub address: SocketAddr,
}

impl Kb {
    pub fn of(files: &[(&str, &str)]) -> Self {
        let kb = Self(Folder::default(), "embedded".to_owned());
        std::fs::create_dir(kb.0.path("docs")).unwrap();
        files.iter().for_each(|(name, text)| kb.write(name, text));
        kb
    }

    pub fn samples() -> Self {
        let kb = Self::of(&[]);
        for file in std::fs::read_dir(SAMPLES).unwrap().map(Result::unwrap) {
            kb.write(
                file.file_name().to_str().unwrap(),
                std::fs::read(file.path()).unwrap(),
            );
        }
        kb
    }

    pub fn on(self, store: &str) -> Self {
        Self(self.0, store.to_owned())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.0.write(&format!("docs/{name}"), contents);
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(binary("toolward-kb"));
        command.arg(subcommand).arg(self.0.path("docs"));
        toolward_tests::without_own_proxies(&mut command)
            .env("TOOLWARD_KB_STATE", self.0.path("state"))
            .env("TOOLWARD_KB_STORE", &self.1)
            .env("TOOLWARD_KB_LOG", "error")
            .env_remove("TAVILY_API_KEY");
        command
    }

    /// Keeps every server from indexing until it is dropped.
    pub fn hold_the_index(&self) -> File {
        std::fs::create_dir_all(self.0.path("state/index")).unwrap();
        let lock = File::create(self.0.path("state/index/keywords.lock")).unwrap();
        lock.lock().unwrap();
        lock
    }

    pub fn listen(&self) -> Running {
        Running::start(&mut self.command("serve"))
    }

    /// Pipes in the requests and closes the pipe. The replies are in the order that they came.
    pub fn pipe(&self, requests: &[Value]) -> Vec<Value> {
        let mut command = self.command("serve");
        let mut child = command
            .arg("--stdio")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        for (id, request) in requests.iter().enumerate() {
            let frame =
                json!({ "jsonrpc": "2.0", "id": id, "method": request[0], "params": request[1] });
            writeln!(stdin, "{frame}").unwrap();
        }
        drop(stdin);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success());
        output
            .stdout
            .lines()
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
            .collect()
    }

    /// The replies to these requests of one caller, in their order, from a process of their own.
    pub fn pipe_as(&self, caller: Option<&Value>, requests: &[Value]) -> Vec<Value> {
        let mut requests = requests.to_vec();
        if let Some(caller) = caller {
            for request in &mut requests {
                request[1]["_meta"] = json!({ "toolward/caller": caller });
            }
        }
        let mut replies = self.pipe(&requests);
        replies.sort_by_key(|reply| reply["id"].as_u64());
        replies
    }

    /// The results of [`Self::pipe_as`].
    pub fn ask(&self, caller: &Value, requests: &[Value]) -> Vec<Value> {
        let replies = self.pipe_as(Some(caller), requests).into_iter();
        replies.map(|mut reply| reply["result"].take()).collect()
    }

    /// A tool's structured result, from a process of its own.
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        let mut replies = self.pipe(&[call(tool, arguments)]);
        assert_eq!(replies[0]["result"]["isError"], false, "{}", replies[0]);
        replies[0]["result"]["structuredContent"].take()
    }
}

impl Running {
    pub fn start(serve: &mut Command) -> Self {
        let mut child = serve
            .args(["--listen", "127.0.0.1:0"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        assert!(line.starts_with("Listening on http://"), "{line}");
        let address = line.split('/').nth(2).unwrap();
        Self {
            child,
            address: address.parse().unwrap(),
        }
    }

    pub fn client(&self, revision: &str) -> Client {
        Client::new(self.address).speaking(revision)
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A request for [`Kb::pipe`]: its method and its parameters.
pub fn call(tool: &str, arguments: Value) -> Value {
    json!(["tools/call", { "name": tool, "arguments": arguments }])
}

/// One string field of each item of a list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].as_str().unwrap())
        .collect()
}

pub fn structured(client: &Client, tool: &str, arguments: Value) -> Value {
    let reply = client.call(tool, arguments);
    assert!(reply.succeeded(), "{}", reply.raw);
    reply.result()["structuredContent"].clone()
}

/// The URIs that a keyword search finds, best first.
pub fn find(client: &Client, query: &str) -> Vec<String> {
    let found = structured(
        client,
        "keyword_search",
        json!({ "query": query, "topK": 10 }),
    );
    each(&found["passages"], "uri")
        .into_iter()
        .map(str::to_owned)
        .collect()
}
