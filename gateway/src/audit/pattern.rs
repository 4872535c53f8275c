//! Names in a filter, in which `*` stands for any run of characters.

pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else {
        return pattern == name;
    };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = name.strip_prefix(start).and_then(|it| it.strip_suffix(end));
    let after_pieces = |inner| {
        (middle.split('*')).try_fold(inner, |text: &str, piece| Some(text.split_once(piece)?.1))
    };
    inner.and_then(after_pieces).is_some()
}
