//! URI templates, read by their literal parts alone. That is enough to tell upstreams apart.

/// Whether `uri` has a template's literal parts, in order.
pub(super) fn fits(template: &str, uri: &str) -> bool {
    let mut literals = literals(template);
    let after_first = literals.next().and_then(|first| uri.strip_prefix(first));
    let Some(last) = literals.next_back() else {
        return after_first == Some("");
    };
    let middle = after_first.and_then(|rest| rest.strip_suffix(last));
    middle.is_some_and(|middle| {
        literals
            .try_fold(middle, |rest, literal| {
                rest.split_once(literal).map(|(_, rest)| rest)
            })
            .is_some()
    })
}

/// Whether some URI [`fits`] both. Either may be a URI, which is a template with no expressions.
pub(super) fn overlap(one: &str, other: &str) -> bool {
    match (ends(one), ends(other)) {
        (None, _) => fits(other, one),
        (_, None) => fits(one, other),
        (Some((start, end)), Some((other_start, other_end))) => {
            (start.starts_with(other_start) || other_start.starts_with(start))
                && (end.ends_with(other_end) || other_end.ends_with(end))
        }
    }
}

/// What comes before the first expression and after the last, if there is one.
fn ends(template: &str) -> Option<(&str, &str)> {
    let mut literals = literals(template);
    literals.next().zip(literals.next_back())
}

fn literals(template: &str) -> impl DoubleEndedIterator<Item = &str> {
    template
        .split('{')
        .map(|part| part.split_once('}').map_or(part, |(_, literal)| literal))
}
