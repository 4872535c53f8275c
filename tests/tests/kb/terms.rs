//! The words by which a document is found.

use toolward_tests::MODERN;

use crate::server::{Kb, find};

#[test]
fn a_document_is_found_by_its_name_its_front_matter_and_other_spellings() {
    let kb = Kb::of(&[
        (
            "a.md",
            "---\ntitle: Onboarding\ndescription: Your first week\ntags: [laptop, badge]\nowner: zebra\n---\nWelcome.",
        ),
        ("b.md", "Join the Wi-Fi."),
        ("c.md", "運費由買家承擔。"),
        ("d.md", "Send an email. 退货"),
        ("guides/parental_leave-2025.txt", "Sixteen months."),
    ]);
    let server = kb.listen();
    let client = server.client(MODERN);
    for (query, file) in [
        ("onboarding", "public/a.md"),
        ("first week", "public/a.md"),
        ("badge", "public/a.md"),
        ("wifi", "public/b.md"),
        ("wi-fi", "public/b.md"),
        ("运费", "public/c.md"),
        ("e-mail", "public/d.md"),
        ("退貨", "public/d.md"),
        ("parental leave", "guides/parental_leave-2025.txt"),
    ] {
        assert_eq!(find(&client, query), [format!("docs://{file}")], "{query}");
    }
    assert!(find(&client, "zebra").is_empty());
}
