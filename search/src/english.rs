//! What a search needs to know of the language of requests.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use crate::term::Term;

/// Requests are full of these words and descriptions aren't, so their rarity would mislead. Words
/// that tell two tools apart, such as `on`, `off`, `up` and `all`, are not among them.
const STOP_WORDS: &str = "
    a an the this that these those some any such there here
    i me my mine myself we us our ours you your yours he him his she her it its they them their
    am is are was were be been being do does did have has had having
    can could may might must shall should will would
    what which who whom whose when where why how
    and or but if so as than then because while also just very too really
    of to for with at by from in into about
    s t d m ll re ve don
    please kindly thanks thank hi hello hey want wants need needs like
";

/// The words that tools' authors choose between for one operation or one thing.
const SYNONYMS: &[&str] = &[
    "create add make new insert",
    "delete remove erase drop destroy",
    "update edit modify change",
    "get fetch retrieve read show",
    "list show enumerate",
    "search find lookup query",
    "run execute",
    "start launch begin",
    "stop halt terminate kill",
    "write save store",
    "calculate compute",
    "folder directory dir",
    "image picture photo",
    "database db",
    "email mail",
];

/// `word` is in lower case.
pub fn is_stop_word(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> =
        LazyLock::new(|| STOP_WORDS.split_whitespace().collect());
    WORDS.contains(word)
}

pub(crate) fn synonyms(stem: Term) -> &'static [Term] {
    static BY_STEM: LazyLock<HashMap<Term, Vec<Term>>> = LazyLock::new(|| {
        let mut by_stem = HashMap::<_, Vec<_>>::new();
        for group in SYNONYMS {
            let stems = Vec::from_iter(group.split(' ').map(Term::stem));
            for &stem in &stems {
                let others = stems.iter().filter(|&&other| other != stem);
                by_stem.entry(stem).or_default().extend(others);
            }
        }
        by_stem
    });
    BY_STEM.get(&stem).map_or(&[], Vec::as_slice)
}
