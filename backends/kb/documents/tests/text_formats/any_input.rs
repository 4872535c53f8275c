use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::parse;

/// Pieces of every format's syntax, with `¦` between them.
const PIECES: &str = "\n¦\n¦\n\n¦ ¦    ¦\t¦\u{3000}¦a¦Word¦退货¦7¦?¦.¦,¦;¦\"¦|¦\\¦# ¦= ¦===¦----¦---\n¦```¦`¦> ¦- ¦* - \
    ¦|-|-|\n¦[a]: ¦[^a]¦<¦<table>¦</table>¦<tr>¦<td>¦<th>¦<td rowspan=3 colspan=2>¦<h1>¦<s>¦<p>¦<ol>¦<li>¦<pre>\
    ¦<div hidden>¦</div>¦<!--¦-->¦<Tab>¦</Tab>¦{/*¦*/}¦import ¦.. ¦::¦.. list-table::\n¦+--+¦== ==¦|===\n¦2.2+|\
    ¦[cols=0]\n¦[comment]\n¦////¦sep=";

fn text() -> impl Strategy<Value = String> {
    let piece = prop::sample::select(Vec::from_iter(PIECES.split('¦')));
    let times = prop_oneof![30 => Just(1), 1 => 1..600usize];
    let run = (piece, times).prop_map(|(piece, times)| piece.repeat(times));
    prop::collection::vec(run, 0..60).prop_map(|runs| runs.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_text_makes_a_parser_panic_or_a_passage_too_long(text in text()) {
        for name in ["a.md", "a.mdx", "a.html", "a.rst", "a.adoc", "a.csv", "a.py", "a.txt"] {
            match parse(name, &text) {
                Ok(document) => for passage in document.passages {
                    prop_assert!((1..=1500).contains(&passage.text.len()), "{name}");
                },
                Err(cause) => prop_assert_ne!(cause, "its parser failed", "{}", name),
            }
        }
    }
}
