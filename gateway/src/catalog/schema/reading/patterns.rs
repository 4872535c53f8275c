//! Rewrites a regular expression from Python, Go, Java or PCRE in the syntax that they share with
//! ECMAScript under the `u` flag.

use serde_json::json;

const SYNTAX: &str = r"^$\.*+?()[]{}|/";
const POSIX: [(&str, &str); 9] = [
    ("[:alpha:]", "A-Za-z"),
    ("[:digit:]", "0-9"),
    ("[:alnum:]", "A-Za-z0-9"),
    ("[:upper:]", "A-Z"),
    ("[:lower:]", "a-z"),
    ("[:xdigit:]", "0-9A-Fa-f"),
    ("[:space:]", r"\s"),
    ("[:word:]", r"\w"),
    ("[:print:]", " -~"),
];
/// `\w` is any script's letters to Python and pydantic, and ASCII to JavaScript, so a server may mean
/// either. These are the blocks of the scripts in wide use, with nothing invisible and no other form of
/// ASCII's punctuation. `\p{L}` is far slower to compile, and can't be repeated 255 times.
const WORD: &str = "A-Za-z0-9_À-ÖØ-öø-\u{2c1}\u{300}-\u{345}\u{388}-\u{5f2}\u{620}-\u{6dc}\u{6e1}-\u{6ff}\
    \u{900}-\u{115e}\u{1200}-\u{135a}\u{1780}-\u{17b3}\u{17b6}-\u{17d3}\u{1e00}-\u{1fbc}\
    \u{3005}\u{3041}-\u{30ff}\u{3400}-\u{9fff}\u{ac00}-\u{d7a3}";
/// Python's parser recurses for each group.
const DEEPEST: usize = 64;

/// A pattern that both Ajv and Python's `re` compile. Each throws at one that it can't.
pub(super) fn for_clients(pattern: &str) -> Option<String> {
    rewritten(pattern, Use::ByClients)
}

/// A pattern that the gateway's validator compiles. `is_opposed` says that a match refuses a value.
pub(super) fn for_validator(pattern: &str, is_opposed: bool) -> Option<String> {
    let compiles = |pattern: &String| {
        let schema = json!({ "pattern": pattern, "patternProperties": { pattern: {} } });
        super::super::validator(&schema).is_ok()
    };
    let is_opposed = is_opposed || pattern.contains("(?!") || pattern.contains("(?<!");
    let widened = (!is_opposed && pattern.contains(r"\w")).then_some(Use::WithWideWords);
    let rewritten = (widened.into_iter().chain([Use::ByValidator]))
        .find_map(|purpose| rewritten(pattern, purpose).filter(compiles));
    rewritten.or_else(|| Some(pattern.to_owned()).filter(compiles))
}

#[derive(Clone, Copy, PartialEq)]
enum Use {
    ByClients,
    ByValidator,
    /// By the validator, with `\w` as [`WORD`].
    WithWideWords,
}

fn rewritten(pattern: &str, purpose: Use) -> Option<String> {
    // A JavaScript literal. As it stands, it could match nothing.
    let literal = pattern
        .strip_prefix('/')
        .filter(|rest| rest.starts_with('^'));
    let pattern = match literal.and_then(|rest| rest.rsplit_once('/')) {
        Some((body, "" | "u" | "g")) => body.to_owned(),
        Some((body, flags)) => format!("(?{flags}){body}"),
        None => pattern.to_owned(),
    };
    let mut rewriter = Rewriter {
        rest: &pattern,
        for_clients: purpose == Use::ByClients,
        widens_words: purpose == Use::WithWideWords,
        ..Rewriter::default()
    };
    let mut can_repeat = false;
    while !rewriter.rest.is_empty() {
        can_repeat = rewriter.term(can_repeat)?;
    }
    rewriter.open.is_empty().then_some(rewriter.text)
}

#[derive(Clone, Copy, PartialEq)]
enum Group {
    Capturing(u32),
    Plain,
    Ahead,
    Behind,
}

/// A member of a class, or an escape.
enum Atom {
    Character(char),
    Set,
}

#[derive(Default)]
struct Rewriter<'a> {
    rest: &'a str,
    text: String,
    for_clients: bool,
    widens_words: bool,
    /// Whether the class at hand begins with `^`.
    is_negated: bool,
    open: Vec<Group>,
    captures: u32,
}

impl<'a> Rewriter<'a> {
    /// Rewrites one term, and tells whether a quantifier may follow it.
    fn term(&mut self, can_repeat: bool) -> Option<bool> {
        // Python looks behind only by a fixed width.
        let may_vary = !(self.for_clients && self.open.contains(&Group::Behind));
        if let Some(quantifier) = self.quantifier() {
            (can_repeat && may_vary).then_some(())?;
            self.text += &quantifier?;
            // A possessive quantifier becomes a greedy one.
            _ = self.swap("?", "?") || self.swap("+", "");
            return Some(false);
        }
        let anchors = [
            ("^", "^"),
            ("$", "$"),
            (r"\A", "^"),
            (r"\z", "$"),
            (r"\Z", "$"),
            (r"\b", r"\b"),
            (r"\B", r"\B"),
        ];
        if anchors.into_iter().any(|(from, to)| self.swap(from, to)) {
            return Some(false);
        }
        match self.next()? {
            '(' => return self.group().map(|()| false),
            ')' => {
                self.text.push(')');
                return Some(!matches!(self.open.pop()?, Group::Ahead | Group::Behind));
            }
            '|' => {
                self.text.push('|');
                return may_vary.then_some(false);
            }
            '[' => self.class()?,
            '\\' if self.rest.starts_with(|c| matches!(c, '1'..='9')) => {
                let number = self.run(|c| c.is_ascii_digit()).parse().ok()?;
                let is_closed = number <= self.captures.min(99)
                    && !self.open.contains(&Group::Capturing(number));
                (is_closed && may_vary).then_some(())?;
                self.text += &format!("\\{number}");
            }
            '\\' => _ = self.escape(false)?,
            stray @ ('{' | '}' | ']') => self.text.extend(['\\', stray]),
            other => self.text.push(other),
        }
        Some(true)
    }

    /// `Some(None)` for a quantifier whose bounds are out of order, or too large for Python.
    fn quantifier(&mut self) -> Option<Option<String>> {
        if self.rest.starts_with(['*', '+', '?']) {
            return Some(self.next().map(String::from));
        }
        let inner = self.rest.strip_prefix('{')?;
        let (bounds, rest) = inner.split_at(inner.find(|c: char| !c.is_ascii_digit() && c != ',')?);
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, bounds));
        self.rest = rest
            .strip_prefix('}')
            .filter(|_| !(least.is_empty() && most.is_empty()))?;
        let bound = |text: &str, default| {
            if text.is_empty() {
                Some(default)
            } else {
                text.parse::<i32>().ok()
            }
        };
        let is_ordered = bound(least, 0)
            .zip(bound(most, i32::MAX))
            .is_some_and(|(least, most)| least <= most);
        let zero = if least.is_empty() { "0" } else { "" };
        Some(is_ordered.then(|| format!("{{{zero}{bounds}}}")))
    }

    fn group(&mut self) -> Option<()> {
        self.text.push('(');
        let kinds = [
            ("?:", "?:", Group::Plain),
            ("?>", "?:", Group::Plain),
            ("?=", "?=", Group::Ahead),
            ("?!", "?!", Group::Ahead),
            ("?<=", "?<=", Group::Behind),
            ("?<!", "?<!", Group::Behind),
        ];
        let group = if let Some((.., group)) =
            kinds.into_iter().find(|(from, to, _)| self.swap(from, to))
        {
            group
        } else if self.skip_name() || !self.rest.starts_with('?') {
            self.captures += 1;
            Group::Capturing(self.captures)
        } else {
            (!self.for_clients && self.swap("?", "?")).then_some(())?;
            let flags = self.run(|c| "imsu-".contains(c));
            self.text += flags;
            if self.swap(")", ")") {
                return Some(());
            }
            self.swap(":", ":").then_some(Group::Plain)?
        };
        self.open.push(group);
        (self.open.len() <= DEEPEST).then_some(())
    }

    /// Python and ECMAScript each refuse the other's way to name a group.
    fn skip_name(&mut self) -> bool {
        let named = self
            .rest
            .strip_prefix("?P<")
            .or(self.rest.strip_prefix("?<"));
        let rest = named.and_then(|named| named.split_once('>'));
        rest.map(|(_, rest)| self.rest = rest).is_some()
    }

    fn class(&mut self) -> Option<()> {
        self.text.push('[');
        self.is_negated = self.swap("^", "^");
        // Dialects differ on a class that starts with `]`.
        (!self.rest.starts_with(']')).then_some(())?;
        while !self.swap("]", "]") {
            let first = self.member()?;
            if !self.rest.starts_with('-') || self.rest.starts_with("-]") {
                continue;
            }
            let dash = self.text.len();
            self.swap("-", "-");
            match (first, self.member()?) {
                (Atom::Character(first), Atom::Character(last)) => (first <= last).then_some(())?,
                // In `[\w-.]`, the dash is itself.
                _ => self.text.insert(dash, '\\'),
            }
        }
        Some(())
    }

    fn member(&mut self) -> Option<Atom> {
        if POSIX.into_iter().any(|(from, to)| self.swap(from, to)) {
            return Some(Atom::Set);
        } else if self.rest.starts_with("[:") && !self.rest.starts_with("[:]")
            || self.rest.starts_with("&&[")
        {
            return None;
        }
        match self.next()? {
            '\\' => self.escape(true),
            other => {
                self.text.push(other);
                Some(Atom::Character(other))
            }
        }
    }

    /// What follows a backslash.
    fn escape(&mut self, in_class: bool) -> Option<Atom> {
        let start = self.rest;
        // In a negated class, a wider `\w` would refuse more.
        if self.widens_words && !(in_class && self.is_negated) && self.swap("w", "") {
            let [open, close] = if in_class { ["", ""] } else { ["[", "]"] };
            self.text.extend([open, WORD, close]);
            return Some(Atom::Set);
        }
        let atom = match self.next()? {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' => Atom::Set,
            'p' | 'P' if !self.for_clients => {
                self.rest = match self.next()? {
                    '{' => self.rest.split_once('}')?.1,
                    _ => self.rest,
                };
                Atom::Set
            }
            't' => Atom::Character('\t'),
            'n' => Atom::Character('\n'),
            'v' => Atom::Character('\x0b'),
            'f' => Atom::Character('\x0c'),
            'r' => Atom::Character('\r'),
            '0' if !self.rest.starts_with(|c: char| c.is_ascii_digit()) => Atom::Character('\0'),
            'x' | 'u' if self.swap("{", "") => {
                let character = coded(self.run(|c| c.is_ascii_hexdigit()))?;
                return self
                    .swap("}", "")
                    .then(|| self.literal(character, in_class));
            }
            letter @ ('x' | 'u') => {
                let (digits, rest) =
                    self.rest
                        .split_at_checked(if letter == 'x' { 2 } else { 4 })?;
                self.rest = rest;
                Atom::Character(coded(digits)?)
            }
            other if other.is_ascii_alphanumeric() => return None,
            other => return Some(self.literal(other, in_class)),
        };
        self.text.extend(["\\", start.strip_suffix(self.rest)?]);
        Some(atom)
    }

    /// Under the `u` flag, only a character with a meaning of its own may be escaped.
    fn literal(&mut self, character: char, in_class: bool) -> Atom {
        if SYNTAX.contains(character) || in_class && character == '-' {
            self.text.push('\\');
        }
        self.text.push(character);
        Atom::Character(character)
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (run, rest) = self
            .rest
            .split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        run
    }

    /// Writes `to` if `from` comes next.
    fn swap(&mut self, from: &str, to: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(from) else {
            return false;
        };
        self.rest = rest;
        self.text += to;
        true
    }
}

fn coded(digits: &str) -> Option<char> {
    let code = u32::from_str_radix(digits, 16).ok();
    char::from_u32(code.filter(|_| !digits.starts_with('+'))?)
}
