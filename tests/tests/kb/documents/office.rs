//! Word, PowerPoint and Excel files, which `tests/interop/python/office_files.py` writes.

use std::process::Command;

use toolward_tests::{MODERN, counterparts, json};

use super::{passages, read, shown};
use crate::server::{Kb, each, find, structured};

fn written(name: &str) -> Vec<u8> {
    let output = Command::new(counterparts::file("office/.installed/bin/python"))
        .arg(counterparts::file("python/office_files.py"))
        .arg(name)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

#[test]
fn a_word_document_is_divided_at_its_headings_under_its_title() {
    assert_eq!(
        shown(&passages("docx", written("handbook"))),
        [
            "[Handbook] Handbook\n\nWelcome.",
            "[Handbook > Leave] You get twenty days.",
            "[Handbook > Leave > 病假] 1. Call in.\n2. Rest.",
            "[Handbook > Travel] - Take the train.",
        ]
    );
}

#[test]
fn a_word_document_is_found_by_its_properties_and_read_as_it_is_saved() {
    let kb = Kb::of(&[]);
    kb.write("a.docx", written("handbook"));
    let server = kb.listen();
    let client = server.client(MODERN);
    for query in ["staff", "policy"] {
        assert_eq!(find(&client, query)[0], "docs://public/a.docx");
    }
    let reply = client.read("docs://public/a.docx");
    let blob = reply.result()["contents"][0]["blob"].as_str().unwrap();
    assert!(blob.starts_with("UEsD"), "it is not a zip file in Base64");
}

#[test]
fn a_row_of_a_word_table_keeps_its_column_names() {
    assert_eq!(
        shown(&passages("docx", written("word_tables"))),
        [
            "[Keys] Weight: 3 kg\nWarranty: 2 years",
            "[Merged] Region: North; Price / Net: 10; Price / Gross: 12\n\
             Region: North; Price / Net: 20; Price / Gross: 24",
            "[Plain] Plan: Basic; Seats: 5; Support: Email\nPlan: Pro; Seats: 50; Support: Phone",
            "[Styled] Term: SLA; Meaning: Promised uptime",
        ]
    );
}

#[test]
fn deleted_text_hidden_text_and_comments_in_word_are_not_content() {
    assert_eq!(
        shown(&passages("docx", written("revised"))),
        ["[] Notice is thirty days.\n\nThe fee is ~~$9~~ $7."]
    );
}

#[test]
fn slides_are_numbered_as_they_are_shown_and_have_their_tables_and_notes() {
    let found = passages("pptx", written("deck"));
    assert_eq!(
        shown(&found),
        [
            "[Slide 1 > Goals] - Ship in May\n- Hire two people",
            "[Slide 2 > Pricing] Plan: Basic; Seats: 5; Support: Email\n\
             Plan: Pro; Seats: 50; Support: Email\n\nSpeaker notes:\n\nMention the discount.",
            "[Slide 4 > Growth] Spring; Users: 120\nSummer; Users: 340",
            "[Slide 5] Questions?",
        ]
    );
    let slides = Vec::from_iter(found.iter().map(|passage| &passage["slide"]));
    assert_eq!(json!(slides), json!([1, 2, 4, 5]));
}

#[test]
fn each_value_of_a_chart_is_beside_its_category() {
    assert_eq!(
        shown(&passages("pptx", written("charts"))),
        [
            "[Slide 1] Uptime\nEU; Q3: 99.95%\nAsia; Q3: 99.89%; Q4: 100.00%",
            "[Slide 2] Cloud\n2026-07-01; Spend: 7\n2026-08-01; Spend: 8.5",
            "[Slide 3] Regions\nEU / Q1; Sales: 1\nEU / Q2; Sales: 2\nUS / Q1; Sales: 3\nUS / Q2; Sales: 4",
        ]
    );
}

#[test]
fn a_struck_out_cell_is_marked() {
    assert_eq!(
        shown(&passages("xlsx", written("struck"))),
        ["[Prices] Plan: Pro; Before: ~~9~~; Now: 7"]
    );
}

#[test]
fn a_cell_has_the_value_that_excel_shows() {
    let expected = "Date: 1 Mar 2024\nLocal date: 2024-03-01\nChinese date: 2024年3月1日\n\
        Long date: Friday, March 01, 2024\nMoment: 2024-03-01 14:30\nTime: 9:05 AM\n\
        Duration: 36:00\nShare: 7.5%\nDollars: $1,234.50\nEuros: 1,234.50 €\nLoss: $(1,234.50)\n\
        Red loss: -5.00\nRounded: 2.68\nUnit: 2.5 kg\nPostcode: 00501\nSum: 0.3\n\
        Barcode: 4006381333931\nFlag: TRUE";
    for name in ["formats_by_openpyxl", "formats_by_xlsxwriter"] {
        let found = json!(passages("xlsx", written(name)));
        assert_eq!(each(&found, "text"), [expected], "{name}");
    }
}

#[test]
fn each_shown_sheet_is_read_with_its_titles_and_its_merged_cells() {
    let found = passages("xlsx", written("report"));
    assert_eq!(
        shown(&found),
        [
            "[Merged > Sales] Region: North; Revenue / Plan: 10; Revenue / Actual: 12\n\
             Region: North; Revenue / Plan: 20; Revenue / Actual: 24",
            "[Stacked] Item: Bolt; Stock: 40\n\nCity: Oslo; Staff: 7",
            "[Titled > Price list] Valid from May\nPlan: Basic; Seats: 5; Support: Email\n\
             Plan: Pro; Seats: 50; Support: Phone",
            "[Totals] Item: Bolt; Count: 4\n\nTotal: 4\nSpare: 1",
        ]
    );
    assert_eq!(
        each(&json!(found), "sheet"),
        ["Merged", "Stacked", "Titled", "Totals"]
    );
}

#[test]
fn tables_side_by_side_on_a_sheet_are_read_apart() {
    assert_eq!(
        shown(&passages("xlsx", written("side_by_side"))),
        ["[Lists] Item: Bolt; Stock: 40\n\nCity: Oslo; Staff: 7"]
    );
}

#[test]
fn a_formula_gives_its_saved_result_and_one_with_none_is_reported() {
    let (found, problems) = read("xlsx", written("formulas"));
    assert_eq!(
        shown(&found),
        ["[Order] Item: Bolt; Count: 4; Total: 12\nItem: Nut; Count: 5"]
    );
    assert!(
        problems[0].contains("no saved result (1, from C3)"),
        "{problems:?}"
    );
    let (_, problems) = read("xlsx", written("formulas_by_openpyxl"));
    assert!(problems[0].contains("no saved result (1, from C1)"));
}

#[test]
fn a_damaged_sheet_is_reported_and_the_other_sheets_are_searched() {
    let (found, problems) = read("xlsx", written("sheet_cut_short"));
    assert_eq!(
        each(&json!(found), "sheet"),
        ["Merged", "Stacked", "Titled", "Totals"]
    );
    assert!(
        problems[0].starts_with("part of it can't be read: Titled"),
        "{problems:?}"
    );
}

#[test]
fn an_office_file_that_cannot_be_read_costs_only_that_file() {
    let (handbook, legacy) = (written("handbook"), written("excel_97"));
    let broken = [
        ("cut.docx", &handbook[..handbook.len() / 2], "it is damaged"),
        ("empty.pptx", &[], "it is damaged"),
        ("locked.docx", &written("locked"), "it needs a password"),
        (
            "lost.xlsx",
            &written("texts_lost"),
            "the text of its cells is missing",
        ),
        ("old.doc", &legacy, "save it as .docx"),
        ("old.ppt", &legacy, "save it as .pptx"),
        ("old.xls", &legacy, "save it as .xlsx"),
        ("renamed.xlsx", &legacy, "Office 97-2003"),
        (
            "swollen.docx",
            &written("swollen"),
            "unpacks to over 512 MiB",
        ),
        ("word.xlsx", &handbook, "not what its extension says"),
    ];
    let kb = Kb::of(&[]);
    kb.write("whole.docx", &handbook);
    broken
        .iter()
        .for_each(|(name, bytes, _)| kb.write(name, bytes));
    let server = kb.listen();
    let client = server.client(MODERN);
    assert_eq!(find(&client, "train"), ["docs://public/whole.docx"]);
    let meta = structured(&client, "kb_meta", json!({}));
    let problems = &meta["knowledgeBases"][0]["problems"];
    assert_eq!(each(problems, "file"), broken.map(|(name, ..)| name));
    for (cause, (name, _, expected)) in each(problems, "cause").into_iter().zip(broken) {
        assert!(cause.contains(expected), "{name}: {cause}");
    }
}
