//! The fine points of each format that is text. Office files are in the black-box tests.

#![cfg(test)]

mod any_input;
mod delimited;
mod html;
mod markdown;
mod other;

use toolward_documents::{Document, Format};

fn parse(name: &str, contents: impl AsRef<[u8]>) -> Result<Document, String> {
    Document::parse(Format::of(name), contents.as_ref().to_vec())
}

/// Each passage as `[heading] text`, of a file that has no problem.
#[track_caller]
fn passages(name: &str, contents: impl AsRef<[u8]>) -> Vec<String> {
    let document = parse(name, contents).unwrap();
    assert_eq!(document.problem, None);
    let passages = document.passages.iter();
    passages
        .map(|passage| format!("[{}] {}", passage.heading, passage.text))
        .collect()
}

/// Each case is a file's contents, and its passages with a line break between them.
#[track_caller]
fn assert_read(name: &str, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(source, expected)| {
        let read = passages(name, source).join("\n");
        (read != *expected).then(|| format!("{source:?}\n   gave {read:?}\n    not {expected:?}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

/// Why the file, or a part of it, isn't searched.
#[track_caller]
fn problem(name: &str, contents: impl AsRef<[u8]>) -> String {
    parse(name, contents).map_or_else(|cause| cause, |document| document.problem.unwrap())
}
