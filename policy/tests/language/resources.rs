use toolward_policy::{BadUri, Kind, Policy, Target, Verdict, normalize_uri};

use crate::{compile, request, sam, tool};

fn policy(allow: &str, deny: &str) -> Policy {
    compile(&format!(
        "rules: [{{name: r, allow: {{resources: ['fs/{allow}']}}, deny: {{resources: ['fs/{deny}']}}}}]"
    ))
}

fn resource(name: &str) -> Target<'_> {
    Target {
        kind: Kind::Resource,
        upstream: "fs",
        name,
    }
}

fn reads(policy: &Policy, uri: &str) -> bool {
    policy.lists(&sam(), resource(uri), None)
}

#[test]
fn a_deny_holds_for_every_spelling() {
    let file = policy("*", "file:///srv/secret.txt");
    assert!(reads(&file, "file:///srv/other.txt"));
    for uri in [
        "FILE:///srv/secret.txt",
        "file:/srv/secret.txt",
        "file://localhost/srv/secret.txt",
        "file://anywhere/srv/secret.txt?x",
        "file:///srv//secret.txt",
        "file:///srv/%73ecret.txt",
        "file:///srv/%2573ecret.txt",
        "file:///srv%2Fsecret.txt",
        "file:///srv\\secret.txt",
        "file:///srv/SECRET.txt",
        "file:///srv/secret.txt?x",
        "file:///srv/secret.txt#x",
        "file:///srv/secret.txt%3Fx",
        "file:///srv/secret.txt/",
        "file:///srv/./secret.txt",
        "file:///srv/a/%2e%2E/secret.txt",
        "file:///srv/sec\tret.txt",
        " file:///srv/secret.txt",
        "file:///srv/secret.txt%00.md",
    ] {
        assert!(!reads(&file, uri), "{uri}");
    }
    let web = policy("*", "https://wiki.test/hr/*");
    for uri in [
        "https://WIKI.test:443/hr/a",
        "https://wiki.test./hr/a",
        "https://me@wiki.test/hr/a",
        "https://wiki.test/hr",
    ] {
        assert!(!reads(&web, uri), "{uri}");
    }
}

#[test]
fn an_allow_holds_only_for_what_is_surely_meant() {
    for (pattern, uri, allowed) in [
        ("docs://public/*", "docs://public/a%20b.md", true),
        (
            "docs://退款 政策.md",
            "docs://%E9%80%80%E6%AC%BE%20%E6%94%BF%E7%AD%96.md",
            true,
        ),
        ("docs://public/*", "docs://PUBLIC/a", false),
        ("docs://public/*", "docs://public/../hr/a", false),
        ("docs://public/*", "docs://public/..%5Chr/a", false),
        ("docs://public/*", "docs://public/..;/hr/a", false),
        ("file:///*.md", "file:///a/b.md", true),
        ("file:///*.md", "file:///key.pem?.md", false),
        ("file:///*.md", "file:///key.pem#.md", false),
        ("db://rows?table=*", "db://rows?table=a", true),
        ("https://*", "https://a.test/b", true),
        ("https://*.example.com/*", "https://a.example.com/b", true),
        (
            "https://*.example.com/*",
            "https://evil.test/.example.com/",
            false,
        ),
    ] {
        assert_eq!(
            reads(&policy(pattern, "none:"), uri),
            allowed,
            "{pattern} and {uri}"
        );
    }
}

#[test]
fn arguments_sent_with_a_read_satisfy_no_condition() {
    let policy = compile(
        "rules: [{name: r, allow: {tools: [fs/*], resources: [fs/*]}, when: args.path.under('/open')}]",
    );
    let allows = |target| {
        let decision = policy.decide(&request(&sam(), target, r#"{"path":"/open/a"}"#));
        matches!(decision.verdict, Verdict::Allow(_))
    };
    assert!(allows(tool("fs/read")) && !allows(resource("file:///closed/a")));
}

#[test]
fn a_uri_has_one_normal_form_or_a_reason() {
    assert_eq!(
        normalize_uri("HTTPS://A.test:443/%7Eb").unwrap(),
        "https://a.test/~b"
    );
    assert_eq!(normalize_uri("docs:../a"), Err(BadUri::DotSegment));
    assert_eq!(normalize_uri("docs://%c0%ae"), Err(BadUri::Encoding));
}

#[test]
fn a_template_is_listed_if_some_of_it_is_allowed_and_completed_if_all_is() {
    let policy = policy("docs://open/*", "docs://open/hr/*");
    for (template, listed, completed) in [
        ("docs://open/faq/{name}", true, true),
        ("docs://open/{+path}", true, false),
        ("docs://{+path}", true, false),
        ("docs://open/hr/{name}", false, false),
        ("db://{table}", false, false),
    ] {
        assert_eq!(
            policy.lists_template(&sam(), "fs", template),
            listed,
            "{template}"
        );
        assert_eq!(
            policy
                .permit_completion(&sam(), resource(template), std::time::SystemTime::now())
                .is_some(),
            completed,
            "{template}"
        );
    }
}
