//! One entry of the `redact` section. An entry is precise: only what is surely sensitive matches.

use std::ops::Range;
use std::sync::Arc;

use regex::Regex;
use toolward_protocol::tokens::{self, Token, Tokens};

use super::{
    Action, Detector, Direction, MASK_START, iban, injection, labels, personal, plain_key,
    plain_letters, secrets,
};
use crate::document::{self, Context};
use crate::names::{Target, Targets};
use crate::who::Who;
use crate::yaml::{Located, Mistake, Place};

pub(crate) struct RedactRule {
    pub(crate) name: Arc<str>,
    pub(crate) place: Place,
    pub(crate) who: Who,
    pub(crate) action: Action,
    pub(super) targets: Targets,
    directions: Vec<Direction>,
    detectors: Vec<Detector>,
    keys: Vec<Key>,
    patterns: Vec<(String, Regex)>,
}

struct Key {
    written: String,
    plain: String,
    /// `label` and `in_text` find `key: value` in text that isn't JSON as a whole.
    label: Regex,
    in_text: Regex,
}

impl RedactRule {
    /// If the entry searches results for injection, this adds a second rule for descriptions, which
    /// the model reads too.
    pub(super) fn compile(
        written: &document::Redact,
        context: &Context,
    ) -> Result<Vec<Self>, Mistake> {
        if written.detect.is_empty() && written.keys.is_empty() && written.patterns.is_empty() {
            let mistake = context
                .source
                .mistake(written.name.place, "this entry looks for nothing");
            return Err(mistake.help("give it `detect`, `keys` or `patterns`"));
        }
        let place = written.name.place;
        if written.who.is_some() && written.directions.contains(&Direction::Descriptions) {
            let message = "descriptions are the same for every caller, so an entry with `who` can't search them";
            let help = "move `descriptions` to an entry with no `who`";
            return Err(context.source.mistake(place, message).help(help));
        }
        let targets = Targets::compile(
            [&written.tools, &written.resources, &written.prompts],
            context,
        )?;
        let bare = |directions: &[Direction], detectors: &[Detector]| Self {
            name: written.name.shared(),
            place,
            who: Who::default(),
            action: written.action,
            targets: targets.clone(),
            directions: directions.to_vec(),
            detectors: detectors.to_vec(),
            keys: Vec::new(),
            patterns: Vec::new(),
        };
        let keys = written.keys.iter().map(|key| Key::compile(key, context));
        let patterns = written
            .patterns
            .iter()
            .map(|(kind, pattern)| compile_pattern(kind, pattern, context));
        let mut entries = vec![Self {
            who: context.who(written.who.as_ref(), place),
            keys: keys.collect::<Result<_, _>>()?,
            patterns: patterns.collect::<Result<_, _>>()?,
            ..bare(&written.directions, &written.detect)
        }];
        if written.detect.contains(&Detector::Injection)
            && written.directions.contains(&Direction::Results)
        {
            entries.push(bare(&[Direction::Descriptions], &[Detector::Injection]));
        }
        Ok(entries)
    }

    pub(super) fn covers(&self, direction: Direction, target: Target) -> bool {
        self.searches(direction) && self.targets.covers(target)
    }

    pub(super) fn searches(&self, direction: Direction) -> bool {
        self.directions.contains(&direction)
    }

    pub(super) fn in_text<'e>(
        &'e self,
        text: &str,
        found: &mut dyn FnMut(Range<usize>, bool, &'e str),
    ) {
        if self.detects(Detector::Secrets) {
            secrets::find(&secrets::PRECISE, text, &mut |secret| {
                let secret = secrets::yaml::whole_scalar(text, secret);
                found(secret.span, secret.needs_quotes, secrets::KIND)
            });
        }
        let mut found = |span, kind| found(span, false, kind);
        for detector in &self.detectors {
            match detector {
                Detector::Secrets => {}
                Detector::Ibans => iban::find(text, &mut |span| found(span, iban::KIND)),
                Detector::Cards => personal::cards(text, personal::is_card, &mut |span| {
                    found(span, personal::CARD)
                }),
                Detector::Emails => personal::emails(text, &mut |span| found(span, "email")),
                Detector::Phones => personal::phones(text, &mut |span| found(span, "phone")),
                Detector::NationalIds => {
                    personal::national_ids(text, &mut |span| found(span, "national_id"))
                }
                Detector::Injection => injection::find(text, &mut |span| found(span, "injection")),
            }
        }
        for key in &self.keys {
            let starts = key.label.find_iter(text).map(|label| label.start());
            labels::find(&key.in_text, text, starts, |_| true, &mut |span| {
                found(span, &key.written)
            });
        }
        for (kind, pattern) in &self.patterns {
            pattern
                .find_iter(text)
                .filter(|hit| !hit.is_empty())
                .for_each(|hit| found(hit.range(), kind));
        }
    }

    pub(super) fn whole_value(&self, key: &str, value: Token) -> Option<&str> {
        if key.is_empty()
            || matches!(value, Token::String(text) if text.starts_with(MASK_START) && text.find(']') == Some(text.len() - 1))
        {
            return None;
        }
        let listed = self
            .keys
            .iter()
            .find(|listed| plain_letters(key).eq(listed.plain.chars()));
        listed
            .map(|listed| listed.written.as_str())
            .or_else(|| match value {
                _ if self.detects(Detector::Secrets) && secrets::is_labelled(key, value) => {
                    Some(secrets::KIND)
                }
                // Under any other key, sixteen digits are as likely an id.
                Token::Word(number)
                    if self.detects(Detector::Cards)
                        && number.len() >= personal::FEWEST_CARD_DIGITS
                        && names_a_card(&plain_key(key))
                        && personal::is_card(number) =>
                {
                    Some(personal::CARD)
                }
                _ => None,
            })
    }

    /// A mask is a string with no particular form, so it breaks a type, a format or a pattern.
    pub(super) fn may_break(&self, schema: &str) -> bool {
        Tokens::new(schema).any(|(token, span)| match token {
            Token::Key("pattern") => {
                !self.patterns.is_empty()
                    || self
                        .detectors
                        .iter()
                        .any(|found| *found != Detector::Injection)
            }
            Token::String("email" | "idn-email") => self.detects(Detector::Emails),
            Token::Key(key) => {
                let key = plain_key(&tokens::unescape(key));
                self.keys.iter().any(|listed| listed.plain == key)
                    || self.detects(Detector::Cards) && names_a_card(&key)
                    || self.detects(Detector::Secrets)
                        && key.ends_with("password")
                        && allows_a_number(&schema[span.end..])
            }
            _ => false,
        })
    }

    pub(super) fn finds_only_secrets_and_cards(&self) -> bool {
        let is_one = |detector: &Detector| matches!(detector, Detector::Secrets | Detector::Cards);
        self.keys.is_empty() && self.patterns.is_empty() && self.detectors.iter().all(is_one)
    }

    pub(super) fn detects(&self, detector: Detector) -> bool {
        self.detectors.contains(&detector)
    }
}

/// Whether the schema that `rest` starts with names a type of number.
fn allows_a_number(rest: &str) -> bool {
    let mut start = Tokens::new(rest)
        .take(32)
        .take_while(|(token, _)| *token != Token::End);
    start.any(|(token, _)| matches!(token, Token::String("number" | "integer")))
}

fn names_a_card(key: &str) -> bool {
    key.ends_with("card")
        || key.ends_with("cardnumber")
        || matches!(key, "pan" | "cc" | "ccnumber" | "cardno")
}

impl Key {
    fn compile(written: &Located<String>, context: &Context) -> Result<Self, Mistake> {
        let plain = plain_key(written);
        check_kind(&plain, written, context)?;
        let letters: Vec<String> = plain
            .chars()
            .map(|letter| regex::escape(&letter.to_string()))
            .collect();
        let start = if plain.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            r"(?-u:\b)"
        } else {
            ""
        };
        let label = letters.join("[_ -]?");
        let compile = |pattern: &str| {
            Regex::new(pattern)
                .map_err(|error| context.source.mistake(written.place, error.to_string()))
        };
        Ok(Self {
            written: written.value.clone(),
            label: compile(&format!("(?i){start}{label}"))?,
            in_text: compile(&labels::pattern(&label, labels::ASSIGNS, labels::VALUE))?,
            plain,
        })
    }
}

fn compile_pattern(
    kind: &str,
    written: &Located<String>,
    context: &Context,
) -> Result<(String, Regex), Mistake> {
    check_kind(kind, written, context)?;
    let mistake = |message| context.source.mistake(written.place, message);
    match Regex::new(written) {
        Ok(pattern) if pattern.is_match("") => {
            Err(mistake("this pattern matches empty text").help("use `+` in place of `*`"))
        }
        Ok(pattern) => Ok((kind.to_owned(), pattern)),
        Err(error) => Err(mistake("this is not a regular expression").help(error.to_string())),
    }
}

/// A kind is written into JSON strings unescaped.
fn check_kind(kind: &str, written: &Located<String>, context: &Context) -> Result<(), Mistake> {
    if kind.is_empty() || kind.contains(|c: char| c.is_control() || matches!(c, '"' | '\\' | ']')) {
        let message =
            "a key or a pattern's name can't be empty, or hold a quote, a backslash or `]`";
        return Err(context.source.mistake(written.place, message));
    }
    Ok(())
}
