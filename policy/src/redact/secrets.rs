//! Credentials, known by their shape or by the label before them.
//!
//! Each pattern is tried only where a prefilter clue starts, so a new pattern needs a clue as well.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::built_in;
use super::labels::{self, ASSIGNS, Labelled, SAYS, VALUE};
use super::prefilter::Clues;

pub(super) const KIND: &str = "secret";

/// Tokens whose issuers give them a prefix, so that scanners can find them: the prefix, and the
/// rest, which starts with eight or more of `[\w-]`.
const TOKENS: [(&str, &str); 17] = [
    ("AKIA|ASIA", r"[A-Z0-9]{16}\b"),             // AWS
    ("gh[pousr]_", "[A-Za-z0-9]{20,}"),           // GitHub
    ("github_pat_", r"\w{22,}"),                  // GitHub
    ("glpat-", r"[\w-]{20,}"),                    // GitLab
    (r"xox[a-z]-|xapp-\d-", "[A-Za-z0-9-]{10,}"), // Slack
    ("sk-", r"[\w-]{20,}"),                       // OpenAI, Anthropic
    ("[rs]k_(?:live|test)_", "[A-Za-z0-9]{16,}"), // Stripe
    ("whsec_", "[A-Za-z0-9]{24,}"),               // Stripe
    ("AIza", r"[\w-]{35}"),                       // Google
    (r"ya29\.|GOCSPX-", r"[\w-]{20,}"),           // Google
    ("npm_", "[A-Za-z0-9]{36}"),
    ("pypi-AgE", r"[\w-]{40,}"),
    ("hf_", "[A-Za-z0-9]{30,}"),          // Hugging Face
    (r"SG\.", r"[\w-]{16,}\.[\w-]{16,}"), // SendGrid
    ("tvly-", r"[\w-]{20,}"),             // Tavily
    (r"hvs\.", r"[\w-]{24,}"),            // Vault
    ("tw_", r"[\w-]{32,}"),               // Toolward
];

/// A secret that is known by its look alone.
struct Shape {
    /// Matches at the start of a text. The last group that matches is the secret.
    pattern: Regex,
    starts_a_word: bool,
    accept: fn(before: &str, secret: &str) -> bool,
}

static SHAPES: LazyLock<[Shape; 6]> = LazyLock::new(|| {
    let shape = |pattern: &str, starts_a_word, accept| Shape {
        pattern: built_in(&format!("^(?x:{pattern})")),
        starts_a_word,
        accept,
    };
    let tokens = TOKENS.map(|(prefix, rest)| format!("(?:{prefix}){rest}"));
    [
        shape(
            &format!(
                r"(?-u) {} | hooks\.slack\.com/services/[A-Za-z0-9/]{{20,}}",
                tokens.join("|")
            ),
            true,
            // `sk-` also starts hyphenated names.
            |_, token| !token.starts_with("sk-") || token.split('-').any(|word| word.len() >= 14),
        ),
        // A JWT. The first part alone matches too, or it would be rescanned from each `eyJ` in it.
        shape(
            r"(?-u) eyJ[\w-]{8,} (?:\.eyJ[\w-]{2,}\.[\w-]*)?",
            true,
            |_, token| token.contains('.'),
        ),
        // The second form is a key that was cut off before its last line.
        shape(
            r"-----BEGIN[A-Z0-9\x20]*PRIVATE\x20KEY[A-Z\x20]*----- (?:
                (?:[^-]|-[^-])* -----END[A-Z0-9\x20]*-----
              | (?:(?:\s|\\[rn])*[A-Za-z0-9+/=]{16,})+
            )",
            false,
            |_, _| true,
        ),
        shape(
            r"(?-u) ://[\w.%+~-]*:([!$%&-.0-9:;=A-Z^_a-z~]+)@",
            false,
            is_carried,
        ),
        shape(
            r"(?-u) (?:Bearer|bearer|BEARER)\x20+([\w.~+/-]{16,}=*)",
            true,
            is_carried,
        ),
        shape(
            r"[Aa]uthorization[\x22']?:\x20*[\x22']?Basic\x20+([A-Za-z0-9+/]{8,}=*)",
            false,
            is_carried,
        ),
    ]
});

/// How each of [`SHAPES`] starts, in text and in JSON, where `/` and `"` may be escaped. Returns
/// two patterns: the clues with three fixed bytes, and the longer clues.
pub(super) fn shape_clues() -> [String; 2] {
    let prefixes = TOKENS.map(|(prefix, _)| prefix.to_ascii_lowercase());
    let (short, long): (Vec<_>, Vec<_>) = (prefixes.into_iter())
        .partition(|prefix| prefix.starts_with("xox") || prefix.replace('\\', "").len() <= 3);
    let (short, long) = (short.join("|"), long.join("|"));
    [
        format!(r"(?:{short}|eyj)[\w-]{{8}}|(?:://|:/\\|:\\/|:\\\\)[\\/]*[\w.%+~-]*:"),
        format!(r#"(?:{long})[\w-]{{8}}|hooks\.slack|-----begin|bearer |authorization[\\"':]"#),
    ]
}

/// Labels that name a secret wherever they appear. `token` alone is often a cursor.
const LABELS: &str = "pass[_ -]?(?:word|wd|phrase)|secret(?:[_ -]?(?:access[_ -]?)?key)?\
    |(?:api|private)[_ -]?key|(?:access|refresh|auth|api|session|bearer)[_ -]?token|密码|密钥";

pub(super) static CLUES: LazyLock<Clues> = LazyLock::new(|| {
    let [short, long] = shape_clues();
    let labels = format!(r#"(?:{LABELS})[_ \t-]*(?:[\\"':=]|is|was|：|是|为)|密\\|\\u5bc6"#);
    Clues::new(&short, &format!("{long}|{labels}"))
});
static LABELLED: LazyLock<Regex> = LazyLock::new(|| {
    let joint = format!("{ASSIGNS}|{SAYS}");
    built_in(&labels::pattern(&format!("(?-u:{LABELS})"), &joint, VALUE))
});
static KEY: LazyLock<Regex> = LazyLock::new(|| built_in(&format!("(?i-u)(?:{LABELS})[_ -]*$")));

pub(super) fn precise(text: &str, found: &mut dyn FnMut(Range<usize>)) {
    let starts = CLUES.starts(text);
    if !starts.is_empty() {
        shaped(text, &starts, found);
        labels::find(&LABELLED, text, starts, is_literal, found);
    }
}

/// Source code and manuals are full of `password: string` and `secret = load(path)`.
fn is_literal(&Labelled { value, quoted, .. }: &Labelled) -> bool {
    let is_code = value.contains(['(', '[']) || value.contains("::");
    (quoted || !is_code && value.len() >= 6 && has_digit(value)) && !is_placeholder(value)
}

/// Tries each shape at each of `starts`.
pub(super) fn shaped(text: &str, starts: &[usize], found: &mut dyn FnMut(Range<usize>)) {
    let in_a_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    for shape in &*SHAPES {
        let mut from = 0;
        for &start in starts {
            // Looking for groups allocates, and most tries fail.
            let rest = text.split_at_checked(start).filter(|(before, rest)| {
                start >= from
                    && !(shape.starts_a_word && before.ends_with(in_a_word))
                    && shape.pattern.is_match(rest)
            });
            let groups = rest.and_then(|(_, rest)| shape.pattern.captures(rest));
            if let Some(secret) = groups.and_then(|groups| groups.iter().flatten().last()) {
                let span = start + secret.start()..start + secret.end();
                from = span.end;
                if (shape.accept)(&text[..span.start], secret.as_str()) {
                    found(span);
                }
            }
        }
    }
}

/// Whether what follows `Bearer`, or a URL's user name, is more than prose or a placeholder.
fn is_carried(before: &str, secret: &str) -> bool {
    let is_prose = before.ends_with(' ')
        && secret
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || b"-._=".contains(&byte));
    !is_prose && !is_placeholder(secret)
}

/// Whether a JSON string is a secret because of its key.
pub(super) fn is_labelled(key: &str, value: &str) -> bool {
    KEY.is_match(key) && !is_placeholder(value)
}

fn is_placeholder(value: &str) -> bool {
    ["${", "{{", "<", "YOUR_", "your_", "your-", "***", "..."]
        .iter()
        .any(|start| value.starts_with(start))
}

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}
