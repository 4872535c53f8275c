//! Fitting JSON into a record's room.
//!
//! A string or a number is kept whole or not at all, since half a secret would no longer be
//! recognised. Long ones go first. If that is not enough, every list and object loses its end.

use toolward_protocol::tokens::{Token, Tokens};
use toolward_protocol::{Json, quote};

/// Stands for a value that is left out, or for the rest of a list.
const MARK: &str = r#""[REDACTED:too_long]""#;
const MARK_OF_MEMBERS: &str = r#""[REDACTED:too_long]":"[REDACTED:too_long]""#;
/// Values up to this many bytes, such as paths and ids, are kept before any longer one.
const SHORT: usize = 512;
/// No longer string is kept. A longer name takes its value with it.
const LONGEST: usize = 2 * 1024;
/// An object keeps this many members for each item that a list keeps.
const MEMBERS_IN_A_RUN: usize = 16;

/// A token, as it is written without white space.
struct Piece<'a> {
    comma: &'static str,
    text: &'a str,
    colon: &'static str,
    is_long: bool,
    /// Grows with the piece's depth, and with its place in each list and object around it. Pieces
    /// are kept up to some rank.
    rank: usize,
    /// The rank of what comes before it. If only that is kept, `mark` takes this piece's place.
    rank_before: usize,
    mark: &'static str,
}

/// A list or an object whose end is yet to come.
struct Open {
    is_object: bool,
    rank: usize,
    entries: usize,
    last_rank: usize,
}

/// At most `room` bytes of `json`, and whether something was left out. Values that aren't short get
/// a quarter of the room at most. It reads `json` twice.
pub(super) fn cut(json: &str, room: usize) -> (String, bool) {
    // An entry takes two bytes at least, so no higher rank can fit.
    let top = room / 2;
    let (mut growth, mut long) = (Vec::<isize>::new(), Vec::new());
    for piece in pieces(json, top) {
        if growth.len() <= piece.rank {
            growth.resize(piece.rank + 1, 0);
        }
        let text = if piece.is_long { MARK } else { piece.text };
        let mark = (piece.mark.len() + 1).cast_signed();
        let size = piece.comma.len() + text.len() + piece.colon.len();
        growth[piece.rank_before] += mark;
        growth[piece.rank] += size.cast_signed() - mark;
        if piece.is_long {
            long.push((piece.text.len(), long.len(), piece.rank));
        }
    }
    let sizes = Vec::from_iter(growth.iter().scan(0, |size, more| {
        *size += more;
        Some(size.cast_unsigned())
    }));

    // A list that would fill the room leaves some of it to the long values.
    let modest = long.iter().map(|(length, ..)| *length);
    let spared = modest
        .filter(|length| *length <= LONGEST.min(room / 4))
        .sum::<usize>();
    let room_for_short = match sizes.last() {
        Some(whole) if *whole <= room => room,
        _ => room - spared.min(room / 4),
    };
    let Some(rank) = sizes.iter().rposition(|size| *size <= room_for_short) else {
        return (MARK.to_owned(), true);
    };
    let mut left = (room - sizes[rank]).min(room / 4);
    let mut is_kept = vec![false; long.len()];
    long.retain(|(length, _, its_rank)| *length <= LONGEST && *its_rank <= rank);
    long.sort_unstable();
    for (length, index, _) in long {
        if let Some(rest) = left.checked_sub(length - MARK.len()) {
            (left, is_kept[index]) = (rest, true);
        }
    }

    let (mut kept, mut is_cut, mut is_kept) = (String::new(), false, is_kept.into_iter());
    for piece in pieces(json, top) {
        let fits = !piece.is_long || is_kept.next() == Some(true);
        is_cut |= !fits || piece.rank > rank || piece.text == MARK_OF_MEMBERS;
        if piece.rank <= rank {
            let text = if fits { piece.text } else { MARK };
            kept.extend([piece.comma, text, piece.colon]);
        } else if piece.rank_before <= rank {
            kept.extend([piece.comma, piece.mark]);
        }
    }
    (kept, is_cut)
}

/// What [`cut`] would do to the long strings among an object's own members, or `None` if it has none. A frame
/// knows where those end, so a file's whole content is left out without being read.
pub(super) fn without_long_members(object: Json<'_>) -> Option<String> {
    let is_long = |value: Json<'_>| value.is_string() && value.text().len() > LONGEST;
    object.members().find(|(_, value)| is_long(*value))?;
    let mut kept = String::new();
    for (name, value) in object.members() {
        let before = if kept.is_empty() { "{" } else { "," };
        let value = if is_long(value) { MARK } else { value.text() };
        kept.extend([before, &quote(&name), ":", value]);
    }
    Some(kept + "}")
}

/// Whether an object in what [`cut`] gave lacks some of its members.
pub(super) fn has_lost_members(kept: &str) -> bool {
    kept.contains(MARK_OF_MEMBERS)
}

/// Leaves out the string values, at any depth, of each object that lacks some of its members.
pub(super) fn without_doubtful_strings(kept: &str) -> String {
    let (mut strings, mut doubtful, mut open) = (Vec::new(), Vec::new(), Vec::new());
    for (token, span) in Tokens::new(kept) {
        match token {
            Token::Object | Token::Array => open.push((strings.len(), false)),
            Token::String(_) => strings.push(span),
            Token::Key(_) if kept.get(span) == Some(MARK) => {
                if let Some((_, has_lost)) = open.last_mut() {
                    *has_lost = true;
                }
            }
            Token::End => {
                if let Some((first, true)) = open.pop() {
                    doubtful.extend(strings.drain(first..));
                }
            }
            Token::Key(_) | Token::Word(_) => {}
        }
    }
    doubtful.sort_unstable_by_key(|span| span.start);
    let (mut text, mut copied) = (String::new(), 0);
    for span in doubtful {
        text.extend([&kept[copied..span.start], MARK]);
        copied = span.end;
    }
    text + &kept[copied..]
}

fn pieces(json: &str, top: usize) -> impl Iterator<Item = Piece<'_>> {
    let (mut open, mut tokens) = (Vec::<Open>::new(), Tokens::new(json));
    std::iter::from_fn(move || {
        let (token, span) = tokens.next()?;
        let is_key = matches!(token, Token::Key(_));
        let mut piece = Piece {
            comma: "",
            is_long: !is_key && span.len() > SHORT,
            text: json.get(span).unwrap_or_default(),
            colon: if is_key { ":" } else { "" },
            rank: 0,
            rank_before: 0,
            mark: if is_key { MARK_OF_MEMBERS } else { MARK },
        };
        if is_key && piece.text.len() > LONGEST {
            tokens.value();
            (piece.text, piece.colon) = (MARK_OF_MEMBERS, "");
        }
        if token == Token::End {
            piece.rank = open.pop().map_or(0, |closed| closed.rank);
            piece.rank_before = piece.rank;
            return Some(piece);
        }
        let depth = open.len().saturating_sub(1);
        if let Some(parent) = open.last_mut() {
            piece.rank_before = parent.last_rank;
            if is_key || !parent.is_object {
                let place = parent.entries / if is_key { MEMBERS_IN_A_RUN } else { 1 };
                parent.last_rank = parent.last_rank.max(place).max(depth).min(top);
                piece.comma = if parent.entries > 0 { "," } else { "" };
                parent.entries += 1;
            }
            piece.rank = parent.last_rank;
        }
        if matches!(token, Token::Object | Token::Array) {
            open.push(Open {
                is_object: token == Token::Object,
                rank: piece.rank,
                entries: 0,
                last_rank: piece.rank,
            });
        }
        Some(piece)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const LEFT_OUT: &str = "[REDACTED:too_long]";

    fn cut_to(value: &Value, room: usize) -> Value {
        let (text, is_cut) = cut(&format!("{value:#}"), room);
        let kept = serde_json::from_str(&text).unwrap();
        assert!(text.len() <= room, "{} > {room}", text.len());
        assert_eq!(is_cut, *value != kept);
        assert_eq!(is_cut, text.contains(LEFT_OUT));
        kept
    }

    fn paths(count: usize) -> Vec<String> {
        Vec::from_iter((0..count).map(|n| format!("/srv/project/{n}.rs")))
    }

    #[test]
    fn whatever_the_room_the_result_is_json_that_fits_and_says_if_it_was_cut() {
        let wide = Value::from_iter(paths(90).into_iter().map(|path| (path, json!([[], {}, 1]))));
        let deep = (0..60).fold(
            json!(paths(9)),
            |inner, n| json!({ "a": [n, inner], "b": "\"" }),
        );
        let mixed = json!({ "text": "é".repeat(400), "rows": vec![paths(12); 12], "last": null });
        let long_key = json!({ "k".repeat(900): 1 });
        for value in [
            wide,
            deep,
            mixed,
            long_key,
            json!("x".repeat(600)),
            json!(vec![0; 900]),
        ] {
            for room in (32..5000).step_by(97) {
                cut_to(&value, room);
            }
            assert_eq!(cut_to(&value, 32 * 1024), value);
        }
    }

    #[test]
    fn a_list_at_any_depth_keeps_its_start_and_what_comes_after_it() {
        let query = "q".repeat(700);
        let value = json!({ "a": { "b": [{ "paths": paths(5000), "to": "/x" }] }, "query": query });
        let kept = cut_to(&value, 4096);
        assert!(kept.to_string().len() > 4000);
        let (mark, start) = kept["a"]["b"][0]["paths"]
            .as_array()
            .unwrap()
            .split_last()
            .unwrap();
        assert_eq!(
            [json!(start), json!(mark)],
            [json!(paths(start.len())), json!(LEFT_OUT)]
        );
        assert_eq!([&kept["a"]["b"][0]["to"], &kept["query"]], ["/x", &*query]);
    }

    #[test]
    fn a_long_name_is_left_out_with_its_value_and_no_other() {
        let kept = cut_to(
            &json!({ "a": 1, "k".repeat(3000): [{ "b": 2 }], "z": 3 }),
            32 * 1024,
        );
        assert_eq!(kept, json!({ "a": 1, LEFT_OUT: LEFT_OUT, "z": 3 }));
    }

    #[test]
    fn every_path_is_kept_before_any_files_content() {
        let file = |path| json!({ "content": "x".repeat(1000), "path": path });
        let kept = cut_to(&paths(40).into_iter().map(file).collect(), 4096);
        let each =
            |name| Vec::from_iter(kept.as_array().unwrap().iter().map(|it| it[name].clone()));
        assert_eq!(each("path"), paths(40));
        assert_eq!(each("content")[..2], ["x".repeat(1000), LEFT_OUT.into()]);
    }
}
