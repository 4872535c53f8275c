use crate::{assert_read, passages, problem};

const ROWS: &str = "Plan: Basic; Seats: 5; Price: 1,50\nPlan: Pro; Seats: 50; Price: 9,90";

#[test]
fn every_usual_separator_and_encoding_gives_the_same_rows() {
    let semicolons = "Plan;Seats;Price\nBasic;5;1,50\nPro;50;9,90\n";
    let windows = format!("\u{feff}{}", semicolons.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 10] = [
        semicolons.into(),
        semicolons.replace(';', "\t").into(),
        semicolons.replace(';', " | ").into(),
        format!("sep=^\n{}", semicolons.replace(';', "^")).into(),
        semicolons.replace('\n', ";;\n").into(),
        semicolons.replace('\n', "\r\r\n").into(),
        "Plan,Seats,Price\nBasic,5,\"1,50\"\nPro,50,\"9,90\"".into(),
        "Plan, Seats, Price\nBasic, 5, \"1,50\"\nPro, 50, \"9,90\"".into(),
        windows.into(),
        utf16,
    ];
    for file in files {
        for name in ["a.csv", "a.tsv"] {
            assert_eq!(
                passages(name, &file),
                [format!("[] {ROWS}")],
                "{}",
                file.escape_ascii()
            );
        }
    }
}

#[test]
fn a_title_above_the_header_is_the_heading() {
    let table = "Plan;Seats;Price\nBasic;5;1,50\nPro;50;9,90\n";
    for title in ["Prices, net\n", "Prices, net\n\n", "Prices, net;;\n;;\n"] {
        assert_eq!(
            passages("a.csv", [title, table].concat()),
            [format!("[Prices, net] {ROWS}")]
        );
    }
    assert_eq!(
        passages("a.csv", format!("Prices\nExported:;1 May\n{table}")),
        [format!("[Prices] Exported: 1 May\n{ROWS}")]
    );
}

#[test]
fn quotes_short_rows_and_empty_rows_shift_no_value() {
    assert_read(
        "a.csv",
        &[
            (
                "A,B,C\n\"x\ny\",\"say \"\"hi\"\"\",3",
                "[] A: x y; B: say \"hi\"; C: 3",
            ),
            (
                "A,B,C\n1,2,3\n4\n5,,6\n\n7,8,9",
                "[] A: 1; B: 2; C: 3\nA: 4\nA: 5; C: 6\nA: 7; B: 8; C: 9",
            ),
            (
                "A,B,C\n\n1,2,3\n4,5,6",
                "[] A: 1; B: 2; C: 3\nA: 4; B: 5; C: 6",
            ),
            ("A,,C\n=\"007\",2,3", "[] A: 007; Column 2: 2; C: 3"),
            (
                "Item,Size,Count\nPipe,5\",3\nRod,2,4",
                "[] Item: Pipe; Size: 5\"; Count: 3\nItem: Rod; Size: 2; Count: 4",
            ),
            (
                "A,B,C\n1,2,3\n\nX,Y,Z\n4,5,6",
                "[] A: 1; B: 2; C: 3\n\nX: 4; Y: 5; Z: 6",
            ),
        ],
    );
}

#[test]
fn a_first_row_that_may_be_data_names_no_column() {
    assert_read(
        "a.csv",
        &[
            (
                "Bolt,4,red\nNut,5,blue",
                "[] Bolt | 4 | red\nNut | 5 | blue",
            ),
            (
                "Bolt,steel,red\nNut,steel,blue",
                "[] Bolt | steel | red\nNut | steel | blue",
            ),
            (
                "Staff, May\nName,Team,City\nSam,Ops,Oslo",
                "[] Staff | May\nName | Team | City\nSam | Ops | Oslo",
            ),
            (
                "Colour,Red\nWeight,3 kg\nWarranty,2 years",
                "[] Colour: Red\nWeight: 3 kg\nWarranty: 2 years",
            ),
        ],
    );
}

#[test]
fn two_columns_have_a_header_only_if_it_is_plainly_one() {
    assert_read(
        "a.csv",
        &[
            (
                "Item,Stock\nBolt,4\nNut,5",
                "[] Item: Bolt; Stock: 4\nItem: Nut; Stock: 5",
            ),
            ("Term,Meaning\nSLA,Uptime", "[] Term: SLA; Meaning: Uptime"),
            (
                "Q,A\nWhy?,Because\nWhen?,Now",
                "[] Q: Why?; A: Because\nQ: When?; A: Now",
            ),
        ],
    );
}

#[test]
fn a_row_that_may_be_misread_is_named_by_its_line() {
    for (file, cause) in [
        ("A,B,C\n1,2,3\n4,5,6,7\n", "line 3 has more fields"),
        ("sep=,\nA,B,C\n\"1\n\",2,3,4\n", "line 3 has more fields"),
        (
            "Item,Price\nBolt,1,50\nNut,2\nRod,3\n",
            "line 2 has more fields",
        ),
        (
            "Q,A\nWhy?,Because, yes\nWhen?,Now\nHow?,So\n",
            "line 2 has more fields",
        ),
        ("A,B,C\n1,2,3\n\n4,5,6,7\n", "line 4 has more fields"),
        (
            "Q,A\nWhy?,So\nWhen?,Now, please\n",
            "line 3 has more fields",
        ),
        ("A,B,C\n1,\"2,3\n4,5,6\n", "line 2 opens a quote"),
    ] {
        let problem = problem("a.csv", file);
        assert!(problem.starts_with(cause), "{file:?}: {problem}");
    }
}

#[test]
fn each_passage_of_a_long_row_has_its_first_cell_and_its_column_names() {
    let story = "It goes on. ".repeat(400);
    let read = passages("a.csv", format!("Id,Story,Owner\n7,{story},Sam"));
    assert_eq!(read.len(), 4);
    assert!(
        read.iter()
            .all(|passage| passage.starts_with("[] Id: 7; Story: It goes on."))
    );
    assert!(read[3].ends_with("; Owner: Sam"));
}

#[test]
fn a_header_may_have_years_groups_or_a_title_with_a_comma_above_it() {
    assert_read(
        "a.csv",
        &[
            (
                "Area,2023,2024\nNorth,1,2",
                "[] Area: North; 2023: 1; 2024: 2",
            ),
            (
                "Area,In,,Out,\n,Plan,Real,Plan,Real\nNorth,1,2,3,4",
                "[] Area: North; In / Plan: 1; In / Real: 2; Out / Plan: 3; Out / Real: 4",
            ),
            (
                "Prices, net\nA,B,C\n1,2,3\n4,5,6",
                "[] Prices: net\nA: 1; B: 2; C: 3\nA: 4; B: 5; C: 6",
            ),
            ("Name,Team,City\n,Ops,Oslo", "[] Team: Ops; City: Oslo"),
        ],
    );
}

#[test]
fn fields_above_the_header_name_no_column() {
    assert_read(
        "a.csv",
        &[
            (
                "By,Sam\nFor,Ops\nItem,Count,Price\nBolt,1,2",
                "[] By: Sam\nFor: Ops\nItem: Bolt; Count: 1; Price: 2",
            ),
            (
                "By,Sam\nFor,Ops\nName,Team,City\nKim,HR,Oslo",
                "[] By | Sam\nFor | Ops\nName | Team | City\nKim | HR | Oslo",
            ),
        ],
    );
}

#[test]
fn words_after_an_empty_row_are_reported_if_they_may_be_a_new_header() {
    let staff = "Name,Team,City\nSam,Ops,Oslo\n\n";
    let problem = problem("a.csv", format!("{staff}Firm,Contact,Country\nAcme,Lee,UK"));
    assert!(
        problem.starts_with("the row that starts with \"Firm\""),
        "{problem}"
    );
    let read = passages("a.csv", format!("{staff}Kim,HR,Rome\nLee,HR,Bern"));
    assert!(
        read[0].ends_with("Name: Lee; Team: HR; City: Bern"),
        "{read:?}"
    );
}

#[test]
fn years_above_a_header_name_its_columns() {
    assert_read(
        "a.csv",
        &[(
            ",2025,,2026,\nTeam,Plan,Actual,Plan,Actual\nSRE,1,2,3,4",
            "[] Team: SRE; 2025 / Plan: 1; 2025 / Actual: 2; 2026 / Plan: 3; 2026 / Actual: 4",
        )],
    );
}

#[test]
fn a_title_that_fills_every_column_is_reported() {
    let csv = "ACME Ltd,Phone list,May 2026\nName,Team,Extension\nAnn,SRE,11\nBo,Data,12";
    assert!(problem("a.csv", csv).contains("starts with \"Name\" is read as data"));
}
