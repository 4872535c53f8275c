//! Values that a label gives away, as in `password: …`.

use std::ops::Range;

use regex::Regex;

use super::MASK_START;

pub(super) const ASSIGNS: &str = r"[ \t]*(?:=>|[:=：])[ \t]*";
pub(super) const SAYS: &str = r"[ \t]+(?:is|was)[ \t:]+|[ \t]*[是为][ \t:：]*";
/// A value without quotes ends where a URL's parameter or a sentence in Chinese would.
pub(super) const VALUE: &str = r#"[!-~&&[^"'`&<>]]+|[^\s!-~，。；、]+"#;

/// A regex for a label, what joins the label to its value, and the value in quotes or bare.
pub(super) fn pattern(label: &str, joint: &str, bare: &str) -> String {
    format!(
        r#"^((?i:{label}))\\?["']?((?i:{joint}))(?:\\?"((?:[^"\\\n]|\\[^"\n])+)\\?"|'([^'\n]+)'|["'`]?({bare}))"#
    )
}

pub(super) struct Labelled<'t> {
    pub(super) label: &'t str,
    pub(super) joint: &'t str,
    pub(super) value: &'t str,
    pub(super) quoted: bool,
}

/// Tries a [`pattern`] at each of `starts`, and reports the values that `accept` agrees to.
pub(super) fn find(
    pattern: &Regex,
    text: &str,
    starts: impl IntoIterator<Item = usize>,
    accept: fn(&Labelled) -> bool,
    found: &mut dyn FnMut(Range<usize>),
) {
    let mut from = 0;
    for start in starts {
        let rest = text.get(start..).filter(|_| start >= from);
        let Some(groups) = rest.and_then(|rest| pattern.captures(rest)) else {
            continue;
        };
        let group = |number| groups.get(number).map_or("", |group| group.as_str());
        let quoted = groups.get(3).or(groups.get(4));
        let Some(whole) = quoted.or(groups.get(5)) else {
            continue;
        };
        let value = match quoted {
            Some(_) => whole.as_str(),
            None => whole
                .as_str()
                .trim_end_matches(['.', ',', ';', ')', '}', ']', '\\']),
        };
        let candidate = Labelled {
            label: group(1),
            joint: group(2),
            value,
            quoted: quoted.is_some(),
        };
        let value_start = start + whole.start();
        from = start + whole.end();
        if !value.is_empty() && !value.starts_with(MASK_START) && accept(&candidate) {
            found(value_start..value_start + value.len());
        } else if whole.len() < 64 || candidate.joint.ends_with(' ') && value.is_ascii() {
            // In `session password=x` the value is the next label. The bounds keep this linear.
            from = value_start;
        }
    }
}
