//! The formats that are text. `toolward-documents` has tests of their fine points.

use toolward_tests::{MODERN, json};

use super::{passages, read, shown};
use crate::server::{Kb, each, find};

#[test]
fn a_row_header_in_html_names_the_value_beside_it() {
    let rows = "<tr><th>Weight</th><td>3 kg</td></tr><tr><th>Warranty</th><td>2 years</td></tr>";
    for extension in ["html", "md"] {
        let found = passages(extension, format!("<table>{rows}</table>"));
        assert_eq!(shown(&found), ["[] Weight: 3 kg\nWarranty: 2 years"]);
    }
}

#[test]
fn a_header_of_a_row_or_a_span_shifts_no_value() {
    let page = r#"<table>
        <tr><th>Plan</th><th>Seats</th><th>Support</th></tr>
        <tr><th scope="row">Basic</th><td>5</td><td rowspan="2">Email</td></tr>
        <tr><th scope="row">Pro</th><td>50</td></tr>
        <tr><th scope="row">Custom</th><td colspan="2">Ask us</td></tr>
    </table>"#;
    assert_eq!(
        shown(&passages("html", page)),
        ["[] Plan: Basic; Seats: 5; Support: Email\n\
          Plan: Pro; Seats: 50; Support: Email\n\
          Plan: Custom; Seats and Support: Ask us"]
    );
}

#[test]
fn the_last_passage_of_a_long_table_has_the_column_names() {
    for (name, header, [start, between, end]) in [
        (
            "a.html",
            "<table><tr><th>Part<th>Stock",
            ["<tr><td>", "<td>", ""],
        ),
        ("a.md", "| Part | Stock |\n|-|-|\n", ["|", "|", "|\n"]),
        ("a.csv", "Part,Stock\n", ["", ",", "\n"]),
    ] {
        let row = |number| format!("{start}p{number}{between}{number}{end}");
        let rows: String = (1..=500).map(row).collect();
        let kb = Kb::of(&[(name, &[header, &rows].concat())]);
        let found = kb.call("keyword_search", json!({ "query": "p500" }));
        let text = each(&found["passages"], "text")[0];
        assert!(
            text.len() <= 1500 && text.starts_with("Part: p"),
            "{name}: {text}"
        );
        assert!(text.ends_with("Part: p500; Stock: 500"), "{name}: {text}");
    }
}

#[test]
fn html_is_searched_and_read_in_the_charset_that_it_declares() {
    let kb = Kb::of(&[]);
    kb.write("a.html", b"<meta charset=gbk>\xcd\xcb\xbb\xf5");
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(find(&client, "退货"), ["docs://public/a.html"]);
    assert_eq!(
        client.read("docs://public/a.html").result()["contents"][0]["text"],
        "<meta charset=gbk>退货"
    );
}

#[test]
fn comments_and_hidden_elements_are_not_content() {
    let page = "<!-- draft -->\n\n<div hidden>\n\nold price\n\n</div>\n\nnew price";
    for extension in ["html", "md", "mdx"] {
        assert_eq!(shown(&passages(extension, page)), ["[] new price"]);
    }
}

#[test]
fn markdown_is_divided_where_commonmark_has_headings() {
    let fence = "````\n```sh\n# a comment\n```\n````";
    let page = format!("A\n===\n{fence}\n\nB\n---\n```code``` starts this line\n\n## C\nEnd.");
    assert_eq!(
        shown(&passages("md", page)),
        [
            &format!("[A] {fence}"),
            "[A > B] ```code``` starts this line",
            "[A > C] End."
        ]
    );
}

#[test]
fn other_markup_settings_and_code_are_searched() {
    for (extension, contents, expected) in [
        (
            "mdx",
            "import A from 'a'\n\n# Setup\n<A>\n  Run it.\n</A>",
            "[Setup] Run it.",
        ),
        (
            "rst",
            "Setup\n=====\n\n.. a comment\n\nRun it.",
            "[Setup] Run it.",
        ),
        ("adoc", "== Setup\n// a comment\nRun it.", "[Setup] Run it."),
        (
            "yaml",
            "---\nretry:\n  count: 3\n---\n",
            "[] ---\nretry:\n  count: 3\n---",
        ),
        (
            "py",
            "# Setup\ndef run():\n    pass\n",
            "[] # Setup\ndef run():\n    pass",
        ),
    ] {
        assert_eq!(shown(&passages(extension, contents)), [expected]);
    }
}

#[test]
fn a_title_a_description_and_tags_are_searched() {
    let kb = Kb::of(&[
        (
            "a.md",
            "---\ntitle: Otter\ndescription: Badger\ntags: [walrus]\n---\nText.",
        ),
        (
            "b.html",
            "<title>Otter</title><meta name=description content=Badger><meta name=keywords content=walrus>Text.",
        ),
    ]);
    let server = kb.listen();
    let client = server.client(MODERN);
    for query in ["otter", "badger", "walrus"] {
        let mut found = find(&client, query);
        found.sort();
        assert_eq!(
            found,
            ["docs://public/a.md", "docs://public/b.html"],
            "{query}"
        );
    }
}

#[test]
fn a_table_that_excel_exports_as_text_keeps_its_title_and_its_column_names() {
    let csv = "\u{feff}Prices;;\r\n;;\r\nPlan;Price;Note\r\nPro;9,90;\"By\nyear\"\r\nFree;0\r\n";
    let tsv = csv.replace(';', "\t");
    let utf16 = Vec::from_iter(tsv.encode_utf16().flat_map(u16::to_le_bytes));
    for (extension, bytes) in [("csv", csv.as_bytes()), ("tsv", &utf16)] {
        assert_eq!(
            shown(&passages(extension, bytes)),
            ["[Prices] Plan: Pro; Price: 9,90; Note: By year\nPlan: Free; Price: 0"]
        );
    }
}

#[test]
fn a_csv_row_that_may_be_misread_is_reported_and_still_searched() {
    let (found, problems) = read("csv", "Plan,Seats,Price\nFree,1,0\nPro,50,9,90\n");
    assert_eq!((found.len(), problems.len()), (1, 1));
    assert!(
        problems[0].starts_with("line 3 has more fields"),
        "{problems:?}"
    );
}
