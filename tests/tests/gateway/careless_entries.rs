//! What becomes of a list's careless entries, and how the operator learns of it.

use toolward_tests::{ALLOW_ALL, REVISIONS, Upstream, Value, json};

use crate::rig::{column, each, front};

/// Lists `entries`, which is JSON text, as it stands.
fn listing(method: &str, field: &'static str, entries: &str) -> Upstream {
    let entries = entries.to_owned();
    Upstream::modern().on(method, move |call| {
        call.reply_raw(
            &call
                .response(json!({ field: ["@"] }))
                .replace(r#""@""#, &entries),
        );
    })
}

#[test]
fn a_valid_entry_keeps_every_byte() {
    let tool = r##"{ "name":"up_t", "x": 1e99, "title": "\ud83d\ude00 \\ud83d", "annotations": { "y": null },
        "inputSchema": { "type": "object", "id": "a", "properties": { "z": { "type": "string", "nullable": true, "pattern": "(?P<a>b)" },
            "a": { "$ref": "https://example.com/a" }, "b": { "type": "integer", "maximum": 1.0E30, "x-mcp-header": "B" } } },
        "outputSchema": { "$schema": "https://json-schema.org/draft/2020-12/schema", "$id": "https://example.com/t", "type": "object",
            "properties": { "id": { "$ref": "#/$defs/a" }, "nullable": { "$ref": "#b" }, "c": { "$ref": "#/parts/c" }, "d": { "$ref": "#" } },
            "parts": { "c": { "pattern": "^[\\w\\-]+(?:\\.\\d{1,3})?$" } }, "required": [ ],
            "$defs": { "a": { "prefixItems": [ true ], "default": { "$ref": 1 } }, "b": { "$anchor": "b", "const": null } } },
        "_meta": { "ui": { "resourceUri": null } } }"##;
    let tool = tool.replace('\n', "");
    let gateway = front(&listing("tools/list", "tools", &tool))
        .set("upstreams.up.prefix", "")
        .start();
    for revision in REVISIONS {
        let alice = gateway.client("alice").speaking(revision);
        let reply = alice.request("tools/list", json!({}));
        assert!(reply.raw.contains(&tool), "{}", reply.raw);
    }
}

#[test]
fn a_field_is_mended_where_its_meaning_is_plain_and_left_out_where_it_is_not() {
    let object = json!({ "type": "object" });
    let cases = [
        (
            "tools/list",
            "tools",
            json!({ "name": "a", "description": {}, "inputSchema": { "properties": [], "required": null }, "outputSchema": [],
                "annotations": { "title": null, "readOnlyHint": "true" }, "execution": { "taskSupport": true }, "_meta": [] }),
            json!({ "name": "a", "inputSchema": { "type": "object", "properties": {} }, "annotations": { "readOnlyHint": true }, "execution": {} }),
        ),
        (
            "tools/list",
            "tools",
            json!({ "name": "a", "inputSchema": object.to_string(), "icons": [{ "src": "https://a/b", "sizes": "48x48" }, {}] }),
            json!({ "name": "a", "inputSchema": object, "icons": [{ "src": "https://a/b", "sizes": ["48x48"] }] }),
        ),
        (
            "prompts/list",
            "prompts",
            json!({ "name": "a", "arguments": ["b", { "name": "c", "required": "false", "description": null }, {}] }),
            json!({ "name": "a", "arguments": [{ "name": "b" }, { "name": "c", "required": false }] }),
        ),
        (
            "prompts/list",
            "prompts",
            json!({ "name": "a", "arguments": { "b": { "required": 1 } } }),
            json!({ "name": "a", "arguments": [{ "name": "b", "required": true }] }),
        ),
        (
            "resources/list",
            "resources",
            json!({ "uri": "a:b", "size": "12", "annotations": { "audience": "User", "priority": 5, "lastModified": "2030-01-31 09:00+0100" } }),
            json!({ "uri": "a:b", "name": "a:b", "size": 12, "annotations": { "audience": ["user"], "lastModified": "2030-01-31T08:00:00Z" } }),
        ),
    ];
    each(cases, |(method, field, written, mended)| {
        let gateway = front(&listing(method, field, &written.to_string()))
            .set("upstreams.up.prefix", "")
            .start();
        assert_eq!(gateway.legacy("alice").list(method, field), [mended]);
    });
}

#[test]
fn a_boolean_schema_is_an_object_for_the_clients_that_need_one() {
    let tool = json!({ "name": "t", "inputSchema": { "type": "object", "properties": { "a": true, "b": false } } });
    let gateway = front(&Upstream::modern().tool(tool.clone())).start();
    let schema = |client: toolward_tests::Client| {
        client.list("tools/list", "tools")[0]["inputSchema"].clone()
    };
    assert_eq!(schema(gateway.modern("alice")), tool["inputSchema"]);
    assert_eq!(
        schema(gateway.legacy("alice"))["properties"],
        json!({ "a": {}, "b": { "not": {} } })
    );
}

#[test]
fn a_header_mark_that_clients_refuse_is_not_listed_or_asked_for_but_the_upstream_gets_its_header() {
    let properties = json!({ "a": { "type": "number", "x-mcp-header": "A" } });
    let upstream = Upstream::modern().tool(
        json!({ "name": "t", "inputSchema": { "type": "object", "properties": properties } }),
    );
    let gateway = front(&upstream).start();
    let alice = gateway.modern("alice");

    let listed = alice.list("tools/list", "tools");
    alice.call("up_t", json!({ "a": 1.5 })).result();

    assert_eq!(
        listed[0]["inputSchema"]["properties"]["a"],
        json!({ "type": "number" })
    );
    assert_eq!(upstream.calls()[0].headers.get("Mcp-Param-A"), Some("1.5"));
}

#[test]
fn a_cursor_that_is_a_number_is_followed_as_far_as_the_upstream_lets_it() {
    each(
        [(json!(2), 2), (json!("2"), 2), (json!("never"), 1)],
        |(wanted, pages)| {
            let upstream = Upstream::legacy().on("prompts/list", move |call| {
                match call.request.params().get("cursor") {
                    None => call.reply(
                        json!({ "prompts": [{ "name": "a" }], "nextCursor": 2, "_meta": 1 }),
                    ),
                    Some(cursor) if *cursor == wanted => {
                        call.reply(json!({ "prompts": [{ "name": "b" }], "nextCursor": false }))
                    }
                    Some(_) => call.fail(-32602, "bad cursor"),
                }
            });
            let gateway = front(&upstream).start();
            let reply = gateway.legacy("alice").request("prompts/list", json!({}));
            let prompts = [json!({ "name": "up_a" }), json!({ "name": "up_b" })];
            assert_eq!(*reply.result(), json!({ "prompts": prompts[..pages] }));
        },
    );
}

#[test]
fn the_operator_is_told_what_is_mended_withheld_or_left_out_and_why() {
    let deep = (0..121).fold(json!(1), |inner, _| json!([inner]));
    let tools = json!([
        { "name": "odd", "inputSchema": { "type": "object", "required": null } },
        { "name": "odd", "inputSchema": { "type": "object" } },
        { "name": "deep", "inputSchema": { "type": "object" }, "x": deep },
        { "title": "Nameless" },
    ]);
    let setup = || {
        let tools = tools.clone();
        let upstream = Upstream::modern()
            .resource("notes.txt")
            .resource("note://a");
        front(&upstream.on("tools/list", move |call| {
            call.reply(json!({ "tools": tools }))
        }))
        .set("bounds.depth", 128)
    };
    let gateway = setup().start();
    assert_eq!(gateway.legacy("alice").tools(), ["up_odd"]);
    assert_eq!(
        gateway.legacy("alice").call("up_deep", json!({})).code(),
        -32602
    );
    assert_eq!(
        column(
            &gateway.legacy("alice").list("resources/list", "resources"),
            "uri"
        ),
        ["up+:notes.txt", "note://a"]
    );
    gateway.wait_for_log("not an absolute URI");

    let folder = setup().write();
    let check = folder.run(&["check", "--online"]).stderr;
    assert!(check.contains("`uri` is not an absolute URI"), "{check}");
    let api: Value = gateway.admin("GET", "/api/mcp/tools").send().json();
    let json = folder.run(&["tools", "--json"]).stdout;
    for told in [
        gateway.log(),
        check,
        folder.run(&["tools"]).stderr,
        json,
        api.to_string(),
    ] {
        for remark in [
            "`inputSchema.required` is not valid",
            "a second definition of `odd`",
            "nested too deeply",
            "has no `name`",
        ] {
            assert!(told.contains(remark), "no {remark:?} in {told}");
        }
    }
}

#[test]
fn a_pin_is_of_what_the_upstream_sent_so_a_change_that_mending_would_hide_is_withheld() {
    let tool = |required: Value| json!({ "name": "t", "inputSchema": { "type": "object", "required": required } });
    let upstream = Upstream::modern().tool(tool(json!(null)));
    let gateway = front(&upstream).start();
    gateway.folder.run(&["pin", "--accept"]).ok();
    assert!(
        gateway
            .folder
            .read("toolward.lock")
            .contains(r#""required": null"#)
    );
    gateway.restart();
    gateway.modern("alice").call("up_t", json!({})).result();

    upstream.tool(tool(json!(false)));
    gateway.restart();

    assert_eq!(
        gateway.modern("alice").call("up_t", json!({})).code(),
        -32602
    );
}

#[test]
fn what_mending_uncovers_is_redacted_and_guarded_like_the_rest() {
    let path = json!({ "type": "string", "description": "Ask ann@example.com" });
    let schema = json!({ "properties": { "path": path } })
        .to_string()
        .replace('@', r"\u0040");
    let upstream = Upstream::modern().tool(json!({ "name": "t", "inputSchema": schema }));
    let policy =
        format!("{ALLOW_ALL}redact: [{{ name: mail, in: [descriptions], detect: [emails] }}]");
    let gateway = front(&upstream).policy(&policy).start();
    let alice = gateway.modern("alice");

    let listed = alice.list("tools/list", "tools")[0].to_string();

    assert!(
        listed.contains("Ask [REDACTED") && !listed.contains("example.com"),
        "{listed}"
    );
    assert!(!alice.call("up_t", json!({ "PATH": "a" })).succeeded());
    assert!(upstream.calls().is_empty());
}

#[test]
fn a_copied_schema_takes_no_name_that_is_in_use_and_one_that_expands_out_of_measure_is_left_out() {
    let tool = |name: &str, schema: Value| json!({ "name": name, "inputSchema": { "type": "object" }, "outputSchema": schema });
    let copied = json!({ "type": "object", "$id": "s", "$defs": { "a_0": false, "a_1": false },
        "properties": { "a": { "type": "string" }, "b": { "$ref": "s#/properties/a" } } });
    let to = |number: usize| json!({ "$ref": format!("#/$defs/{number}") });
    let doubling = |levels: usize| {
        let definition = |number: usize| match number < levels {
            true => json!({ "allOf": [to(number + 1), to(number + 1)] }),
            false => json!({}),
        };
        let all = Value::from_iter((0..110).map(|number| (number.to_string(), definition(number))));
        json!({ "type": "object", "$defs": all, "allOf": Vec::from_iter((0..110).map(to)) })
    };
    let upstream = Upstream::modern()
        .tool(tool("copied", copied))
        .tool(tool("small", doubling(4)))
        .tool(tool("vast", doubling(13)));
    let gateway = front(&upstream).start();

    let listed = gateway.modern("alice").list("tools/list", "tools");

    let copied = &listed[0]["outputSchema"];
    assert_eq!(copied["properties"]["b"]["$ref"], "#/$defs/a_2");
    assert_eq!(copied["$defs"]["a_2"], json!({ "type": "string" }));
    assert_eq!(listed[1]["outputSchema"], doubling(4));
    assert_eq!(listed[2].get("outputSchema"), None);
}

#[test]
fn an_entry_that_is_not_strict_json_is_left_out_alone_and_named() {
    let deep = format!("{}{}", "[".repeat(70), "]".repeat(70));
    let flawed = [
        (r#"{"description":"a","description":"b"}"#, "appears twice"),
        (
            r#"{"default":Infinity,"minimum":-Infinity}"#,
            "not valid JSON",
        ),
        (r#"{"default":NaN}"#, "not valid JSON"),
        (r#"{"\ud83d":1}"#, "surrogate"),
        (&deep, "bounds.depth"),
    ];
    each(flawed, |(part, why)| {
        let tool = |name, part| {
            format!(r#"{{"name":"{name}","inputSchema":{{"type":"object","x":{part}}}}}"#)
        };
        let entries = [tool("first", "1"), tool("bad", part), tool("last", "1")];
        let gateway = front(&listing("tools/list", "tools", &entries.join(","))).start();
        let alice = gateway.modern("alice");

        assert_eq!(alice.tools(), ["up_first", "up_last"]);
        assert!(alice.call("up_last", json!({})).succeeded());
        assert!(!alice.call("up_bad", json!({})).succeeded());
        let said = gateway.folder.run(&["check", "--online", "--json"]).stdout;
        assert!(
            said.contains("`bad`, since") && said.contains(why),
            "{said}"
        );
    });
}

#[test]
fn check_names_a_resource_that_no_rule_can_allow() {
    let upstream = Upstream::legacy().resource("file://./README.md");
    let folder = front(&upstream).write();
    let said = folder.run(&["check", "--online", "--json"]).stdout;
    assert!(
        said.contains("no rule can allow `up/file://./README.md`"),
        "{said}"
    );
}
