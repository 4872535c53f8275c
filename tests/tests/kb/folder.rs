//! Which files of the folder are served.

use std::fs;

use toolward_tests::{Client, MODERN, eventually, json};

use crate::models::index;
use crate::server::{Kb, each, find, structured};

fn link(kb: &Kb, name: &str, target: &str) {
    let path = kb.0.path(&format!("docs/{name}"));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(target, path).unwrap();
}

fn rename(kb: &Kb, from: &str, to: &str) {
    let [from, to] = [from, to].map(|name| kb.0.path(&format!("docs/{name}")));
    fs::rename(from, to).unwrap();
}

fn listed(client: &Client) -> Vec<String> {
    let resources = json!(client.list("resources/list", "resources"));
    let path = |uri: &str| uri.trim_start_matches("docs://").to_owned();
    each(&resources, "uri").into_iter().map(path).collect()
}

#[test]
fn a_file_that_is_gone_changed_or_restricted_is_not_served_while_the_index_is_behind() {
    let names = [
        "deleted",
        "moved",
        "edited",
        "ignored",
        "linked",
        "team/inner/guarded",
        "kept",
    ];
    let kb = Kb::of(&[("hr/kb.yaml", "version: 1\ngroups: [hr]")]);
    for name in names {
        kb.write(&format!("{name}.md"), format!("The salary review, {name}."));
    }
    index(&kb);
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(find(&client, "salary").len(), names.len());

    let _busy = kb.hold_the_index();
    fs::remove_file(kb.0.path("docs/deleted.md")).unwrap();
    rename(&kb, "moved.md", "hr/moved.md");
    kb.write("edited.md", "Withdrawn.");
    kb.write(".gitignore", "ignored.md");
    rename(&kb, "linked.md", "hr/linked.md");
    link(&kb, "linked.md", "hr/linked.md");
    kb.write("team/inner/kb.yaml", "version: 1\ngroups: [hr]");
    for (tool, argument) in [
        ("keyword_search", "query"),
        ("doc_search", "query"),
        ("searchKnowledgeBase", "question"),
        ("askWithRag", "question"),
    ] {
        let found = structured(
            &client,
            tool,
            json!({ argument: "salary review", "topK": 10 }),
        );
        assert_eq!(
            each(&found["passages"], "uri"),
            ["docs://public/kept.md"],
            "{tool}"
        );
        assert!(
            found["notice"]
                .as_str()
                .unwrap()
                .contains("has just changed")
        );
    }
    assert_eq!(listed(&client), ["public/edited.md", "public/kept.md"]);
    let summary = structured(&client, "kb_meta", json!({})).to_string();
    for gone in [
        "public/deleted",
        "public/moved",
        "public/ignored",
        "public/linked",
        "team/inner/guarded",
    ] {
        assert!(
            !client.read(&format!("docs://{gone}.md")).succeeded() && !summary.contains(gone),
            "{gone}"
        );
    }
}

#[test]
fn a_link_is_followed_only_within_its_knowledge_base() {
    let kb = Kb::of(&[
        ("team/v2/guide.md", "inside"),
        ("team/.env", "secret"),
        ("team/.gitignore", "private.md"),
        ("team/private.md", "secret"),
        ("hr/kb.yaml", "version: 1\ngroups: [hr]"),
        ("hr/pay.md", "secret"),
    ]);
    kb.0.write("outside.md", "secret");
    for (name, target) in [
        ("team/guide.md", "v2/guide.md"),
        ("team/latest", "v2"),
        ("team/v2/loop", ".."),
        ("team/pay.md", "../hr/pay.md"),
        ("team/people", "../hr"),
        ("team/outside.md", "../../outside.md"),
        ("team/env.md", ".env"),
        ("team/shown.md", "private.md"),
        ("team/broken.md", "none.md"),
        ("pay.md", "hr/pay.md"),
        ("people", "hr"),
    ] {
        link(&kb, name, target);
    }
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(
        listed(&client),
        ["team/guide.md", "team/latest/guide.md", "team/v2/guide.md"]
    );
    assert!(find(&client, "secret").is_empty());
    let team = structured(&client, "kb_meta", json!({ "kbIds": ["team"] }));
    assert_eq!(
        each(&team["knowledgeBases"][0]["problems"], "file"),
        [
            "broken.md",
            "env.md",
            "latest/loop/",
            "outside.md",
            "pay.md",
            "people",
            "shown.md",
            "v2/loop/"
        ]
    );
    let causes = each(&team["knowledgeBases"][0]["problems"], "cause");
    assert_eq!(causes[0], causes[4], "it tells a hidden file from none");
}

/// Lays the files out as the kubelet does, and swaps them in at once.
fn project(kb: &Kb, volume: &str, version: &str, files: &[(&str, &str)]) {
    for (name, text) in files {
        kb.write(&format!("{volume}{version}/{name}"), text);
    }
    link(kb, &format!("{volume}..data_tmp"), version);
    rename(
        kb,
        &format!("{volume}..data_tmp"),
        &format!("{volume}..data"),
    );
    for top in files.iter().filter_map(|(name, _)| name.split('/').next()) {
        if !kb.0.path(&format!("docs/{volume}{top}")).is_symlink() {
            link(kb, &format!("{volume}{top}"), &format!("..data/{top}"));
        }
    }
}

#[test]
fn a_config_map_is_served_and_followed_and_its_access_files_hold() {
    let closed = "version: 1\ngroups: [hr]";
    let kb = Kb::of(&[]);
    let top = |text| {
        [
            ("faq.md", text),
            ("team/guide.md", text),
            ("hr/kb.yaml", closed),
            ("hr/pay.md", text),
        ]
    };
    project(&kb, "", "..2025_01_01", &top("first"));
    project(&kb, "mounted/", "..2025_01_01", &[("a.md", "first")]);
    project(
        &kb,
        "legal/",
        "..2025_01_01",
        &[("kb.yaml", closed), ("case.md", "first")],
    );
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(
        listed(&client),
        ["mounted/a.md", "public/faq.md", "team/guide.md"]
    );
    assert_eq!(find(&client, "first").len(), 3);

    project(&kb, "", "..2025_02_02", &top("second"));
    assert_eq!(find(&client, "first"), ["docs://mounted/a.md"]);
    eventually("the new version is searched", || {
        find(&client, "second").len() == 2
    });
}

#[test]
fn what_git_ignores_is_left_out() {
    let kb = Kb::of(&[
        (
            ".gitignore",
            "\u{feff}node_modules/\r\n*.log\r\n/drafts\r\n# notes.md\r\n{{name}}/\r\n{notes,b}.md\r\n",
        ),
        ("notes.md", "a"),
        ("drafts/a.md", "a"),
        ("app/{{name}}/a.md", "a"),
        ("node_modules/a/README.md", "a"),
        ("app/.gitignore", "!keep.log\nsecrets.*"),
        ("app/drafts/a.md", "a"),
        ("app/node_modules/a/README.md", "a"),
        ("app/keep.log", "a"),
        ("app/run.log", "a"),
        ("app/secrets.yaml", "a"),
        ("hr/.gitignore", "*.yaml"),
        ("hr/kb.yaml", "version: 1\ngroups: [hr]"),
        ("hr/pay.md", "a"),
    ]);
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(
        listed(&client),
        ["app/drafts/a.md", "app/keep.log", "public/notes.md"]
    );
    kb.write(".gitignore", "node_modules/\n*.log");
    eventually("the drafts are served", || {
        listed(&client).contains(&"drafts/a.md".to_owned())
    });
}

#[test]
fn settings_in_a_folder_of_secrets_are_not_searched_and_office_lock_files_are_left_out() {
    let kb = Kb::of(&[
        ("secrets/prod.json", r#"{"key": "canary"}"#),
        ("~$plan.docx", "canary"),
    ]);
    let server = kb.listen();
    let client = server.client(MODERN);
    assert!(find(&client, "canary").is_empty());
    assert_eq!(listed(&client), ["secrets/prod.json"]);
}
