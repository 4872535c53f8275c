use toolward_documents::Format;

use crate::{assert_read, passages, problem};

#[test]
fn restructuredtext_is_divided_at_its_titles_and_loses_its_comments() {
    assert_read(
        "a.rst",
        &[
            (
                "=====\nGuide\n=====\n\nSetup\n=====\na\n\nLinux\n-----\nb\n\nUse\n===\nc",
                "[Guide > Setup] a\n[Guide > Setup > Linux] b\n[Guide > Use] c",
            ),
            (
                ".. a comment\n   that goes on\n\n.. note:: Shown.",
                "[] .. note:: Shown.",
            ),
            (
                "Run::\n\n  Not\n  ===\n  .. kept",
                "[] Run::\n\n  Not\n  ===\n  .. kept",
            ),
            (
                ".. list-table:: Fees\n   :header-rows: 1\n\n   * - Plan\n     - Price\n   * - Pro\n     - nine\n       euros",
                "[Fees] Plan: Pro; Price: nine euros",
            ),
        ],
    );
}

#[test]
fn each_passage_of_a_drawn_table_has_its_header() {
    let header = "====  =====\nPlan  Price\n====  =====\n";
    let read = passages(
        "a.rst",
        format!("{header}{}====  =====", "Pro   9\n".repeat(400)),
    );
    assert_eq!(read.len(), 3);
    assert!(
        read.iter()
            .all(|passage| passage.starts_with(&format!("[] {header}Pro")))
    );
}

#[test]
fn asciidoc_is_divided_at_its_titles_and_loses_its_comments() {
    assert_read(
        "a.adoc",
        &[
            (
                "= Guide\n\n== Setup\n// draft\na\n////\n== Old\n////\n\n=== Linux\nb",
                "[Guide > Setup] a\n[Guide > Setup > Linux] b",
            ),
            (
                "[source,sh]\n----\n# not\n// kept\n----",
                "[] ----\n# not\n// kept\n----",
            ),
            (
                "|===\n|Plan |Price\n\n|Pro\n|9\n|===",
                "[] Plan: Pro; Price: 9",
            ),
            (
                "[%header,cols=\"3*\"]\n|===\n|A\n|B\n|C\n.2+|1 2+|2\n|3 |a\\|b\n|===",
                "[] A: 1; B and C: 2\nA: 1; B: 3; C: a|b",
            ),
        ],
    );
}

#[test]
fn code_is_cut_between_definitions_and_keeps_its_indentation() {
    let function = format!("# a comment\ndef f():\n{}", "    a = 1\n\n".repeat(80));
    let expected = format!("[] {}", function.trim_end());
    assert_eq!(passages("a.py", function.repeat(3)), [&*expected; 3]);
}

#[test]
fn yaml_is_searched_as_written_with_all_its_documents() {
    let yaml = "---\nname: a # why\n---\nports:\n  - {{ .Port }}";
    assert_eq!(passages("a.yml", yaml), [format!("[] {yaml}")]);
}

#[test]
fn files_that_hold_secrets_are_not_searched() {
    for name in [
        "db-secret.yaml",
        "dbSecret2.yml",
        "client_secret_12.apps.json",
        "Secrets/prod.toml",
        "smtp_password.conf",
        "Chrome Passwords.csv",
        "ci_accessKeys.csv",
        "passwords.xlsx",
        "账号密码.csv",
    ] {
        assert!(problem(name, "a: b").contains("holds secrets"), "{name}");
    }
    assert!(problem("db.yaml", "apiVersion: v1\r\nkind: Secret\r\n").contains("Kubernetes Secret"));
    for name in [
        "password-policy.yaml",
        "secretary.json",
        "secrets/guide.md",
        "password-resets.csv",
    ] {
        assert_ne!(Format::of(name), Format::Secrets, "{name}");
    }
}

#[test]
fn front_matter_that_aliases_would_multiply_is_searched_as_text() {
    let copies: String = (0..300).map(|n| format!("  k{n}: *a\n")).collect();
    assert!(problem("a.txt", format!("---\na: &a long\nb:\n{copies}---\n")).contains("alias"));
}

#[test]
fn generated_files_are_not_searched() {
    for name in ["package-lock.json", "a.min.js", "a.pem"] {
        assert_eq!(Format::of(name), Format::Other, "{name}");
    }
    assert_eq!(Format::of("ops/Dockerfile"), Format::Code);
    assert_eq!(Format::of("passwords.md"), Format::Markdown);
    assert!(problem("a.js", "a();".repeat(1000)).contains("minified"));
}
