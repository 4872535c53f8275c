//! Headers that a client or a proxy has set twice.

use toolward_tests::http::Request;
use toolward_tests::{LEGACY, MODERN, Upstream, json, key_of, pairs};

use crate::rig::{each, front};

#[derive(Clone, Copy, Debug)]
enum Form {
    Comma,
    TwoLines,
}

const FORMS: [Form; 2] = [Form::Comma, Form::TwoLines];

fn twice(request: Request, form: Form, name: &str, [first, second]: [&str; 2]) -> Request {
    match form {
        Form::Comma => request.header(name, &format!("{first}, {second}")),
        Form::TwoLines => request.header(name, &format!("{first}\r\n{name}: {second}")),
    }
}

#[test]
fn a_header_may_repeat_its_value_and_is_refused_with_two_that_differ() {
    let region = json!({ "type": "string", "x-mcp-header": "Region" });
    let schema = json!({ "type": "object", "properties": { "region": region } });
    let upstream = Upstream::legacy().tool(json!({ "name": "echo", "inputSchema": schema }));
    let gateway = front(&upstream).start();
    let (legacy, modern) = (gateway.legacy("alice"), gateway.modern("alice"));
    let second = gateway.legacy("alice");
    let (own, other) = (key_of("alice"), key_of("bob"));
    let bearers = [&own, &other].map(|key| format!("Bearer {key}"));
    let cases = [
        (LEGACY, "MCP-Protocol-Version", LEGACY, "2025-06-18"),
        (
            LEGACY,
            "Mcp-Session-Id",
            legacy.session().unwrap(),
            second.session().unwrap(),
        ),
        (LEGACY, "Authorization", &bearers[0], &bearers[1]),
        (LEGACY, "X-API-Key", &own, &other),
        (MODERN, "MCP-Protocol-Version", MODERN, LEGACY),
        (MODERN, "Mcp-Method", "tools/call", "tools/list"),
        (MODERN, "Mcp-Name", "up_echo", "up_other"),
        (MODERN, "Mcp-Param-Region", "eu", "us"),
    ];
    each(
        pairs(&cases, &FORMS),
        |((revision, name, right, wrong), form)| {
            let client = if revision == MODERN { &modern } else { &legacy };
            let send = |values| {
                let params = json!({ "name": "up_echo", "arguments": { "region": "eu" } });
                let request = client.post(&client.frame("tools/call", params));
                twice(request.header("Mcp-Param-Region", "eu"), form, name, values).reply()
            };
            assert_eq!(send([right, right]).text(), r#"{"region":"eu"}"#);
            for values in [[right, wrong], [wrong, right]] {
                let reply = send(values);
                assert!((400..500).contains(&reply.status), "{}", reply.raw);
            }
        },
    );
    assert_eq!(upstream.calls().len(), cases.len() * FORMS.len());
}

#[test]
fn a_mirrored_value_may_have_commas_of_its_own() {
    let upstream = Upstream::legacy().resource("file:///a,file:///a");
    let gateway = front(&upstream).start();
    assert!(
        gateway
            .modern("alice")
            .read("file:///a,file:///a")
            .succeeded()
    );
}

#[test]
fn an_empty_version_header_counts_as_none() {
    let gateway = front(&Upstream::legacy().tools(["echo"])).start();
    let alice = gateway.legacy("alice").header("MCP-Protocol-Version", "");
    assert_eq!(alice.tools(), ["up_echo"]);
}
