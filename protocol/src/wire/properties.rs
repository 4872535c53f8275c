//! The parser and the splicer against serde_json, and the event reader against any split.

use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

const STRICT: fn() -> Strictness = || Strictness::for_clients(64);

fn values() -> impl Strategy<Value = Value> {
    let text = || "[a-c\"\\\\\n{}\\[\\],: é😀]{0,6}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn written(value: &Value, pretty: bool) -> String {
    if pretty {
        format!("{value:#}")
    } else {
        value.to_string()
    }
}

fn tree(json: Json<'_>) -> Value {
    if json.is_object() {
        json.members()
            .map(|(key, value)| (key.into_owned(), tree(value)))
            .collect()
    } else if json.is_array() {
        json.items().map(tree).collect()
    } else {
        serde_json::from_str(json.text()).unwrap()
    }
}

fn parse(text: &str) -> Result<Frame, Rejected> {
    Message::parse(text.into(), STRICT())?
        .into_frames()
        .remove(0)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_view_reads_what_serde_json_reads(value in values(), pretty: bool) {
        let text = written(&value, pretty);
        prop_assert_eq!(scan::check(&text, STRICT()).err(), None);
        prop_assert_eq!(tree(Json::new(&text)), value);
    }

    #[test]
    fn damaged_text_passes_only_if_it_is_still_json(
        value in values(),
        place: prop::sample::Index,
        damage in "[\"\\\\{}\\[\\],:0-9eu.\\-\t]{0,2}",
    ) {
        let mut chars: Vec<char> = value.to_string().chars().collect();
        let at = place.index(chars.len());
        chars.splice(at..=at, damage.chars());
        let text = String::from_iter(chars);
        let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        match scan::check(&text, STRICT()) {
            Ok(_) => prop_assert!(valid),
            Err(Flaw::Syntax(_)) => prop_assert!(!valid),
            Err(flaw) => prop_assert!(matches!(flaw, Flaw::DuplicateKey(_) | Flaw::LoneSurrogate(_))),
        }
    }

    #[test]
    fn a_long_string_is_judged_and_measured_wherever_its_escapes_fall(
        inner in r#"(a{0,40}(\\[nt"\\/]|\\u00e9|é)){0,6}(a{300})?a{0,70}(\\q|\\u12|"|\t|\\)?(a{0,40}\\["\\]){0,3}"#,
    ) {
        let text = format!(r#"["{inner}",7]"#);
        let expected = serde_json::from_str::<Value>(&text).ok();
        prop_assert_eq!(scan::check(&text, STRICT()).is_ok(), expected.is_some());
        if let Some(expected) = expected {
            prop_assert_eq!(tree(Json::new(&text)), expected);
        }
    }

    #[test]
    fn an_untouched_frame_keeps_its_bytes(value in values(), pretty: bool) {
        let arguments = written(&value, pretty);
        let text = format!(
            r#"{{ "z":1e999,"id" : "a\u0062", "method":"m","jsonrpc":"2.0","params":{{"arguments":{arguments}}} }}"#
        );
        let frame = parse(&text).unwrap();
        prop_assert_eq!(frame.text(), &text);
        let there_and_back = frame.with_id("9007199254740993").with_id(frame.id().text());
        let rebuilt = there_and_back.with_params(frame.params().text());
        prop_assert_eq!(rebuilt.text(), text);
    }

    #[test]
    fn an_outline_reads_as_the_text_does_however_many_members_there_are(
        value in values(),
        widths in prop::array::uniform2(0..40_usize),
        is_id_last: bool,
        pretty: bool,
    ) {
        let wide = |width, value: &Value| Value::from_iter((0..width).map(|n| (format!("k{n}"), value.clone())));
        let params = json!({ "arguments": value, "more": wide(widths[0], &value), "z": wide(widths[1], &json!(1)) });
        let members = [r#""id":1"#.to_owned(), format!(r#""params":{}"#, written(&params, pretty))];
        let [first, last] = [is_id_last, !is_id_last].map(|second| &members[usize::from(second)]);
        let frame = parse(&format!(r#" {{{first},"jsonrpc":"2.0","method":"m",{last}}}"#)).unwrap();
        prop_assert_eq!(tree(frame.params()), params.clone());
        prop_assert_eq!(tree(frame.params().get("arguments").unwrap()), value);

        let sent = frame.reissued("\"long\"", frame.params().edit().remove("more"));
        let expected = json!({ "arguments": params["arguments"], "z": params["z"] });
        prop_assert_eq!((sent.id().text(), tree(sent.params())), ("\"long\"", expected.clone()));
        prop_assert_eq!(tree(parse(sent.text()).unwrap().params()), expected);
    }

    #[test]
    fn an_edit_changes_only_the_members_it_names(
        members in prop::collection::vec(("[a-d]", values()), 0..4),
        changes in prop::collection::vec(("[a-e]", prop::option::of(values())), 0..5),
        pretty: bool,
    ) {
        let mut expected = serde_json::Map::from_iter(members);
        let text = written(&Value::Object(expected.clone()), pretty);
        let mut edit = Json::new(&text).edit();
        for (key, value) in &changes {
            edit = edit.put(key, value.as_ref().map(Value::to_string));
            match value {
                Some(value) => expected.insert(key.clone(), value.clone()),
                None => expected.remove(key),
            };
        }
        let edited = edit.finish();
        prop_assert_eq!(scan::check(&edited, STRICT()).err(), None);
        prop_assert_eq!(tree(Json::new(&edited)), Value::Object(expected));
    }

    #[test]
    fn events_do_not_depend_on_line_ends_or_splits(end in "\n|\r|\r\n", size in 1..20_usize) {
        let stream = "\u{feff}id: 1\ndata:\n\n: note\nevent: x\ndata: 七\ndata:b\n\nid: 2\ndata: last";
        let mut reader = EventReader::new(64);
        let mut events = Vec::new();
        for chunk in stream.replace('\n', &end).as_bytes().chunks(size) {
            let mut chunk = Bytes::copy_from_slice(chunk);
            events.extend(std::iter::from_fn(|| reader.next(&mut chunk).unwrap()));
        }
        events.extend(reader.next(&mut { STREAM_END }).unwrap());
        let event = |name: &str, data: &str| Event { name: name.into(), data: data.into() };
        prop_assert_eq!(events, [event("x", "七\nb"), event("", "last")]);
        prop_assert_eq!(reader.last_id.as_deref(), Some("2"));
    }

    #[test]
    fn what_is_gathered_is_whole_and_takes_no_room_to_spare(
        sizes in prop::collection::vec(1..150_000_usize, 2..6),
        is_declared: bool,
    ) {
        let pieces = Vec::from_iter((0..).zip(&sizes).map(|(byte, size)| vec![byte; *size]));
        let (whole, mut gathered) = (pieces.concat(), Gathered::default());
        for piece in pieces {
            gathered.push_piece(piece.into(), if is_declared { whole.len() } else { 0 });
        }
        prop_assert_eq!(gathered.len(), whole.len());
        let joined = gathered.join();
        prop_assert!(joined.capacity() <= whole.len() + (64 << 10));
        prop_assert!(joined == whole);
    }
}

#[test]
fn frames_that_two_parsers_could_read_differently_are_refused_with_their_id() {
    let flaw = |params: &str| {
        let rejected = parse(&format!(
            r#"{{"jsonrpc":"2.0","id":7,"method":"m","params":{params}}}"#
        ))
        .unwrap_err();
        assert_eq!(rejected.id.as_deref(), Some("7"));
        rejected.flaw
    };
    assert_eq!(
        flaw(r#"{"a":[{"k":1,"\u006b":2}]}"#),
        Flaw::DuplicateKey("k".into())
    );
    assert!(matches!(flaw(r#"{"Name":"x"}"#), Flaw::Lookalike { .. }));
    assert!(matches!(
        flaw(r#"{"argumentſ":{}}"#),
        Flaw::Lookalike { .. }
    ));
    assert!(matches!(flaw(r#"{"a":"\ud83d"}"#), Flaw::LoneSurrogate(_)));
    assert_eq!(
        flaw(&format!("{}{}", "[".repeat(64), "]".repeat(64))),
        Flaw::TooDeep(64)
    );
}

#[test]
fn an_ambiguous_id_is_not_echoed() {
    for id in [r#"1,"id":2"#, "1.5", "null", "{}", r#""\x""#] {
        let rejected =
            parse(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"m"}}"#)).unwrap_err();
        assert_eq!(rejected.id, None, "{id}");
    }
}

#[test]
fn a_null_beside_a_result_is_dropped() {
    let frame = parse(r#"{"jsonrpc":"2.0","id":1,"error":null,"result":{}}"#).unwrap();
    assert_eq!(
        tree(Json::new(frame.text())),
        json!({"jsonrpc": "2.0", "id": 1, "result": {}})
    );
}
