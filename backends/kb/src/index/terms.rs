//! The terms by which a text is found.
//!
//! English words count by their stems, and Chinese as single characters and overlapping pairs.
//! Pairs need no dictionary, so a product's name is found as surely as a common word.

use std::collections::HashMap;
use std::sync::LazyLock;

use hanconv::RawDictionary;
use serde_json::Value;
use tantivy::tokenizer::{Language, RawTokenizer, Stemmer, TextAnalyzer};
use toolward_search::{is_stop_word, is_unspaced, parts};
use unicode_normalization::UnicodeNormalization;

use crate::disk::digest;

/// Longer runs are base64 and the like, which nobody types.
const MAX_WORD_BYTES: usize = 128;

enum Token<'a> {
    Word(&'a str),
    /// Two words with a hyphen between them, as one: `WiFi` of `Wi-Fi`.
    Joined(String),
    /// A character of a script that doesn't show where words end, or two in a row.
    Characters(String),
}

/// A name in code is also found by its parts: `maxRetries` and `MAX_RETRIES` by "retries".
pub(crate) fn document_terms(text: &str) -> Vec<String> {
    let (mut stem, mut terms) = (stemmer(), Vec::new());
    tokenize(text, |token| match token {
        Token::Word(word) => {
            terms.extend(stem(word));
            let parts = word.split('_').flat_map(parts).filter(|part| *part != word);
            terms.extend(parts.filter_map(&mut stem));
        }
        Token::Joined(word) => terms.extend(stem(&word)),
        Token::Characters(characters) => terms.push(characters),
    });
    terms
}

/// Words such as "how" and "my" are rare in documents, so they would count for much. They are left
/// out, unless they are in capitals, as "IT" is, or the question has no others.
pub(crate) fn question_terms(text: &str) -> Vec<String> {
    let (mut stem, mut terms, mut stop_words) = (stemmer(), Vec::new(), Vec::new());
    let is_acronym = |word: &str| word.len() > 1 && !word.contains(char::is_lowercase);
    tokenize(text, |token| match token {
        Token::Word(word) if says_little(&word.to_lowercase()) && !is_acronym(word) => {
            stop_words.extend(stem(word));
        }
        Token::Word(word) => terms.extend(stem(word)),
        Token::Joined(word) => terms.extend(stem(&word)),
        Token::Characters(characters) => terms.push(characters),
    });
    if terms.is_empty() { stop_words } else { terms }
}

/// The stop words are those of tool search, where "get" tells one tool from another.
fn says_little(word: &str) -> bool {
    is_stop_word(word) || word == "get"
}

fn tokenize(text: &str, mut emit: impl FnMut(Token)) {
    let (mut word, mut before_hyphen, mut previous) = (String::new(), String::new(), None);
    // Markdown may escape the underscores in a name.
    for c in normalize(text).replace("\\_", "_").chars().chain([' ']) {
        if (c.is_alphanumeric() || c == '_') && !is_unspaced(c) {
            word.push(c);
        } else {
            // Inside a name an underscore joins; around a word it is Markdown's emphasis.
            let bare = Some(word.trim_matches('_'))
                .filter(|bare| (1..=MAX_WORD_BYTES).contains(&bare.len()));
            if let Some(bare) = bare {
                emit(Token::Word(bare));
                // Two numbers are a date or a range, not a name.
                if !before_hyphen.is_empty()
                    && [&*before_hyphen, bare]
                        .iter()
                        .any(|part| part.contains(char::is_alphabetic))
                {
                    emit(Token::Joined([&before_hyphen, bare].concat()));
                }
            }
            let hyphenated = bare.filter(|_| matches!(c, '-' | '\u{2010}'));
            hyphenated
                .unwrap_or_default()
                .clone_into(&mut before_hyphen);
            word.clear();
        }
        if is_unspaced(c) {
            emit(Token::Characters(c.into()));
            if let Some(first) = previous.replace(c) {
                emit(Token::Characters(String::from_iter([first, c])));
            }
        } else if c != '\n' {
            // A wrapped line may end inside a word, so only other characters break a pair.
            previous = None;
        }
    }
}

fn stemmer() -> impl FnMut(&str) -> Option<String> {
    let mut analyzer = TextAnalyzer::builder(RawTokenizer::default())
        .filter(Stemmer::new(Language::English))
        .build();
    move |word| {
        let word = word.to_lowercase();
        let mut stems = analyzer.token_stream(&word);
        stems.next().map(|token| token.text.clone())
    }
}

/// One term for each value that a front matter field has, or that a filter wants of it.
pub(crate) fn field_terms(name: &str, value: &Value) -> Vec<String> {
    let fold = |text: &str| normalize(text).to_lowercase();
    let name = digest([fold(name)]);
    let term = |value: &String| digest([&name, &fold(value.trim())]);
    scalars(value).iter().map(term).collect()
}

/// A front matter field's values, as text.
pub(crate) fn scalars(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Null | Value::Object(_) => Vec::new(),
    }
}

/// Full-width letters, ligatures and the radicals that PDFs put for characters become the usual
/// ones, and traditional Chinese becomes simplified. That goes by the character, not by the phrase,
/// so a word gives the same terms wherever it stands.
fn normalize(text: &str) -> String {
    static SIMPLIFIED: LazyLock<HashMap<char, char>> = LazyLock::new(|| {
        let pair = |(from, to): (&str, &str)| from.chars().next().zip(to.chars().next());
        RawDictionary::TSCharacters
            .iter()
            .filter_map(pair)
            .collect()
    });
    if text.is_ascii() {
        return text.to_owned();
    }
    text.nfkc()
        .map(|c| SIMPLIFIED.get(&c).copied().unwrap_or(c))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::{document_terms, question_terms};

    #[test]
    fn mixed_text_gives_stems_characters_and_pairs() {
        let expected = ["refund", "退", "货", "退货", "api", "err_42", "款", "now"];
        assert_eq!(
            question_terms("Refunds: 退\n貨ＡＰＩ ERR_42，款 _now_"),
            expected
        );
    }

    #[test]
    fn a_document_has_the_parts_of_its_names_and_its_hyphenated_words_joined() {
        let expected = ["wi", "fi", "wifi", "getuser", "get", "user", "2025", "01"]
            .map(|word| document_terms(word).remove(0));
        assert_eq!(document_terms("Wi‑Fi getUser 2025-01"), expected);
    }

    #[test]
    fn a_question_keeps_a_stop_word_that_is_an_acronym_or_all_that_it_has() {
        assert_eq!(question_terms("How do I call IT?"), ["call", "it"]);
        assert_eq!(question_terms("to be"), ["to", "be"]);
    }
}
