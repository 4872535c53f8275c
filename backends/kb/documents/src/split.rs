//! Where text is cut: into passages, which are returned, and smaller chunks, which are embedded.
//!
//! Sizes are in UTF-8 bytes: about four make a model's token, in Chinese as in English, so the
//! division needs no model and stays the same when one is added.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// Leaves room for a question in a reranker's 512 tokens.
pub(crate) const PASSAGE_BYTES: usize = 1500;
const MAX_INDENT_BYTES: usize = 200;

/// The text between two headings.
#[derive(Default)]
pub(crate) struct Section {
    text: String,
    listings: Vec<Listing>,
}

/// Code or a table's rows, which are cut only between lines and keep their indentation.
struct Listing {
    range: Range<usize>,
    /// The listing's first lines, if every later passage of it starts with them.
    header: String,
}

impl Section {
    pub fn is_blank(&self) -> bool {
        self.text.trim_start().is_empty()
    }

    pub fn push(&mut self, text: &str) {
        for line in text.split_inclusive('\n') {
            self.text.push_str(line.trim_end_matches('\n'));
            if line.ends_with('\n') {
                // Spaces at a line's end are invisible, and must not hide a paragraph's end.
                let is_space = |c: char| c.is_whitespace() && c != '\n';
                let visible = self.text.trim_end_matches(is_space).len();
                self.text.truncate(visible);
                self.text.push('\n');
            }
        }
    }

    pub fn push_lines(&mut self, lines: &str, header: &str) {
        let start = self.text.rfind('\n').map_or(0, |at| at + 1);
        self.push(lines);
        if !lines.ends_with('\n') {
            self.push("\n");
        }
        let fits = (1..=PASSAGE_BYTES / 2).contains(&header.len());
        self.listings.push(Listing {
            range: start..self.text.len(),
            header: if fits {
                [header, "\n"].concat()
            } else {
                String::new()
            },
        });
    }

    pub fn end_paragraph(&mut self) {
        while !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.push("\n");
        }
    }

    pub fn passages(&self) -> Vec<String> {
        let text = self.text.trim_end();
        let mut passages = Vec::new();
        let mut start = 0;
        while start < text.len() {
            let gap = &text[start..text.len() - text[start..].trim_start().len()];
            start += gap.len();
            let mut header = "";
            if let Some(listing) = self.listing_at(start) {
                let indent = gap.rsplit('\n').next().unwrap_or_default().len();
                if indent <= MAX_INDENT_BYTES {
                    start -= indent;
                }
                let room = PASSAGE_BYTES - listing.header.len();
                let fits = text[start..]
                    .bytes()
                    .take(room + 1)
                    .any(|byte| byte == b'\n')
                    || text.len() - start <= room;
                if fits && start >= listing.range.start + listing.header.len() {
                    header = &listing.header;
                }
            }
            let (rest, limit) = (&text[start..], PASSAGE_BYTES - header.len());
            let mut length = cut(rest, limit);
            let listed = |length| self.listing_at(start + length).is_some();
            if rest.len() > limit && (listed(length) || listed(limit)) {
                length = cut_between_lines(rest, limit).unwrap_or(length);
            }
            if !rest[..length].trim_start().is_empty() {
                passages.push([header, rest[..length].trim_end()].concat());
            }
            start += length;
        }
        passages
    }

    fn listing_at(&self, at: usize) -> Option<&Listing> {
        let index = self.listings.partition_point(|it| it.range.end <= at);
        self.listings.get(index).filter(|it| it.range.contains(&at))
    }
}

/// The best cut is before an unindented paragraph, which in code starts a definition.
fn cut_between_lines(text: &str, limit: usize) -> Option<usize> {
    let window = &text[..text.floor_char_boundary(limit + 1)];
    let paragraphs = || {
        let gaps = window.rmatch_indices("\n\n").map(|(at, _)| at);
        gaps.take_while(|at| *at >= limit / 8)
    };
    paragraphs()
        .find(|at| !text[at + 2..].starts_with([' ', '\t']))
        .or_else(|| paragraphs().next())
        .or_else(|| window.rfind('\n'))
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

        #[test]
        fn a_section_of_prose_and_lines_keeps_every_character_and_the_limit(
            parts in prop::collection::vec(("([a .。]{0,900}\n{0,2}){0,4}", any::<bool>()), 0..6),
        ) {
            let mut section = Section::default();
            for (text, lines) in &parts {
                if *lines { section.push_lines(text, "") } else { section.push(text) }
            }
            let pieces = section.passages();
            prop_assert!(pieces.iter().all(|piece| (1..=PASSAGE_BYTES).contains(&piece.len())));
            let visible = |text: &str| text.replace(char::is_whitespace, "");
            let whole: String = parts.iter().map(|(text, _)| visible(text)).collect();
            prop_assert_eq!(visible(&pieces.concat()), whole);
        }

        #[test]
        fn a_section_of_prose_is_cut_as_it_is_packed(text in "([a-c .]{0,300}[a.]\n{1,2}){0,20}") {
            let mut section = Section::default();
            section.push(&text);
            prop_assert_eq!(section.passages(), pack(&text, PASSAGE_BYTES));
        }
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
