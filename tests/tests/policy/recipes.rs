//! The guide's recipes, taken from its page, on the reference filesystem and SQLite servers.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use rusqlite::Connection;
use toolward_tests::counterparts::{npm_bin, sqlite_server};
use toolward_tests::{
    ALLOW_ALL, Client, Folder, Gateway, MODERN, Reply, Setup, Value, eventually, json,
};

use crate::guide::{GUIDE, blocks};
use crate::is_hidden;

const PROJECT: &str = "A project folder, but no secrets files";
const SQL: &str = "Read-only SQL";
const DESTRUCTIVE: &str = "Confirm what is destructive";
const CONTRACTORS: &str = "Less for contractors";
const QUOTA: &str = "A quota for each team";

/// In each secrets file. It looks like no secret, so that redaction can't hide a rule's failure.
const HIDDEN: &str = "blue heron";
const CONTACT: &str = "Write to pat@example.com or call +1 212 555 0142.";

/// What the servers serve. It stands for the guide's `/srv`.
struct Data(Folder);

impl Data {
    fn new() -> Self {
        let data = Self(Folder::default());
        for name in ["project/a.md", "project/drafts/b.md", "hr/a.md"] {
            data.0.write(name, name);
        }
        for name in [
            ".env",
            ".env.local",
            "tls/site.pem",
            "secrets/db.txt",
            ".git/config",
            "drafts/.env",
            "drafts/app/secrets/db.txt",
        ] {
            data.0.write(&format!("project/{name}"), HIDDEN);
        }
        let orders = "CREATE TABLE orders (id INTEGER PRIMARY KEY, note TEXT);
            INSERT INTO orders VALUES (1, 'tea'), (2, 'DROP TABLE orders; --')";
        let database = Connection::open(data.path("shop.db")).unwrap();
        database.execute_batch(orders).unwrap();
        data
    }

    fn path(&self, name: &str) -> String {
        self.0.path(name).to_str().unwrap().to_owned()
    }

    fn database(&self) -> Vec<u8> {
        fs::read(self.path("shop.db")).unwrap()
    }

    /// The policy under this heading of the guide, with the servers that it names.
    fn setup(&self, heading: &str) -> Setup {
        let (_, section) = GUIDE.split_once(&format!("### {heading}\n")).unwrap();
        let recipe = blocks(section, "yaml")[0];
        let mut filesystem = npm_bin("mcp-server-filesystem");
        filesystem.arg(self.path(""));
        let sqlite = sqlite_server(&self.0.path("shop.db"));
        let setup = Setup::new().policy(&recipe.replace("/srv/", &self.path("")));
        [("fs", filesystem), ("db", sqlite)]
            .iter()
            .filter(|(name, _)| recipe.contains(&format!("{name}/")))
            .fold(setup, |setup, (name, server)| {
                setup.set(&format!("upstreams.{name}"), child(server))
            })
    }
}

fn child(server: &Command) -> Value {
    let args = Vec::from_iter(server.get_args().map(|argument| argument.to_str()));
    json!({ "command": server.get_program().to_str(), "args": args })
}

#[track_caller]
fn assert_denied(reply: &Reply, call: impl std::fmt::Debug) {
    assert!(!reply.succeeded(), "{call:?}: {}", reply.raw);
    assert_eq!(reply.category(), "PERMISSION_DENIED", "{call:?}");
}

/// The other recipes name no tool that these two don't, and each run starts its server several times.
#[test]
fn check_finds_each_tool_of_the_recipes_on_the_real_servers() {
    let data = Data::new();
    for heading in [PROJECT, SQL] {
        let folder = data.setup(heading).write();
        let report = folder.run(&["check", "--online", "--json"]);
        report.ok();
        assert_eq!(report.json()["warnings"], json!([]), "{heading}");
    }
}

#[test]
fn the_project_recipe_reads_the_project_and_writes_only_drafts() {
    let data = Data::new();
    let gateway = data.setup(PROJECT).start();
    let alice = gateway.legacy("alice");
    let read = |name| alice.call("fs_read_text_file", json!({ "path": data.path(name) }));
    let write = |name| {
        let arguments = json!({ "path": data.path(name), "content": "new" });
        alice.call("fs_write_file", arguments)
    };
    let rename = |from, to| {
        let arguments = json!({ "source": data.path(from), "destination": data.path(to) });
        alice.call("fs_move_file", arguments)
    };

    assert_eq!(read("project/a.md").text(), "project/a.md");
    write("project/drafts/b.md").result();
    let edits = json!([{ "oldText": "new", "newText": "x = row.key" }]);
    let edit = json!({ "path": data.path("project/drafts/b.md"), "edits": edits });
    alice.call("fs_edit_file", edit).result();
    rename("project/drafts/b.md", "project/drafts/c.md").result();
    let refused = [
        read("hr/a.md"),
        read("project/../hr/a.md"),
        write("project/a.md"),
        write("project/drafts/../a.md"),
        rename("project/a.md", "project/drafts/a.md"),
        rename("project/drafts/c.md", "hr/c.md"),
    ];

    for (position, reply) in refused.iter().enumerate() {
        assert_denied(reply, position);
    }
    assert_eq!(data.0.read("project/a.md"), "project/a.md");
    assert_eq!(data.0.read("project/drafts/c.md"), "x = row.key");
}

#[test]
fn the_project_recipe_refuses_each_way_in_which_the_server_would_give_a_secrets_file() {
    let data = Data::new();
    let at = |name: &str| data.path(&format!("project/{name}"));
    let spellings = [
        ".env",
        ".env/",
        ".env/.",
        "/.env",
        "./.env//",
        "drafts/../.env",
        ".env/x/..",
        ".env.local",
        "tls/site.pem/.",
        "secrets/db.txt",
        ".git/config",
    ];
    let mut calls = Vec::new();
    for path in spellings.map(at) {
        calls.extend([
            ("fs_read_text_file", json!({ "path": path })),
            ("fs_read_media_file", json!({ "path": path })),
            (
                "fs_read_multiple_files",
                json!({ "paths": [at("a.md"), path] }),
            ),
        ]);
    }
    let edits = json!([{ "oldText": "blue", "newText": "grey" }]);
    let preview = json!({ "path": at("drafts/.env"), "edits": edits, "dryRun": true });
    calls.push(("fs_edit_file", preview));
    let gateway = data.setup(PROJECT).start();
    let alice = gateway.modern("alice");

    for call in &calls {
        assert_denied(&alice.call(call.0, call.1.clone()), call);
    }
    // The server would open these on macOS or Windows.
    for path in [".ENV", ".Env.local", "tls/site.PEM", "SECRETS/db.txt"].map(at) {
        let reply = alice.call("fs_read_text_file", json!({ "path": path }));
        assert_denied(&reply, path);
    }

    gateway.set_policy(ALLOW_ALL);
    for (tool, arguments) in calls {
        let given = alice.call(tool, arguments.clone()).raw;
        let in_base64 = "Ymx1ZSBoZXJvbg==";
        assert!(
            given.contains(HIDDEN) || given.contains(in_base64),
            "{tool} {arguments}: {given}"
        );
    }
}

#[test]
fn the_project_recipe_lets_no_move_give_a_secrets_file_a_readable_name() {
    let data = Data::new();
    let at = |name: &str| data.path(&format!("project/drafts/{name}"));
    let gateway = data.setup(PROJECT).start();
    let alice = gateway.modern("alice");
    let rename = |from, to| {
        let arguments = json!({ "source": at(from), "destination": at(to) });
        alice.call("fs_move_file", arguments)
    };

    for (from, to) in [
        (".env", "env.txt"),
        (".env/.", "env.txt"),
        ("app/secrets", "app/open"),
        ("b.md", ".env.production"),
    ] {
        assert_denied(&rename(from, to), from);
    }
    rename("app", "moved").result();

    let moved = at("moved/secrets/db.txt");
    assert_eq!(fs::read_to_string(&moved).unwrap(), HIDDEN);
    let reply = alice.call("fs_read_text_file", json!({ "path": moved }));
    assert_denied(&reply, moved);
    assert_eq!(fs::read_to_string(at(".env")).unwrap(), HIDDEN);
}

#[test]
fn the_project_recipe_shows_the_names_of_secrets_files_and_masks_one_behind_a_link() {
    let data = Data::new();
    let (project, link) = (data.path("project"), data.path("project/settings"));
    data.0
        .write("project/.env.test", "DB_PASSWORD=k8Tq2vLx9Rm4\n");
    symlink(".env.test", &link).unwrap();
    let gateway = data.setup(PROJECT).start();
    let alice = gateway.modern("alice");

    for listing in [
        alice.call("fs_directory_tree", json!({ "path": project })),
        alice.call(
            "fs_search_files",
            json!({ "path": project, "pattern": "**/*" }),
        ),
    ] {
        assert!(listing.text().contains("site.pem") && !listing.raw.contains(HIDDEN));
    }
    let inside = json!({ "path": data.path("project/secrets") });
    assert_denied(&alice.call("fs_directory_tree", inside), "the tree");
    let search = json!({ "path": project, "pattern": "**/.env" });
    assert_denied(&alice.call("fs_search_files", search), "the search");
    assert_eq!(
        (alice.call("fs_read_text_file", json!({ "path": link }))).text(),
        "DB_PASSWORD=[REDACTED:secret]\n"
    );
}

#[test]
fn the_sql_recipe_reads_and_leaves_the_database_unchanged_by_writes_that_the_server_runs() {
    let data = Data::new();
    let copy = data.path("copy.db");
    let vacuum = format!("VACUUM INTO '{copy}'");
    let writes = [
        "INSERT INTO orders VALUES (3, 'jam')",
        "UPDATE orders SET note = 'SELECT'",
        "delete from orders where id = 1",
        "/* SELECT */ CREATE TABLE kept AS SELECT * FROM orders",
        "WITH one AS (SELECT 9) INSERT INTO orders SELECT *, 'rye' FROM one",
        "PRAGMA user_version = 7",
        "ALTER TABLE orders ADD COLUMN paid",
        "-- SELECT\nDROP TABLE orders",
    ];
    let gateway = data.setup(SQL).start();
    let alice = gateway.modern("alice");
    let query = |tool, query: &str| alice.call(tool, json!({ "query": query }));
    let before = data.database();

    let literal = "SELECT id FROM orders WHERE note = 'DROP TABLE orders; --'";
    assert_eq!(query("db_read_query", literal).text(), "[{'id': 2}]");
    let counted = "WITH o AS (SELECT * FROM orders) SELECT count(*) AS n FROM o";
    assert_eq!(query("db_write_query", counted).text(), "[{'n': 2}]");
    let described = alice.call("db_describe_table", json!({ "table_name": "orders" }));
    assert!(described.text().contains("'note'"));
    let others = [&vacuum, "SELECT 1; DROP TABLE orders"];
    for write in writes.iter().chain(&others) {
        assert_denied(&query("db_write_query", write), write);
        assert_denied(&query("db_read_query", write), write);
    }
    assert!(is_hidden(&query("db_create_table", "CREATE TABLE t (a)")));
    assert!(data.database() == before && !fs::exists(&copy).unwrap());

    gateway.set_policy(ALLOW_ALL);
    for write in writes {
        let before = data.database();
        let reply = query("db_write_query", write);
        assert!(data.database() != before, "{write}: {}", reply.raw);
    }
    query("db_write_query", &vacuum);
    assert!(fs::exists(&copy).unwrap());
}

#[test]
fn the_destructive_recipe_asks_about_tools_that_are_marked_so_or_not_marked_at_all() {
    let data = Data::new();
    let gateway = data.setup(DESTRUCTIVE).start();
    let alice = gateway.capable("alice", MODERN);
    let answering = |tool: &str, arguments: Value, confirm: bool| {
        let params = json!({ "name": tool, "arguments": arguments });
        let asked = alice.request("tools/call", params.clone());
        assert!(asked.raw.contains("may overwrite or delete"), "{asked:?}");
        let answer = json!({ "action": "accept", "content": { "confirm": confirm } });
        alice.request("tools/call", asked.retry(params, &answer))
    };
    let (note, before) = (data.path("project/a.md"), data.database());
    let overwrite = json!({ "path": note, "content": "new" });
    let delete = json!({ "query": "DELETE FROM orders" });

    let read = alice.call("fs_read_text_file", json!({ "path": note }));
    assert_eq!(read.text(), "project/a.md");
    alice.call("fs_create_directory", json!({ "path": data.path("new") }));
    assert!(data.0.path("new").is_dir());

    let edit = json!({ "path": note, "edits": [{ "oldText": "a.md", "newText": "new" }] });
    for (tool, arguments) in [
        ("fs_write_file", overwrite.clone()),
        ("fs_edit_file", edit),
        (
            "fs_move_file",
            json!({ "source": note, "destination": data.path("gone") }),
        ),
        ("db_write_query", delete.clone()),
        ("db_list_tables", json!({})),
    ] {
        assert_denied(&answering(tool, arguments, false), tool);
    }
    assert!(data.0.read("project/a.md") == "project/a.md" && data.database() == before);

    answering("fs_write_file", overwrite, true).result();
    assert_eq!(data.0.read("project/a.md"), "new");
    let deleted = answering("db_write_query", delete, true);
    assert_eq!(deleted.text(), "[{'affected_rows': 2}]");
}

fn staffed(setup: Setup, people: &[(&str, &[&str])]) -> Gateway {
    let with = |setup: Setup, (name, groups): &(&str, &[&str])| {
        setup.caller(name, json!({ "groups": groups }))
    };
    people.iter().fold(setup, with).start()
}

/// How many of `count` calls run. The rest have to be refused by a limit.
fn calls_run(client: &Client, tool: &str, arguments: &Value, count: usize) -> usize {
    let runs = |_: &usize| {
        let reply = client.call(tool, arguments.clone());
        assert!(reply.succeeded() || reply.category() == "RATE_LIMITED");
        reply.succeeded()
    };
    (0..count).filter(runs).count()
}

#[test]
fn the_contractors_recipe_hides_writing_masks_contacts_and_limits_only_contractors() {
    let data = Data::new();
    data.0.write("contact.md", CONTACT);
    let contractor = &["engineering", "contractors"][..];
    let people = [
        ("sam", &["engineering"][..]),
        ("kim", contractor),
        ("lee", contractor),
    ];
    let gateway = staffed(data.setup(CONTRACTORS), &people);
    let [sam, kim, lee] = people.map(|(name, _)| gateway.modern(name));
    let read = json!({ "path": data.path("contact.md") });
    let write = |text| json!({ "path": data.path("hr/a.md"), "content": text });

    eventually("the server's tools are listed", || sam.tools().len() == 4);
    assert_eq!(kim.tools(), ["fs_read_text_file", "fs_list_directory"]);
    sam.call("fs_write_file", write("Sam's")).result();
    assert!(is_hidden(&kim.call("fs_write_file", write("Kim's"))));
    assert_eq!(data.0.read("hr/a.md"), "Sam's");

    assert_eq!(sam.call("fs_read_text_file", read.clone()).text(), CONTACT);
    let masked = kim.call("fs_read_text_file", read.clone());
    assert_eq!(
        masked.text(),
        "Write to [REDACTED:email] or call [REDACTED:phone]."
    );
    assert!(!masked.raw.contains("pat@"));

    let run = |client, count| calls_run(client, "fs_read_text_file", &read, count);
    assert_eq!(
        [run(&lee, 201), run(&sam, 201), run(&kim, 1)],
        [200, 201, 1]
    );
}

#[test]
fn the_quota_recipe_gives_each_team_500_calls_to_share() {
    let data = Data::new();
    let people = [
        ("sam", &["sales"][..]),
        ("sue", &["emea", "sales"]),
        ("max", &["sales", "support"]),
        ("kim", &["support"]),
    ];
    let gateway = staffed(data.setup(QUOTA), &people);
    let [sam, sue, max, kim] = people.map(|(name, _)| gateway.modern(name));
    let query = json!({ "query": "SELECT count(*) FROM orders" });
    let run = |client, count| calls_run(client, "db_read_query", &query, count);

    assert_eq!([run(&sam, 300), run(&max, 100)], [300, 100]);
    assert_eq!([run(&sue, 101), run(&sam, 1), run(&max, 1)], [100, 0, 0]);
    assert_eq!(run(&kim, 401), 400);

    let usage = gateway.folder.run(&["usage", "--by", "group"]);
    assert!(usage.ok().contains("sales") && usage.ok().contains("support"));
}
