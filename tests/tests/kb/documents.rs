//! Formats, and files as people save them.

mod office;
mod text;

use toolward_tests::{MODERN, Value, json};

use crate::server::{Kb, Running, SAMPLES, each, find, structured};

#[test]
fn a_file_as_people_save_it_gives_the_same_passages_as_a_clean_one() {
    let clean = std::fs::read_to_string(format!("{SAMPLES}/refund-policy.zh.md")).unwrap();
    let search = |name: &str, bytes: &[u8]| {
        let kb = Kb::of(&[]);
        kb.write(name, bytes);
        let mut found = kb.call(
            "keyword_search",
            json!({ "query": "七天退货", "topK": 10, "filters": { "language": "zh" } }),
        );
        found["passages"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            // A file's name is searched too, so it changes the scores.
            .for_each(|passage| drop((passage["uri"].take(), passage["score"].take())));
        found
    };
    let expected = search("a.md", clean.as_bytes());
    assert_eq!(
        each(&expected["passages"], "heading")[0],
        "退款政策 > 七天无理由退货"
    );
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [
        ("退款 政策 (1).MD", windows.as_bytes()),
        ("utf-16.Markdown", &utf16),
        ("old-mac.md", clean.replace('\n', "\r").as_bytes()),
        ("spaces.md", clean.replace('\n', "  \n").as_bytes()),
    ] {
        assert_eq!(search(name, bytes), expected, "{name}");
    }
}

#[test]
fn html_json_and_pdf_are_searched_by_their_text() {
    let kb = Kb::of(&[
        (
            "page.HTML",
            "<head><style>.otter{}</style></head><nav>otter</nav><h1>Zoo</h1><p>A badger &amp; a ERR_42 <code>\\.</code></p><script>otter()</script>",
        ),
        (
            "data.json",
            r#"[{"name": "\u718a\u732b", "diet": {"kg": 12.50, "eats": ["a, \"b\"", "c"]}}]"#,
        ),
        (
            "paper.pdf",
            &pdf("BT /F1 12 Tf 72 720 Td (The walrus is large) Tj ET"),
        ),
    ]);
    let server = kb.listen();
    let client = server.client(MODERN);
    let search =
        |query| structured(&client, "keyword_search", json!({ "query": query }))["passages"].take();
    assert_eq!(each(&search("badger"), "heading"), ["Zoo"]);
    assert_eq!(
        each(&search("err_42"), "text"),
        ["A badger & a ERR_42 `\\.`"]
    );
    assert_eq!(search("otter"), json!([]));
    assert_eq!(
        each(&search("熊猫"), "text"),
        ["name: 熊猫\ndiet:\nkg: 12.50\neats: a, \"b\"\nc"]
    );
    let walrus = search("walrus");
    assert_eq!(
        (&walrus[0]["text"], &walrus[0]["page"]),
        (&json!("The walrus is large"), &json!(1))
    );
    assert!(client.read("docs://public/paper.pdf").result()["contents"][0]["blob"].is_string());
}

#[test]
fn a_pdf_is_read_by_its_columns_with_its_broken_words_mended() {
    let left = "72 720 Td (A walrus is enor-) Tj 0 -14 Td (mous and) Tj";
    let right = "300 14 Td (eats clams.) Tj 0 -14 Td (It dives.) Tj 0 -40 Td (Seals swim.) Tj";
    let kb = Kb::of(&[("a.pdf", &pdf(&format!("BT /F1 12 Tf {left} {right} ET")))]);
    let found = kb.call("keyword_search", json!({ "query": "enormous" }));
    assert_eq!(
        each(&found["passages"], "text"),
        ["A walrus is enormous and eats clams. It dives.\n\nSeals swim."]
    );
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_its_cause_and_the_rest_are_indexed() {
    let broken: [(&str, Vec<u8>, &str); 11] = [
        ("cut.json", b"{\"a\": ".into(), "not valid JSON"),
        (
            "deep.html",
            "<div>".repeat(1000).into(),
            "nest more than 256",
        ),
        ("empty.txt", vec![], "no text"),
        ("front.md", b"---\n[a\n---\ntext".into(), "front matter"),
        ("gbk.txt", vec![0xcd, 0xcb, 0xbb, 0xf5], "save it as UTF-8"),
        (
            "long.md",
            format!("---\na: {}\n---\ntext", "a ".repeat(40_000)).into(),
            "over 64 KiB",
        ),
        (
            "many.md",
            "# a\n".repeat(200_002).into(),
            "over 200000 passages",
        ),
        ("not.pdf", b"plain words".into(), "damaged"),
        ("scan.pdf", pdf("").into(), "the PDF has no text"),
        (
            "tags.md",
            format!("---\na: [{}]\n---\ntext", "a,".repeat(257)).into(),
            "over 256 values",
        ),
        ("word.odt", b"PK".into(), "not searched"),
    ];
    let kb = Kb::of(&[
        ("zebra.txt", "zebra"),
        ("nested.html", &format!("{}zebra", "<div>".repeat(250))),
    ]);
    broken
        .iter()
        .for_each(|(name, bytes, _)| kb.write(name, bytes));
    let meta = kb.call("kb_meta", json!({}));
    let problems = &meta["knowledgeBases"][0]["problems"];
    assert_eq!(
        each(problems, "file"),
        broken.each_ref().map(|(name, ..)| *name)
    );
    for (cause, (name, _, expected)) in each(problems, "cause").into_iter().zip(&broken) {
        assert!(cause.contains(expected), "{name}: {cause}");
    }
    assert_eq!(
        each(
            &kb.call("keyword_search", json!({ "query": "zebra" }))["passages"],
            "text"
        ),
        ["zebra"; 2]
    );
}

#[test]
fn a_file_that_its_parser_never_finishes_is_given_up_and_the_rest_are_indexed() {
    // Each open element makes the next one slower to parse.
    let kb = Kb::of(&[("a.html", &"<div>".repeat(1_000_000)), ("b.html", "zebra")]);
    let server = Running::start(kb.command("serve").args(["--parse-seconds", "1"]));
    let client = server.client(MODERN);
    assert_eq!(find(&client, "zebra"), ["docs://public/b.html"]);
    let meta = structured(&client, "kb_meta", json!({}));
    assert_eq!(
        each(&meta["knowledgeBases"][0]["problems"], "cause"),
        ["parsing it takes over 1 s: raise --parse-seconds, then save it again"]
    );
}

#[test]
fn a_title_in_the_front_matter_is_the_outermost_heading() {
    let kb = Kb::of(&[
        (
            "a.md",
            "---\ntitle: Parking\n---\nUse level two.\n## Bikes\nUse the shed.",
        ),
        (
            "b.md",
            "---\ntitle: Parking fees\n---\n# Parking fees\nNone.",
        ),
    ]);
    let found = kb.call("keyword_search", json!({ "query": "parking" }));
    let mut headings = each(&found["passages"], "heading");
    headings.sort();
    assert_eq!(headings, ["Parking", "Parking > Bikes", "Parking fees"]);
}

/// The passages of a file that has no problem. They are found by the file's name.
#[track_caller]
fn passages(extension: &str, contents: impl AsRef<[u8]>) -> Vec<Value> {
    let (passages, problems) = read(extension, contents);
    assert!(problems.is_empty(), "{problems:?}");
    passages
}

/// A file's passages, in the order of their headings, and its problems.
fn read(extension: &str, contents: impl AsRef<[u8]>) -> (Vec<Value>, Vec<String>) {
    let kb = Kb::of(&[]);
    kb.write(&format!("specimen.{extension}"), contents);
    let server = kb.listen();
    let client = server.client(MODERN);
    let found = structured(
        &client,
        "keyword_search",
        json!({ "query": "specimen", "topK": 10 }),
    );
    let mut passages = found["passages"].as_array().unwrap().clone();
    passages.sort_by_key(|passage| passage["heading"].as_str().map(str::to_owned));
    let meta = structured(&client, "kb_meta", json!({}));
    let problems = each(&meta["knowledgeBases"][0]["problems"], "cause");
    (passages, problems.into_iter().map(str::to_owned).collect())
}

/// Each passage as `[heading] text`.
fn shown(passages: &[Value]) -> Vec<String> {
    let show = |passage: &Value| {
        let field = |name| passage[name].as_str().unwrap_or_default();
        format!("[{}] {}", field("heading"), field("text"))
    };
    passages.iter().map(show).collect()
}

/// One page, drawn by these operators.
fn pdf(content: &str) -> String {
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        &format!(
            "<</Length {}>>\nstream\n{content}\nendstream",
            content.len()
        ),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ];
    let (mut file, mut table) = (
        "%PDF-1.4\n".to_owned(),
        "xref\n0 6\n0000000000 65535 f \n".to_owned(),
    );
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!(
        "{file}{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
}
