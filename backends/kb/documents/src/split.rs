//! Passages, which are returned, and the smaller chunks within them, which are embedded.
//!
//! Sizes are in UTF-8 bytes: about four make a model's token, in Chinese as in English, so the
//! division needs no model and stays the same when one is added.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::Format;

/// Leaves room for a question in a reranker's 512 tokens.
const PASSAGE_BYTES: usize = 1500;
const HEADING_BYTES: usize = 160;
pub const HEADING_SEPARATOR: &str = " > ";
/// Each passage repeats its headings, so a file of only short sections would grow a hundredfold.
const MAX_PASSAGES: usize = 200_000;

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Passage {
    /// The headings above the passage, outermost first.
    pub heading: String,
    pub page: Option<u32>,
    pub slide: Option<u32>,
    pub sheet: Option<String>,
    pub text: String,
}

pub(super) fn passages(format: Format, text: &str) -> Result<Vec<Passage>> {
    let passages = match format {
        Format::Markdown | Format::Html => markdown(text),
        Format::Text | Format::Json | Format::Pdf | Format::Other => plain("", text),
    };
    ensure!(
        passages.len() <= MAX_PASSAGES,
        "it has over {MAX_PASSAGES} passages: divide it into several files"
    );
    Ok(passages)
}

/// Makes a title the outermost heading. Static site generators keep it only in the front matter.
pub(super) fn entitle(passages: &mut [Passage], title: &str) {
    if !(1..=HEADING_BYTES).contains(&title.len()) {
        return;
    }
    for Passage { heading, .. } in passages {
        if heading.is_empty() {
            title.clone_into(heading);
        } else if !heading.starts_with(title) {
            *heading = [title, heading].join(HEADING_SEPARATOR);
        }
    }
}

/// No passage crosses a heading. Splitting stops once there are too many passages.
fn markdown(text: &str) -> Vec<Passage> {
    let mut passages = Vec::new();
    let mut headings: Vec<(usize, &str)> = Vec::new();
    let mut section = String::new();
    let mut fence = None;
    for line in text.lines() {
        if passages.len() > MAX_PASSAGES {
            break;
        }
        let marker = ["```", "~~~"]
            .into_iter()
            .find(|marker| line.trim_start().starts_with(marker));
        if fence.is_none() {
            fence = marker;
        } else if fence == marker {
            fence = None;
        }
        match heading(line).filter(|_| fence.is_none()) {
            Some((level, title)) => {
                end_section(
                    &mut passages,
                    &headings,
                    &std::mem::take(&mut section),
                    level,
                );
                headings.retain(|(outer, _)| *outer < level);
                headings.push((level, title));
            }
            None => section.extend([line, "\n"]),
        }
    }
    end_section(&mut passages, &headings, &section, 0);
    passages
}

fn heading(line: &str) -> Option<(usize, &str)> {
    let title = line.trim_start_matches('#');
    let level = line.len() - title.len();
    // A heading too long to repeat over each passage is searched as text.
    let fits = (1..=6).contains(&level) && title.len() <= HEADING_BYTES;
    (fits && title.starts_with(char::is_whitespace)).then(|| (level, title.trim()))
}

fn end_section(
    passages: &mut Vec<Passage>,
    headings: &[(usize, &str)],
    body: &str,
    next_level: usize,
) {
    let titles: Vec<&str> = headings.iter().map(|(_, title)| *title).collect();
    let body = match headings.last() {
        // With no text and no subsection, nothing else would carry this heading's words.
        Some(&(level, title)) if level >= next_level && body.trim().is_empty() => title,
        _ => body,
    };
    passages.extend(plain(&titles.join(HEADING_SEPARATOR), body));
}

fn plain(heading: &str, text: &str) -> Vec<Passage> {
    // Spaces at a line's end are invisible, and must not hide a paragraph's end.
    let text: String = text
        .lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect();
    let passage = |text: &str| Passage {
        heading: heading.to_owned(),
        text: text.to_owned(),
        ..Passage::default()
    };
    pack(&text, PASSAGE_BYTES)
        .into_iter()
        .map(passage)
        .collect()
}

/// Pieces of at most `limit` bytes that hold all of the text, cut at the widest gap that will do.
pub fn pack(text: &str, limit: usize) -> Vec<&str> {
    let mut pieces = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(cut(rest, limit));
        pieces.push(piece.trim_end());
        rest = after.trim_start();
    }
    pieces
}

fn cut(text: &str, limit: usize) -> usize {
    if text.len() <= limit {
        return text.len();
    }
    let window = &text[..text.floor_char_boundary(limit)];
    // A cut this early would leave a scrap, such as a title apart from its text.
    let late = |at: &usize| *at >= limit / 8;
    let paragraph = || window.rfind("\n\n");
    // Unicode ends a sentence at every line break, but in wrapped text most are not ends.
    let sentence = || {
        window
            .replace('\n', " ")
            .split_sentence_bound_indices()
            .last()
            .map(|(at, _)| at)
    };
    let line = || window.rfind('\n');
    let word = || window.rfind(|c: char| c.is_whitespace());
    paragraph()
        .filter(late)
        .or_else(|| sentence().filter(late))
        .or_else(|| line().filter(late))
        .or_else(|| word().filter(late))
        .unwrap_or(window.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn packing_keeps_every_character_and_the_limit(text in "[a-cA .。退货😀\n]{0,400}", limit in 16usize..120) {
            let pieces = pack(&text, limit);
            prop_assert!(pieces.iter().all(|piece| (1..=limit).contains(&piece.len())));
            let visible = |text: &str| text.replace(char::is_whitespace, "");
            prop_assert_eq!(visible(&pieces.concat()), visible(&text));
        }
    }

    #[test]
    fn a_passage_carries_its_headings_and_a_comment_in_code_is_not_one() {
        let passages = markdown("# Guide\n## Install\n```\n# as root\n```\n## Soon\n## Run\nGo.\n");
        let found: Vec<_> = passages
            .iter()
            .map(|p| (p.heading.as_str(), p.text.as_str()))
            .collect();
        let expected = [
            ("Guide > Install", "```\n# as root\n```"),
            ("Guide > Soon", "Soon"),
            ("Guide > Run", "Go."),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn text_is_cut_between_sentences_in_both_languages() {
        assert_eq!(
            pack("第一句话。第二句话。第三句话。", 36),
            ["第一句话。第二句话。", "第三句话。"]
        );
        assert_eq!(
            pack("It is one. It is\nanother one.", 24),
            ["It is one.", "It is\nanother one."]
        );
    }
}
