//! BM25 over several knowledge bases as if they were one.
//!
//! A term's rarity is counted over the searched bases alone. If it were counted over all bases, a
//! score would tell a caller which words another tenant's documents hold.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use tantivy::collector::TopDocs;
use tantivy::query::{Bm25StatisticsProvider, BooleanQuery, ConstScoreQuery, Query, TermSetQuery};
use tantivy::schema::Field;
use tantivy::{Searcher, Term};
use toolward_search::rarity;

use super::Key;
use super::keywords::{FIELDS, KEY, KeywordIndex};
use super::terms::{field_terms, question_terms};
use crate::Filters;

/// One question's terms, weighed.
pub(crate) struct Ranking<'a> {
    corpus: Corpus<'a>,
    terms: Vec<Term>,
    /// What a passage of average length scores if it has each term once. Terms that no passage
    /// has count too, so a question in another language scores low everywhere.
    full_match: f32,
}

impl<'a> Ranking<'a> {
    pub(crate) fn new(
        question: &str,
        indexes: impl Iterator<Item = &'a KeywordIndex>,
    ) -> Result<Self> {
        let corpus = Corpus(indexes.map(|index| &index.searcher).collect());
        let total = corpus.total_num_docs()?;
        let (mut present, mut full_match) = (Vec::new(), 0.0);
        for text in BTreeSet::from_iter(question_terms(question)) {
            let term = Term::from_field_text(FIELDS.terms, &text);
            let holders = corpus.doc_freq(&term)?;
            full_match += rarity(holders, total);
            if holders > 0 {
                present.push(term);
            }
        }
        Ok(Self {
            corpus,
            terms: present,
            full_match,
        })
    }

    /// The best passages whose front matter passes the filters. A full match scores about 1.
    pub(crate) fn best(
        &self,
        index: &KeywordIndex,
        filters: &Filters,
        limit: usize,
    ) -> Result<Vec<(Key, f32)>> {
        let conditions = filters.iter().map(|(name, wanted)| {
            let values = field_terms(name, wanted);
            values
                .iter()
                .map(|value| Term::from_field_text(FIELDS.front_matter, value))
                .collect()
        });
        self.run(index, conditions.collect(), limit)
    }

    /// The scores of the passages in `keys` that have any of the question's terms.
    pub(crate) fn among(&self, index: &KeywordIndex, keys: &[Key]) -> Result<Vec<(Key, f32)>> {
        let wanted = keys
            .iter()
            .map(|&key| Term::from_field_u64(FIELDS.key, key.into()));
        self.run(index, vec![wanted.collect()], keys.len())
    }

    /// A passage must have a term from each of the `conditions`.
    fn run(
        &self,
        index: &KeywordIndex,
        conditions: Vec<Vec<Term>>,
        limit: usize,
    ) -> Result<Vec<(Key, f32)>> {
        if self.terms.is_empty() || limit == 0 {
            return Ok(Vec::new());
        }
        let mut query: Box<dyn Query> =
            Box::new(BooleanQuery::new_multiterms_query(self.terms.clone()));
        for any_of in conditions {
            let condition = ConstScoreQuery::new(Box::new(TermSetQuery::new(any_of)), 0.0);
            query = Box::new(BooleanQuery::intersection(vec![query, Box::new(condition)]));
        }
        let top = TopDocs::with_limit(limit).order_by_score();
        let found = index
            .searcher
            .search_with_statistics_provider(&query, &top, &self.corpus)?;
        let segments = index.searcher.segment_readers().iter();
        let keys = segments
            .map(|segment| segment.fast_fields().u64(KEY))
            .collect::<Result<Vec<_>, _>>()?;
        found
            .into_iter()
            .map(|(score, address)| {
                let key = keys
                    .get(address.segment_ord as usize)
                    .and_then(|keys| keys.first(address.doc_id));
                Ok((
                    key.context("a passage has no key")?.into(),
                    score / self.full_match,
                ))
            })
            .collect()
    }
}

struct Corpus<'a>(Vec<&'a Searcher>);

impl Bm25StatisticsProvider for Corpus<'_> {
    fn total_num_tokens(&self, field: Field) -> tantivy::Result<u64> {
        self.0.iter().map(|base| base.total_num_tokens(field)).sum()
    }

    fn total_num_docs(&self) -> tantivy::Result<u64> {
        self.0.iter().map(|base| base.total_num_docs()).sum()
    }

    fn doc_freq(&self, term: &Term) -> tantivy::Result<u64> {
        self.0.iter().map(|base| base.doc_freq(term)).sum()
    }
}
