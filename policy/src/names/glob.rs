//! Text in which `*` stands for any run of characters.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Glob {
    text: String,
    /// Where the first and the last `*` are.
    stars: Option<(usize, usize)>,
}

impl Glob {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self {
            stars: text.find('*').zip(text.rfind('*')),
            text,
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    /// The only text that the glob matches, if the glob has no `*`.
    pub(crate) fn literal(&self) -> Option<&str> {
        self.stars.is_none().then_some(&self.text)
    }

    /// What stands before the first `*`.
    pub(crate) fn prefix(&self) -> &str {
        (self.stars).map_or(&self.text, |(first, _)| &self.text[..first])
    }

    /// What stands after the last `*`.
    pub(crate) fn suffix(&self) -> &str {
        (self.stars).map_or(&self.text, |(_, last)| &self.text[last + 1..])
    }

    /// Takes each piece at its first occurrence, which never needs undoing, so the time is linear.
    pub(crate) fn matches(&self, text: &str) -> bool {
        let Some((first, last)) = self.stars else {
            return self.text == text;
        };
        let inner = text
            .strip_prefix(self.prefix())
            .and_then(|text| text.strip_suffix(self.suffix()));
        let has_pieces = |inner: &str| {
            let mut pieces = self.text[first + 1..last].split('*');
            (pieces.try_fold(inner, |text, piece| Some(text.split_once(piece)?.1))).is_some()
        };
        inner.is_some_and(|inner| first == last || has_pieces(inner))
    }

    /// Whether this glob matches all that `other` does. Only a `*` can match a `*` in `other`.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.matches(&other.text)
    }

    /// Whether some text matches both globs.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        match (self.literal(), other.literal()) {
            (Some(text), _) => other.matches(text),
            (_, Some(text)) => self.matches(text),
            (None, None) => {
                let (a, b) = (self.prefix(), other.prefix());
                let (y, z) = (self.suffix(), other.suffix());
                (a.starts_with(b) || b.starts_with(a)) && (y.ends_with(z) || z.ends_with(y))
            }
        }
    }
}
