//! Which parts of an SQL text each database takes for code.
//!
//! `sqlparser`'s tokenizer can't answer this. It knows none of the settings that change how strings
//! are read, and it gives up at an unclosed quote, where a database may have run what came before.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a str),
    /// A name in quotes or after a dot, which can't be a keyword.
    Name(&'a str),
    /// A digit and all that is joined to it. Several databases read `1into` as `1 into`.
    Number(&'a str),
    /// A string. PostgreSQL's `E'…'` has escapes.
    Text {
        has_escapes: bool,
    },
    Sign(char),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Postgres,
    MySql,
    Sqlite,
    SqlServer,
}

pub(super) struct Dialect {
    pub(super) family: Family,
    /// The quotes in which a backslash escapes the next character.
    escapes_in: &'static [char],
}

pub(super) const DIALECTS: [Dialect; 7] = [
    Dialect::new(Family::Postgres, &[]),
    // With `standard_conforming_strings` off.
    Dialect::new(Family::Postgres, &['\'']),
    Dialect::new(Family::MySql, &['\'', '"']),
    // With `ANSI_QUOTES`, and with `NO_BACKSLASH_ESCAPES`.
    Dialect::new(Family::MySql, &['\'']),
    Dialect::new(Family::MySql, &[]),
    Dialect::new(Family::Sqlite, &[]),
    Dialect::new(Family::SqlServer, &[]),
];

/// After a backslash, these make no command of `psql` or `mysql`. They turn up outside one
/// dialect's strings when they are escapes within another's.
const NO_COMMANDS: [char; 4] = ['\'', '"', '_', '%'];

impl Dialect {
    const fn new(family: Family, escapes_in: &'static [char]) -> Self {
        Self { family, escapes_in }
    }

    /// `None` if the text has something whose meaning depends on the server's version or its client.
    pub(super) fn tokens<'a>(&self, text: &'a str) -> Option<Vec<Token<'a>>> {
        if text.contains('\0') {
            return None;
        }
        let (mut tokens, mut rest) = (Vec::new(), text);
        while let Some(first) = rest.chars().next() {
            let length = if matches!(first, ' ' | '\t' | '\n' | '\r') {
                1
            } else if may_be_space(first) {
                return None;
            } else if self.starts_line_comment(rest) {
                line_comment(rest)?
            } else if rest.starts_with("/*") {
                block_comment(rest)?
            } else {
                let before = &text[..text.len() - rest.len()];
                let (token, length) = self.token(first, rest, before, &tokens)?;
                tokens.push(token);
                length
            };
            rest = rest.get(length..)?;
        }
        Some(tokens)
    }

    fn starts_line_comment(&self, rest: &str) -> bool {
        match (self.family, rest.as_bytes()) {
            // To MySQL, `1--x` is `1 - (-x)`.
            (Family::MySql, [b'-', b'-', next, ..]) => *next == b' ' || next.is_ascii_control(),
            // The server runs nothing of such a text, but `psql` drops the line and reads on.
            (Family::Postgres, [b'\\', next, ..]) => NO_COMMANDS.contains(&char::from(*next)),
            (Family::MySql, [b'#', ..]) | (_, [b'-', b'-', ..]) => true,
            _ => false,
        }
    }

    /// The token that `rest` starts with, and its length.
    fn token<'a>(
        &self,
        first: char,
        rest: &'a str,
        before: &str,
        earlier: &[Token],
    ) -> Option<(Token<'a>, usize)> {
        use Family::{MySql, Postgres, SqlServer, Sqlite};
        let name = |length: usize| {
            let inside = rest.get(1..length - 1).unwrap_or_default();
            (Token::Name(inside), length)
        };
        let text = |has_escapes, length| (Token::Text { has_escapes }, length);
        let has_escapes = self.escapes_in.contains(&first);
        Some(match (first, self.family) {
            ('e' | 'E', Postgres) if rest[1..].starts_with('\'') => {
                text(true, 1 + quoted(&rest[1..], b'\'', true))
            }
            // A string that continues an `E'…'` on a later line has escapes to the server, and none
            // to a client that reads line by line. They agree if it has no backslash.
            ('\'', _) if earlier.last() == Some(&Token::Text { has_escapes: true }) => {
                let length = quoted(rest, b'\'', false);
                (!rest[..length].contains('\\')).then_some(text(true, length))?
            }
            // SQLite takes a string for a table's name.
            ('\'', Sqlite) if starts_with(&rest[1..], "pragma_optimize'") => {
                name(quoted(rest, b'\'', false))
            }
            ('\'', _) => text(false, quoted(rest, b'\'', has_escapes)),
            // `U&"…"` can spell any name, with an escape character of its own choice.
            ('"', Postgres) if before.ends_with("U&") || before.ends_with("u&") => return None,
            ('"', _) => name(quoted(rest, b'"', has_escapes)),
            ('`', MySql | Sqlite) => name(quoted(rest, b'`', false)),
            ('[', SqlServer) => name(quoted(rest, b']', false)),
            ('[', Sqlite) => name(through(rest, 1, "]")),
            // Where these are no quotes, a lone keyword between them makes no statement.
            ('`' | '[', _) if let Some(length) = self.enclosed_word(rest) => name(length),
            ('$', Postgres) if let Some(tag) = dollar_tag(rest) => {
                text(false, through(rest, tag.len(), tag))
            }
            ('$' | '@' | ':' | '#', Sqlite) if let Some(length) = self.tcl_variable(rest) => {
                text(false, length)
            }
            // MySQL's `\N`, and the commands of `psql` and `mysql`.
            ('\\', _) if !rest[1..].starts_with(NO_COMMANDS) => return None,
            ('0'..='9', _) => {
                let number = leading(rest, |c| c == '.' || self.is_in_word(c));
                (Token::Number(number), number.len())
            }
            _ if first != '$' && self.is_in_word(first) => {
                let word = leading(rest, |c| self.is_in_word(c));
                match earlier {
                    [.., Token::Word(_) | Token::Name(_), Token::Sign('.')]
                        if before.ends_with('.') =>
                    {
                        (Token::Name(word), word.len())
                    }
                    _ => (Token::Word(word), word.len()),
                }
            }
            _ => (Token::Sign(first), first.len_utf8()),
        })
    }

    fn is_in_word(&self, c: char) -> bool {
        let takes_any = matches!(self.family, Family::Postgres | Family::Sqlite);
        c.is_alphanumeric()
            || matches!(c, '_' | '$')
            || takes_any && !c.is_ascii() && !may_be_space(c)
    }

    fn enclosed_word(&self, rest: &str) -> Option<usize> {
        let word = leading(&rest[1..], |c| c != '$' && self.is_in_word(c));
        let close = if rest.starts_with('[') { ']' } else { '`' };
        let is_closed = rest[1 + word.len()..].starts_with(close);
        (is_closed && !word.is_empty()).then_some(word.len() + 2)
    }

    /// SQLite's `$name(…)` runs to a `)` or a space, whatever quotes lie between.
    fn tcl_variable(&self, rest: &str) -> Option<usize> {
        let mut end = 1;
        loop {
            end += leading(&rest[end..], |c| self.is_in_word(c)).len();
            if !rest[end..].starts_with("::") {
                break;
            }
            end += 2;
        }
        if end > 1 && rest[end..].starts_with('(') {
            let is_inside = |c: char| c != ')' && c != '\x0b' && !c.is_ascii_whitespace();
            end += leading(&rest[end..], is_inside).len();
        }
        (end > 1).then_some(end)
    }
}

/// Whether a database or a client may skip the character where another doesn't. PostgreSQL's newer
/// versions skip a vertical tab, SQLite a byte order mark, and SQL Server much else.
fn may_be_space(c: char) -> bool {
    let has_no_width = matches!(c, '\u{180e}' | '\u{200b}' | '\u{2060}' | '\u{feff}');
    c.is_control() || c.is_whitespace() || has_no_width
}

/// In either case.
pub(super) fn starts_with(text: &str, start: &str) -> bool {
    (text.get(..start.len())).is_some_and(|found| found.eq_ignore_ascii_case(start))
}

fn leading(text: &str, wanted: impl Fn(char) -> bool) -> &str {
    &text[..text.find(|c| !wanted(c)).unwrap_or(text.len())]
}

/// The length up to the end of the first `close` at or after `from`, or all of it.
fn through(rest: &str, from: usize, close: &str) -> usize {
    (rest[from..].find(close)).map_or(rest.len(), |at| from + at + close.len())
}

/// The length of quoted text in which a doubled `close` stands for one.
fn quoted(rest: &str, close: u8, has_escapes: bool) -> usize {
    let (bytes, mut at) = (rest.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if byte == close && bytes.get(at + 1) != Some(&close) {
            return at + 1;
        }
        at += 1 + usize::from(byte == close || has_escapes && byte == b'\\');
    }
    rest.len()
}

fn dollar_tag(rest: &str) -> Option<&str> {
    let is_in_tag = |c: char| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii();
    let name = leading(&rest[1..], is_in_tag);
    let tag = rest.get(..name.len() + 2)?;
    (tag.ends_with('$') && !name.starts_with(|c: char| c.is_ascii_digit())).then_some(tag)
}

/// Some databases end a comment at a lone carriage return.
fn line_comment(rest: &str) -> Option<usize> {
    let length = through(rest, 1, "\n");
    (!rest[..length].trim_ascii_end().contains('\r')).then_some(length)
}

fn block_comment(rest: &str) -> Option<usize> {
    let length = through(rest, 2, "*/");
    let inside = &rest[2..length];
    // MySQL, MariaDB and TiDB run these.
    let is_code = (["!", "M!", "T!"].iter()).any(|mark| inside.starts_with(mark));
    // In an optimizer hint, a quote can hide the comment's end.
    let has_quote = inside.starts_with('+') && inside.contains(['\'', '"', '`']);
    // PostgreSQL and SQL Server nest comments, and the others don't.
    (!is_code && !has_quote && !inside.contains("/*")).then_some(length)
}
