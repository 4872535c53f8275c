//! The knowledge base within the `sandbox` that `init` gives it.

use std::process::Command;

use toolward_tests::http::Server;
use toolward_tests::{Client, Folder, Gateway, Ran, Value, binary, each, eventually, json, pairs};

/// The limit holds only within the new user namespace.
const NO_NAMESPACES: [&str; 6] = [
    "unshare",
    "--map-root-user",
    "sh",
    "-c",
    r#"echo 0 >/proc/sys/user/max_user_namespaces && exec "$@""#,
    "sh",
];
const CONFIG: &str = "gateway/toolward.yaml";

/// Where the user's folders are, each as a variable and a path in the test's folder.
type Layout = &'static [(&'static str, &'static str)];

const LAYOUTS: [Layout; 4] = [
    &[("HOME", "home")],
    &[("HOME", "gateway")],
    &[("HOME", "gateway/state")],
    &[
        ("HOME", "home"),
        ("XDG_CACHE_HOME", "cache"),
        ("XDG_DATA_HOME", "data"),
    ],
];

struct Starter {
    gateway: Gateway,
    agent: Client,
    env: Vec<(&'static str, String)>,
}

impl Starter {
    /// `edit` changes the config before the gateway starts.
    fn new(layout: Layout, has_namespaces: bool, edit: impl Fn(String) -> String) -> Self {
        let mut folder = Folder::default();
        let mut env = vec![
            ("XDG_CACHE_HOME", String::new()),
            ("XDG_DATA_HOME", String::new()),
        ];
        for (name, path) in layout {
            std::fs::create_dir_all(folder.path(path)).unwrap();
            env.push((name, folder.path(path).display().to_string()));
        }
        for (name, value) in &env {
            folder = folder.env(name, value);
        }
        if !has_namespaces {
            folder = folder.through(&NO_NAMESPACES);
        }
        let made = folder
            .run(&["init", "gateway", "--listen", "127.0.0.1:0", "--json"])
            .json();
        folder.write(CONFIG, edit(folder.read(CONFIG)));
        let gateway = Gateway::start(folder, &["serve", "-c", CONFIG]);
        Self {
            agent: gateway.stranger().bearer(made["key"].as_str().unwrap()),
            gateway,
            env,
        }
    }

    fn finds(&self, tool: &str, query: &str) -> bool {
        self.agent
            .call(tool, json!({ "query": query }))
            .text()
            .contains("twelve")
    }

    fn searches_by_meaning(&self) -> bool {
        let stats = self.agent.call("getKnowledgeBaseStats", json!({}));
        stats.result()["structuredContent"]["model"] == "test/tiny"
    }

    /// Runs `toolward-kb index docs`, as its user would.
    fn index(&self) {
        let hub = hub();
        let mut command = Command::new(binary("toolward-kb"));
        command
            .args([
                "index",
                "docs",
                "--embedder",
                "test/tiny",
                "--reranker",
                "none",
            ])
            .args(["--hub", &hub.url("")])
            .current_dir(self.gateway.folder.path("gateway"))
            .envs(self.env.clone());
        Ran::from(&mut command).ok();
    }
}

/// Serves a model with one word and no layers.
fn hub() -> Server {
    Server::http(|exchange| {
        let file = match exchange.path.split_once("/main/").unwrap().1 {
            "model.safetensors" => {
                exchange.respond(200, &[], weights());
                return;
            }
            "config.json" => json!({
                "model_type": "bert", "hidden_act": "gelu", "hidden_size": 2, "intermediate_size": 2,
                "num_attention_heads": 1, "num_hidden_layers": 0, "max_position_embeddings": 1,
                "layer_norm_eps": 1e-6, "pad_token_id": 0,
            }),
            "tokenizer.json" => {
                json!({ "model": { "type": "WordLevel", "vocab": { "?": 0 }, "unk_token": "?" } })
            }
            "sentence_bert_config.json" => json!({ "max_seq_length": 1 }),
            _ => json!({ "pooling_mode_mean_tokens": true, "pooling_mode_cls_token": false }),
        };
        exchange.respond_json(200, &file);
    })
}

fn weights() -> Vec<u8> {
    let tensors = [
        ("word_embeddings.weight", json!([1, 2])),
        ("position_embeddings.weight", json!([1, 2])),
        ("token_type_embeddings.weight", json!([1, 2])),
        ("LayerNorm.weight", json!([2])),
        ("LayerNorm.bias", json!([2])),
    ];
    let numbers = [1_f32, 2.0]
        .map(f32::to_le_bytes)
        .concat()
        .repeat(tensors.len());
    let header = Value::from_iter((0..).zip(tensors).map(|(n, (name, shape))| {
        let place = json!({ "dtype": "F32", "shape": shape, "data_offsets": [8 * n, 8 * n + 8] });
        (format!("embeddings.{name}"), place)
    }));
    let header = format!("{:<1024}", header.to_string());
    [&1024_u64.to_le_bytes(), header.as_bytes(), &numbers].concat()
}

#[test]
fn from_a_fresh_home_it_follows_its_documents_and_takes_up_the_models_that_index_fetches() {
    each(
        pairs(&LAYOUTS, &[true, false]),
        |(layout, has_namespaces)| {
            let starter = Starter::new(layout, has_namespaces, |config| config);
            let folder = &starter.gateway.folder;
            let checked = folder.run(&["check", "-c", CONFIG]);
            assert!(checked.ok().contains("confined"), "{checked:?}");
            assert!(!starter.finds("keyword_search", "locker"));

            folder.write(
                "gateway/docs/new/locker.html",
                "<p>The locker is number twelve.</p>",
            );
            eventually("the new document is found", || {
                starter.finds("keyword_search", "locker")
            });

            starter.index();
            eventually("the model is in use", || starter.searches_by_meaning());
        },
    );
}

#[test]
fn it_finds_the_notes_and_the_models_of_a_run_with_no_sandbox() {
    each(
        pairs(&LAYOUTS, &[true, false]),
        |(layout, has_namespaces)| {
            let starter = Starter::new(layout, has_namespaces, |config| {
                config
                    .replace("    sandbox:", "    sandbox: false #")
                    .replace("\n      ", "\n#off")
            });
            let note = json!({ "content": "my locker is number twelve" });
            starter.agent.call("store_memory", note).text();
            starter.gateway.stop();
            starter.index();

            let folder = &starter.gateway.folder;
            let config = folder.read(CONFIG).replace("sandbox: false #", "sandbox:");
            folder.write(CONFIG, config.replace("\n#off", "\n      "));
            starter.gateway.restart();

            assert!(starter.finds("recall_memory", "locker"));
            assert!(starter.searches_by_meaning());
        },
    );
}
