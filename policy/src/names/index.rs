//! Finds the patterns that match a name without trying them all.

use std::collections::HashMap;

use super::{Breadth, Kind, Name, Pattern};

/// Only the policy's author chooses the keys, so the hash needn't stand up to an attacker.
pub(crate) type Lookup<K, V> = HashMap<K, V, foldhash::fast::RandomState>;

/// A value for each distinct pattern.
#[derive(Default)]
pub(crate) struct PatternIndex<T> {
    entries: Vec<(Pattern, T)>,
    positions: HashMap<Pattern, usize>,
    groups: Vec<PatternGroup>,
}

/// The patterns of one kind and breadth.
struct PatternGroup {
    kind: Kind,
    breadth: Breadth,
    by_upstream: Lookup<String, Table>,
    any_upstream: Table,
}

/// Patterns indexed by their fixed prefix or fixed suffix, whichever is longer.
#[derive(Default)]
struct Table {
    whole: Lookup<Vec<u8>, Vec<usize>>,
    prefixes: Ends,
    suffixes: Ends,
}

#[derive(Default)]
struct Ends {
    /// The distinct lengths of the keys in `filed`, shortest first.
    lengths: Vec<usize>,
    filed: Lookup<Vec<u8>, Vec<usize>>,
}

impl<T: Default> PatternIndex<T> {
    pub(crate) fn entry(&mut self, pattern: &Pattern) -> &mut T {
        let next = self.entries.len();
        let position = *self.positions.entry(pattern.clone()).or_insert(next);
        if position == next {
            self.entries.push((pattern.clone(), T::default()));
            self.table(pattern).file(pattern, position);
        }
        &mut self.entries[position].1
    }

    /// Visits the value of each matching pattern, some perhaps more than once.
    pub(crate) fn find<'a>(&'a self, name: &Name, mut visit: impl FnMut(&'a T)) {
        for group in self.groups.iter().filter(|group| group.kind == name.kind) {
            for table in group
                .by_upstream
                .get(name.upstream)
                .into_iter()
                .chain([&group.any_upstream])
            {
                for spelling in name.spellings(group.breadth) {
                    table.candidates(spelling.as_bytes(), |position| {
                        let (pattern, value) = &self.entries[position];
                        if pattern.matches(name) {
                            visit(value);
                        }
                    });
                }
            }
        }
    }

    fn table(&mut self, pattern: &Pattern) -> &mut Table {
        let Pattern { kind, breadth, .. } = *pattern;
        let found = self
            .groups
            .iter()
            .position(|group| (group.kind, group.breadth) == (kind, breadth));
        let position = found.unwrap_or_else(|| {
            let (by_upstream, any_upstream) = Default::default();
            self.groups.push(PatternGroup {
                kind,
                breadth,
                by_upstream,
                any_upstream,
            });
            self.groups.len() - 1
        });
        let group = &mut self.groups[position];
        match pattern.upstream.literal() {
            Some(upstream) => group.by_upstream.entry(upstream.to_owned()).or_default(),
            None => &mut group.any_upstream,
        }
    }
}

impl Table {
    fn file(&mut self, pattern: &Pattern, position: usize) {
        let (prefix, suffix) = (pattern.name.prefix(), pattern.name.suffix());
        match pattern.name.literal() {
            Some(whole) => self.whole.entry(whole.into()).or_default().push(position),
            None if prefix.len() >= suffix.len() => self.prefixes.file(prefix, position),
            None => self.suffixes.file(suffix, position),
        }
    }

    fn candidates(&self, name: &[u8], mut visit: impl FnMut(usize)) {
        let mut look = |filed: &Lookup<Vec<u8>, Vec<usize>>, key: &[u8]| {
            if let Some(positions) = filed.get(key) {
                positions.iter().copied().for_each(&mut visit);
            }
        };
        look(&self.whole, name);
        for len in self.prefixes.up_to(name.len()) {
            look(&self.prefixes.filed, &name[..len]);
        }
        for len in self.suffixes.up_to(name.len()) {
            look(&self.suffixes.filed, &name[name.len() - len..]);
        }
    }
}

impl Ends {
    fn file(&mut self, end: &str, position: usize) {
        if let Err(place) = self.lengths.binary_search(&end.len()) {
            self.lengths.insert(place, end.len());
        }
        self.filed.entry(end.into()).or_default().push(position);
    }

    fn up_to(&self, longest: usize) -> impl Iterator<Item = usize> {
        (self.lengths.iter().copied()).take_while(move |len| *len <= longest)
    }
}
