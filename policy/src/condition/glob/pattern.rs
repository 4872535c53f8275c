//! From a glob pattern to regular expressions over readings.

use super::{Root, fold, is_drive};

const MOST_ALTERNATIVES: usize = 256;
const ANY_NAMES: &str = "(?:/[^/]+)*";

/// A pattern with no braces.
pub(super) struct Pattern {
    /// `None` if it starts with `**`.
    root: Option<Root>,
    names: Vec<Name>,
}

/// `None` is `**`.
type Name = Option<Vec<Piece>>;

enum Piece {
    Text(String),
    One,
    Many,
    /// As a regular expression.
    Class(String),
}

/// One pattern for each choice among the braces.
pub(super) fn parse(written: &str) -> Result<Vec<Pattern>, &'static str> {
    if written.is_empty() {
        return Err("a pattern can't be empty");
    }
    if written.contains('\\') {
        return Err("write `/` between names, and a class such as `[*]` for a special character");
    }
    if written.contains("://") {
        return Err("write the path alone, with no scheme");
    }
    if written.starts_with('!') {
        return Err("a pattern can't be negated: write `!path.glob(…)`");
    }
    let (mut open, mut patterns) = (vec![written.to_owned()], Vec::new());
    while let Some(text) = open.pop() {
        match choices(&text)? {
            Some(choices) => open.extend(choices),
            None => patterns.push(Pattern::new(&text)?),
        }
        if open.len() + patterns.len() > MOST_ALTERNATIVES {
            return Err("its braces give more than 256 patterns");
        }
    }
    Ok(patterns)
}

/// The text with each choice of its first braces, if it has any.
fn choices(text: &str) -> Result<Option<Vec<String>>, &'static str> {
    let (mut marks, mut depth, mut class_end) = (Vec::new(), 0_usize, 0);
    for (at, c) in text.char_indices() {
        match c {
            _ if at < class_end => {}
            '[' => class_end = at + class(&text[at..])?.1,
            '{' => {
                depth += 1;
                marks.extend((depth == 1).then_some(at));
            }
            ',' if depth == 1 => marks.push(at),
            '}' if depth == 1 => {
                marks.push(at);
                let (before, after) = (&text[..marks[0]], &text[at + 1..]);
                let choose = |pair: &[usize]| [before, &text[pair[0] + 1..pair[1]], after].concat();
                return Ok(Some(marks.windows(2).map(choose).collect()));
            }
            '}' => depth = depth.checked_sub(1).ok_or("a `}` has no `{`")?,
            _ => {}
        }
    }
    match depth {
        0 => Ok(None),
        _ => Err("a `{` is not closed"),
    }
}

/// The class that `text` starts with, and its length.
fn class(text: &str) -> Result<(Piece, usize), &'static str> {
    let is_negated = text[1..].starts_with(['!', '^']);
    let start = 1 + usize::from(is_negated);
    // A `]` that comes first is a member.
    let mut ends = text.match_indices(']').map(|(at, _)| at);
    let end = ends.find(|at| *at > start).ok_or("a `[` is not closed")?;
    if text[start..end].contains("[:") {
        return Err("a class lists its members, as in `[a-z0-9]`");
    }
    let members = Vec::from_iter(text[start..end].chars());
    let (mut rest, mut ranges) = (&members[..], String::new());
    while let [low, after @ ..] = rest {
        let high;
        (high, rest) = match after {
            ['-', high, after @ ..] => (high, after),
            _ => (low, after),
        };
        if low > high {
            return Err("a range in a class runs backwards");
        }
        ranges += &format!(r"\x{{{:x}}}-\x{{{:x}}}", *low as u32, *high as u32);
    }
    let not = if is_negated { "^" } else { "" };
    Ok((Piece::Class(format!("[[{not}{ranges}]--/]")), end + 1))
}

fn name(mut text: &str) -> Result<Name, &'static str> {
    match text {
        "**" => return Ok(None),
        ".." => return Err("a pattern can't have `..`"),
        _ if text.contains("**") => {
            return Err("`**` stands alone between slashes, as in `**/*.pem`");
        }
        _ => {}
    }
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, length) = match text.find(['*', '?', '[']).unwrap_or(text.len()) {
            0 if text.starts_with('*') => (Piece::Many, 1),
            0 if text.starts_with('?') => (Piece::One, 1),
            0 => class(text)?,
            length => (Piece::Text(text[..length].to_owned()), length),
        };
        pieces.push(piece);
        text = &text[length..];
    }
    Ok(Some(pieces))
}

impl Pattern {
    fn new(text: &str) -> Result<Self, &'static str> {
        let root = match text.split('/').next().unwrap_or_default() {
            "**" => None,
            "~" => Some(Root::Home),
            first if text.starts_with('/') || is_drive(first) => Some(Root::Top),
            _ => Some(Root::Current),
        };
        let names = text.split('/').skip(usize::from(root == Some(Root::Home)));
        let names = names.filter(|name| !matches!(*name, "" | "."));
        // As in a `.gitignore`, a last `/` means the folder and all that is in it.
        let names = names.chain(text.ends_with('/').then_some("**"));
        Ok(Self {
            root,
            names: names.map(name).collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn exact(&self) -> String {
        let root = self.root.map_or('.', Root::mark);
        format!("{root}{}", self.expressions(false).concat())
    }

    /// Also what the pattern matches if a relative path, `~` or a drive is where it might be.
    pub(super) fn loose(&self) -> String {
        let names = self.expressions(true);
        let whole = names.concat();
        let Some(root) = self.root else {
            return format!(".{whole}");
        };
        let (mark, top) = (root.mark(), Root::Top.mark());
        // Every text is a relative path, so one has to hold something of the pattern's own.
        let Some(last) = self.names.iter().rposition(has_text) else {
            return format!("{mark}{whole}");
        };
        let from_within = from_within(&names, last);
        let on_drive = matches!(self.names.first(), Some(Some(pieces)) if matches!(&pieces[..], [Piece::Text(name)] if is_drive(name)));
        match root {
            // As in `/mnt/c/data` and `//?/C:/data`.
            Root::Top if on_drive && last > 0 => {
                format!("{top}{ANY_NAMES}{}|{from_within}", names[1..].concat())
            }
            Root::Top => format!("{top}(?:(?:/[?])?/[a-z]:)?{whole}|{from_within}"),
            Root::Home => format!("{top}{ANY_NAMES}{whole}|{from_within}"),
            _ => format!("{mark}{whole}|[^{mark}]{ANY_NAMES}{whole}"),
        }
    }

    /// For a pattern that starts with `**`: the relative paths that match if the server is in a
    /// folder that the pattern names. A name such as `*.txt` is too common to be a sign of that.
    pub(super) fn partial(&self) -> Option<String> {
        let is_telling =
            |name: &Name| has_text(name) && !matches!(name.as_deref(), Some([Piece::Many, ..]));
        let last = self.names.iter().rposition(is_telling)?;
        (self.root.is_none() && last > 1).then(|| from_within(&self.expressions(true), last))
    }

    /// A regular expression for each name, with the `/` before it.
    fn expressions(&self, is_loose: bool) -> Vec<String> {
        let expression = |(at, name): (usize, &Name)| {
            let Some(pieces) = name else {
                return ANY_NAMES.to_owned();
            };
            let mut parts = Vec::from_iter(pieces.iter().map(|piece| piece.expression(is_loose)));
            // Or `**/.env*` would match a `.gitignore`'s contents, and code that names the file.
            if let ([_, .., Piece::Many], Some(last)) = (&pieces[..], parts.last_mut())
                && self.root.is_none()
                && at + 1 == self.names.len()
            {
                *last = "[^/\n\"`]*".to_owned();
            }
            match short_name(pieces).filter(|_| is_loose) {
                Some(short) => format!("/(?:{}|{short})", parts.concat()),
                None => format!("/{}", parts.concat()),
            }
        };
        self.names.iter().enumerate().map(expression).collect()
    }
}

fn has_text(name: &Name) -> bool {
    name.iter().flatten().any(|it| matches!(it, Piece::Text(_)))
}

/// The paths that don't start at the top, and that lack some of the names before `names[kept]`.
fn from_within(names: &[String], kept: usize) -> String {
    let skipped = (names[..kept].iter()).fold(String::new(), |all, it| format!("(?:{all}{it})?"));
    format!("[^{}]{skipped}{}", Root::Top.mark(), names[kept..].concat())
}

impl Piece {
    fn expression(&self, is_loose: bool) -> String {
        match self {
            Self::Text(text) if is_loose => regex::escape(&fold(text)),
            Self::Text(text) => regex::escape(text),
            Self::One => "[^/]".to_owned(),
            Self::Many => "[^/]*".to_owned(),
            Self::Class(class) if is_loose => format!("(?i:{class})"),
            Self::Class(class) => class.clone(),
        }
    }
}

/// The 8.3 names that Windows gives to such a name, as it gives `ENV~1` to `.env`.
fn short_name(pieces: &[Piece]) -> Option<String> {
    let [Piece::Text(start), rest @ ..] = pieces else {
        return None;
    };
    let start = fold(start.trim_start_matches('.'));
    let stem = start.rsplit_once('.').map_or(&*start, |(stem, _)| stem);
    let stem = String::from_iter(stem.chars().filter(|c| !matches!(c, '.' | ' ')).take(6));
    let more = if rest.is_empty() { "" } else { "[^/.]*" };
    (!stem.is_empty()).then(|| format!(r"{}{more}~[0-9](?:\.[^/]+)?", regex::escape(&stem)))
}
