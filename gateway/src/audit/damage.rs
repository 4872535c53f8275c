//! Telling a damaged line from a record, and from other text, without parsing it.

use std::path::Path;

use super::files;

/// Whether the line is neither a record nor what is left of one. Captured stdout also has what `serve`
/// prints as it starts, but a file that the gateway named has only records.
pub(super) fn is_other_text(path: &Path, line: &[u8]) -> bool {
    let is_prose =
        || str::from_utf8(line).is_ok_and(|text| !text.contains('\0') && !text.ends_with("\"}"));
    line.is_empty() || !line.starts_with(b"{") && files::place(path).is_none() && is_prose()
}

/// Whether each of `lines` begins and ends as a record does, and has none of the zeros that a crash
/// leaves. Only then does it mean anything that a text is not in them.
pub(super) fn look_whole(lines: &[u8]) -> bool {
    let lines = lines.trim_ascii_end();
    let is_between_records =
        |at: usize| lines[..at].trim_ascii_end().ends_with(b"}") && lines[at..].starts_with(b"\n{");
    lines.starts_with(b"{")
        && lines.ends_with(b"}")
        && memchr::memchr2_iter(b'\n', 0, lines).all(is_between_records)
}
