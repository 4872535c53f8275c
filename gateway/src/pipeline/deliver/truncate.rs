//! `max_result`: cuts a tool's result down to size, and says so in it.

use std::borrow::Cow;

use toolward_protocol::{Frame, Json, array, object};

use crate::audit::Record;

/// More than the longest block that [`truncate`] adds.
const NOTICE_ROOM: usize = 320;

/// One tool's `max_result`.
pub(in crate::pipeline) struct Cap {
    pub(super) limit: usize,
    pub(super) has_output_schema: bool,
    /// Whether the result was stored, and so may have been cut already.
    pub(super) is_stored: bool,
}

impl Cap {
    pub(super) fn apply(&self, reply: &mut Frame, record: &mut Record) {
        let result = reply.result().map(Json::text);
        let Some(result) = result.filter(|result| result.len() > self.limit) else {
            return;
        };
        if self.is_stored && is_cut_at(result, self.limit) {
            record.truncated = true;
        } else if let Some(cut) = truncate(result, self.limit, self.has_output_schema) {
            (*reply, record.truncated) = (reply.with_outcome(&cut), true);
        }
    }
}

/// The result with at most `limit` bytes of text, or `None` if it has no more than that.
///
/// Images and other binary blocks stay, since part of one is of no use. `structuredContent` is
/// measured by itself, because it repeats the text, and goes whole if it is too large. Clients
/// insist on it from a tool that has an output schema, unless the result is an error; so there
/// the result becomes one.
fn truncate(result: &str, limit: usize, has_output_schema: bool) -> Option<String> {
    if result.len() <= limit {
        return None;
    }
    let result = Json::new(result);
    let mut room = Room {
        left: limit,
        cut: 0,
    };
    let blocks = result.get("content").into_iter().flat_map(Json::items);
    let mut blocks: Vec<_> = blocks.filter_map(|block| room.fit_block(block)).collect();
    let drops_structure = result
        .get("structuredContent")
        .is_some_and(|s| s.text().len() > limit);
    if room.cut == 0 && !drops_structure {
        return None;
    }

    let mut edit = result.edit();
    let mut notice = notice_start(limit);
    if room.cut > 0 {
        notice += &format!(" The last {} bytes of text were cut.", room.cut);
    }
    if drops_structure {
        notice += " Its structured content was left out.";
        edit = edit.remove("structuredContent");
        if has_output_schema {
            edit = edit.set("isError", "true");
        }
    }
    notice += " The call itself was carried out. To see the rest, ask for less at a time.]";
    blocks.push(
        object()
            .set_string("type", "text")
            .set_string("text", &notice)
            .finish()
            .into(),
    );
    Some(edit.set("content", array(blocks)).finish())
}

/// Whether [`truncate`] has cut the result to this limit already. Cut again, it would lose its notice.
/// An upstream can write such a notice too, so the rest has to fit.
fn is_cut_at(result: &str, limit: usize) -> bool {
    let result = Json::new(result);
    let blocks: Vec<_> = (result.get("content").into_iter())
        .flat_map(Json::items)
        .collect();
    let Some((last, rest)) = blocks.split_last() else {
        return false;
    };
    let rest = || array(rest.iter().map(|block| block.text()));
    last.text().len() <= NOTICE_ROOM
        && (last.string("text")).is_some_and(|text| text.starts_with(&notice_start(limit)))
        && truncate(&result.edit().set("content", rest()).finish(), limit, false).is_none()
}

fn notice_start(limit: usize) -> String {
    format!("[Result truncated: it is over the limit of {limit} bytes.")
}

/// Bytes of text that may still pass, and that did not.
struct Room {
    left: usize,
    cut: usize,
}

impl Room {
    /// `None` for a block of which nothing is left.
    fn fit_block<'a>(&mut self, block: Json<'a>) -> Option<Cow<'a, str>> {
        let Some(resource) = block
            .get("resource")
            .filter(|_| block.get("text").is_none())
        else {
            return self.fit_text(block);
        };
        Some(match self.fit_text(resource)? {
            Cow::Borrowed(_) => block.text().into(),
            shortened => block.edit().set("resource", shortened).finish().into(),
        })
    }

    fn fit_text<'a>(&mut self, holder: Json<'a>) -> Option<Cow<'a, str>> {
        let Some(written) = holder.get("text") else {
            return Some(holder.text().into());
        };
        // What can't be decoded can't be cut either, but it still counts.
        let text = written.as_str();
        let length = text.as_deref().unwrap_or(written.text()).len();
        if length <= self.left {
            self.left -= length;
            return Some(holder.text().into());
        }
        let text = text.unwrap_or_default();
        let kept = text
            .get(..text.floor_char_boundary(self.left))
            .unwrap_or_default();
        self.cut += length - kept.len();
        self.left = 0;
        (!kept.is_empty()).then(|| holder.edit().set_string("text", kept).finish().into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{is_cut_at, notice_start, truncate};

    fn cut(result: &Value, limit: usize, has_output_schema: bool) -> Option<Value> {
        let cut = truncate(&result.to_string(), limit, has_output_schema)?;
        Some(serde_json::from_str(&cut).unwrap())
    }

    #[test]
    fn every_limit_cuts_at_a_character_and_keeps_all_that_fits() {
        let text = "a\"é退🙂\n".repeat(3);
        let result = json!({ "content": [{ "type": "text", "text": text }] });
        for limit in 1..text.len() {
            let cut = cut(&result, limit, false).unwrap();
            let kept = cut["content"][0]["text"].as_str().unwrap();
            assert!(text.starts_with(kept) && kept.len() <= limit && kept.len() + 4 > limit);
        }
        assert_eq!(cut(&result, text.len(), false), None);
    }

    #[test]
    fn blocks_share_the_limit_and_images_stay() {
        let image = json!({ "type": "image", "data": "A".repeat(100), "mimeType": "image/png" });
        let resource =
            |text| json!({ "type": "resource", "resource": { "uri": "a:b", "text": text } });
        let text = json!({ "type": "text", "text": "12345" });
        let result = json!({ "content": [text, resource("6789"), text, image] });

        let cut = cut(&result, 7, false).unwrap();

        let [kept @ .., notice] = cut["content"].as_array().unwrap().as_slice() else {
            panic!()
        };
        assert_eq!(kept, [text, resource("67"), image]);
        assert!(
            notice["text"]
                .as_str()
                .unwrap()
                .contains("The last 7 bytes")
        );
    }

    #[test]
    fn only_a_result_that_fits_counts_as_cut_already() {
        let block = |text: &str| json!({ "type": "text", "text": text });
        let (limit, long) = (1 << 20, "x".repeat(3 << 20));
        let whole = json!({ "content": [block(&long)], "structuredContent": { "text": long } });
        assert!(is_cut_at(
            &truncate(&whole.to_string(), limit, true).unwrap(),
            limit
        ));

        let notice = notice_start(limit);
        for imitation in [
            json!({ "content": [block(&long), block(&notice)] }),
            json!({ "content": [block(&format!("{notice}{long}"))] }),
            json!({ "content": [block(&notice)], "structuredContent": { "text": long } }),
        ] {
            assert!(!is_cut_at(&imitation.to_string(), limit));
        }
    }

    #[test]
    fn text_that_can_not_be_decoded_does_not_get_round_the_limit() {
        let result = format!(
            r#"{{"content":[{{"type":"text","text":"\ud800{}"}}]}}"#,
            "x".repeat(99)
        );
        assert!(!truncate(&result, 10, false).unwrap().contains("xx"));
    }
}
