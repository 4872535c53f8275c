//! A search of a log that lacks records never looks complete.

use toolward_tests::{Folder, Setup, Value, json};

use crate::search::{call, found, with_log};

/// One record a day.
fn record(seq: u32) -> String {
    call(
        &format!("{seq:02}T12:00:00.000"),
        "id",
        json!({ "seq": seq }),
    )
}

/// Each file is given by its first and its last record.
fn with_files(files: &[(u32, u32)]) -> Folder {
    let setup = files.iter().fold(Setup::new(), |setup, (first, last)| {
        let lines = String::from_iter((*first..=*last).map(record));
        setup.file(&format!("state/audit/audit-0-{first:012}.jsonl"), lines)
    });
    setup.env("TZ", "UTC").write()
}

#[track_caller]
fn kinds(folder: &Folder, options: &[&str]) -> Value {
    let report = folder.run(&[&["usage", "--json"], options].concat()).json();
    let gaps = report["gaps"].as_array().unwrap();
    gaps.iter().map(|gap| gap["kind"].clone()).collect()
}

#[test]
fn a_file_missing_from_the_middle_is_reported_to_the_searches_that_it_bears_on() {
    assert_eq!(
        kinds(&with_files(&[(1, 3), (4, 6), (7, 9)]), &[]),
        json!([])
    );

    let folder = with_files(&[(1, 3), (7, 9)]);
    let within = ["--since", "2026-03-05", "--until", "2026-03-05"];
    for options in [&[][..], &within, &["--subject", "nobody"]] {
        assert_eq!(kinds(&folder, options), json!(["missing"]));
        let said = found(&folder, options, "").1;
        assert!(said.contains("Records 4 to 6, which follow"), "{said}");
    }
    for outside in [["--until", "2026-03-02"], ["--since", "2026-03-08"]] {
        assert_eq!(kinds(&folder, &outside), json!([]));
    }
    let last = |count| folder.run(&["audit", "tail", "-n", count]).stderr;
    assert!(last("1").is_empty() && last("4").contains("Records 4 to 6"));

    folder.write("state/audit/audit-0-000000000004.jsonl", "");
    assert_eq!(kinds(&folder, &[]), json!(["missing"]));
}

#[test]
fn a_damaged_line_is_reported_whatever_is_left_of_it_and_whatever_is_looked_for() {
    for damaged in ["\0\0\0\0", "\0\0\"}", "{\"v\":1,\0\0\"}", "{\"v\":1,", "x"] {
        let folder = with_log(&[record(1), format!("{damaged}\n"), record(3)]);
        assert_eq!(kinds(&folder, &[]), json!(["damaged"]), "{damaged:?}");
        for filter in ["--subject", "--argument", "--request-id"] {
            let said = found(&folder, &[filter, "absent"], "").1;
            assert!(said.contains("1 damaged line"), "{damaged:?}: {said}");
        }
    }
}

#[test]
fn zeros_at_the_end_are_reported_and_half_a_line_is_not() {
    let ending = |end: &str| {
        kinds(
            &with_log(&[record(1), end.to_owned()]),
            &["--since", "2026-03-02"],
        )
    };
    assert_eq!(ending("\0\0\0"), json!(["missing"]));
    assert_eq!(ending("\0\0\0\n"), json!(["damaged"]));
    assert_eq!(ending("{\"v\":1,"), json!([]));
}

#[test]
fn in_captured_stdout_zeros_are_damage_and_the_banner_is_not() {
    let lines = format!("Toolward 1.0\n\n{}\0\0\0\n{}", record(1), record(3));
    let folder = Setup::new().file("captured", lines).write();
    let (records, said) = found(&folder, &["captured"], "/seq");
    assert!(
        records == json!([1, 3]) && said.starts_with("1 damaged line"),
        "{said}"
    );
}
