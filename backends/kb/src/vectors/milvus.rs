//! Documents' vectors in Milvus.
//!
//! A second collection lists the documents whose rows are all there, each with the time until which
//! some server claims it. Servers may see different files at one moment. So one that sees a file
//! vanish only shortens the claim, and any server that still has the file renews it in time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, RwLock};

use super::VectorStore;
use super::chunks::Rows;
use super::milvus_rows::{DocumentId, MilvusRows, Passages};
use crate::base::{Base, Place};
use crate::disk::digest;
use crate::index::Key;
use crate::index::keywords::Indexed;
use crate::milvus::{Collection, Column, Field, MAX_ROWS, Milvus, one_of};
use crate::models::Models;

const FIELDS: &[Field] = &[Field::Text("id", 128), Field::Number("expires")];
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A claim is renewed once it has less than this left.
const RENEW_WITHIN: SignedDuration = SignedDuration::from_hours(6 * 24);
/// What is left of the claim of a file that vanished: time for a few of [`RECHECK`].
const GRACE: SignedDuration = SignedDuration::from_mins(15);
/// How often a server renews its claims, and checks that Milvus still has all that it had.
const RECHECK: Duration = Duration::from_secs(300);
const IDS_PER_FILTER: usize = 1000;
/// More than a passage has on average, and more than nearly any has.
const USUAL_ROWS: usize = 4;
const MOST_ROWS: usize = 16;
const MAX_SEARCHES: usize = 4;

pub(super) struct MilvusVectors {
    rows: MilvusRows,
    documents: Collection,
    /// The digests of the documents that are known to be there, by scope.
    held: RwLock<HashMap<String, HashSet<String>>>,
    checked: Mutex<Option<Instant>>,
}

fn scope(base: &Base) -> String {
    digest(["knowledge base", &base.id])
}

fn id(scope: &str, file: &Indexed) -> DocumentId {
    DocumentId {
        scope: scope.to_owned(),
        digest: file.digest.clone(),
    }
}

fn ids(documents: &[DocumentId]) -> String {
    one_of("id", documents.iter().map(DocumentId::to_string))
}

fn from_now(time: SignedDuration) -> i64 {
    Timestamp::now().as_second() + time.as_secs()
}

impl MilvusVectors {
    pub(super) fn new(milvus: &Arc<Milvus>, models: &Models) -> Self {
        let name = format!("documents_v1_{}", models.fingerprint);
        Self {
            rows: MilvusRows::new(milvus, models),
            documents: Collection::new(milvus, &name, FIELDS, None),
            held: RwLock::default(),
            checked: Mutex::default(),
        }
    }

    fn listed(&self, filter: String) -> Result<Vec<DocumentId>> {
        let rows = self.documents.query(filter, ["id"])?;
        Ok(rows
            .iter()
            .filter_map(|[id]| DocumentId::parse(id))
            .collect())
    }

    fn claim(&self, documents: &[DocumentId], time: SignedDuration) -> Result<()> {
        let ids = documents.iter().map(DocumentId::to_string).collect();
        let expires = vec![from_now(time); documents.len()];
        self.documents
            .upsert(vec![Column::Text(ids), Column::Number(expires)], None)
    }

    fn set_held(&self, documents: &[DocumentId], is_held: impl Fn(&DocumentId) -> bool) {
        let mut held = self.held.write();
        for document in documents {
            let digests = held.entry(document.scope.clone()).or_default();
            match is_held(document) {
                true => digests.insert(document.digest.clone()),
                false => digests.remove(&document.digest),
            };
        }
    }

    fn is_held(&self, document: &DocumentId) -> bool {
        let held = self.held.read();
        (held.get(&document.scope)).is_some_and(|digests| digests.contains(&document.digest))
    }

    /// Asks Milvus which of these it has.
    fn check(&self, documents: &[DocumentId]) -> Result<()> {
        for batch in documents.chunks(IDS_PER_FILTER) {
            let listed = HashSet::<_>::from_iter(self.listed(ids(batch))?);
            self.set_held(batch, |document| listed.contains(document));
        }
        Ok(())
    }

    fn delete(&self, documents: &[DocumentId]) -> Result<()> {
        for batch in documents.chunks(IDS_PER_FILTER) {
            self.rows.delete(batch)?;
            self.documents.delete(ids(batch))?;
            self.set_held(batch, |_| false);
        }
        Ok(())
    }

    fn renew_claims(&self, documents: &[DocumentId]) -> Result<()> {
        let expiring = |time| format!("expires < {}", from_now(time));
        for batch in documents.chunks(IDS_PER_FILTER) {
            let filter = format!("{} and {}", ids(batch), expiring(RENEW_WITHIN));
            self.claim(&self.listed(filter)?, WEEK)?;
        }
        self.delete(&self.listed(expiring(SignedDuration::ZERO))?)
    }

    /// Searches again, without them, if documents that this server doesn't have took up places.
    fn nearest_known(
        &self,
        scopes: &[String],
        question: &[f32],
        limit: usize,
        is_known: impl Fn(&DocumentId) -> bool,
    ) -> Result<Passages> {
        let (mut unknown, mut found) = (BTreeSet::new(), Passages::new());
        for _ in 0..MAX_SEARCHES {
            let filter =
                (!unknown.is_empty()).then(|| format!("not ({})", one_of("document", &unknown)));
            found = self
                .rows
                .search(scopes, filter, question, limit * USUAL_ROWS)?;
            let before = found.len();
            let others = found.extract_if(.., |(document, _), _| !is_known(document));
            unknown.extend(others.map(|((document, _), _)| document.to_string()));
            if found.len() == before || found.len() >= limit {
                break;
            }
        }
        Ok(found)
    }
}

impl VectorStore for MilvusVectors {
    fn waiting<'a>(&self, base: &'a Base) -> Vec<&'a Indexed> {
        let held = self.held.read();
        let digests = held.get(&scope(base));
        let is_held = |file: &Indexed| digests.is_some_and(|all| all.contains(&file.digest));
        base.files_with_text()
            .filter(|file| !is_held(file))
            .collect()
    }

    fn look_up(&self, bases: &[Arc<Base>]) -> Result<()> {
        let is_due = self.checked.lock().is_none_or(|at| at.elapsed() > RECHECK);
        let mut documents = Vec::new();
        for base in bases {
            let scope = scope(base);
            let files = match is_due {
                true => base.files_with_text().collect(),
                false => self.waiting(base),
            };
            documents.extend(files.into_iter().map(|file| id(&scope, file)));
        }
        self.check(&documents)?;
        if is_due {
            self.renew_claims(&documents)?;
            *self.checked.lock() = Some(Instant::now());
        }
        Ok(())
    }

    fn insert(&self, base: &Base, file: &Indexed, rows: Rows) -> Result<bool> {
        let document = [id(&scope(base), file)];
        self.check(&document)?;
        if self.is_held(&document[0]) {
            return Ok(false);
        }
        self.rows.insert(&document[0], rows)?;
        self.claim(&document, WEEK)?;
        self.set_held(&document, |_| true);
        Ok(true)
    }

    fn sweep(&self, bases: &[Arc<Base>]) -> Result<()> {
        let by_scope: HashMap<_, _> = bases.iter().map(|base| (scope(base), base)).collect();
        let mut gone = Vec::new();
        for (scope, digests) in self.held.read().iter() {
            let base = by_scope.get(scope);
            let is_gone =
                |digest: &&String| base.is_none_or(|base| base.index.copies(digest).is_empty());
            gone.extend(digests.iter().filter(is_gone).map(|digest| DocumentId {
                scope: scope.clone(),
                digest: digest.clone(),
            }));
        }
        for batch in gone.chunks(IDS_PER_FILTER) {
            // One that another server has deleted must not be listed again.
            self.claim(&self.listed(ids(batch))?, GRACE)?;
            self.set_held(batch, |_| false);
        }
        Ok(())
    }

    /// One search finds the nearest rows, and a second gets every row of their passages.
    fn nearest(
        &self,
        bases: &[Arc<Base>],
        question: &[f32],
        limit: usize,
        also: &[Place],
    ) -> Result<Vec<(Place, f32)>> {
        if bases.is_empty() {
            return Ok(Vec::new());
        }
        let scopes: Vec<_> = bases.iter().map(|base| scope(base)).collect();
        let copies = |document: &DocumentId| {
            let base = scopes.iter().position(|scope| *scope == document.scope)?;
            let copies = bases[base].index.copies(&document.digest);
            (!copies.is_empty()).then_some((base, copies))
        };
        let nearest = self.nearest_known(&scopes, question, limit, |id| copies(id).is_some())?;
        let mut wanted: BTreeSet<_> = nearest.into_keys().collect();
        if wanted.is_empty() {
            // Milvus may have been emptied.
            let mut held = self.held.write();
            scopes.iter().for_each(|scope| drop(held.remove(scope)));
            return Ok(Vec::new());
        }
        for Place { base, key } in also {
            let (_, file) = bases[*base].index.file(*key)?;
            wanted.insert((id(&scopes[*base], file), key.passage));
        }
        let names = wanted
            .iter()
            .map(|(document, passage)| format!("{document}:{passage}"));
        let (filter, rows) = (one_of("passage", names), wanted.len() * MOST_ROWS);
        let found = self
            .rows
            .search(&scopes, Some(filter), question, rows.min(MAX_ROWS))?;

        // A server may have deleted a document's rows while this one couldn't renew its claim.
        let missing = wanted
            .into_iter()
            .filter(|passage| !found.contains_key(passage));
        let missing = missing
            .map(|(document, _)| document)
            .filter(|id| self.is_held(id));
        self.delete(&Vec::from_iter(BTreeSet::from_iter(missing)))?;

        let mut places = Vec::new();
        for ((document, passage), cosines) in found {
            let (base, copies) = copies(&document).unwrap_or_default();
            let passages = |id| {
                bases[base]
                    .index
                    .file(Key {
                        document: id,
                        passage,
                    })
                    .map_or(0, |(_, file)| file.passages)
            };
            let copies = copies.iter().filter(|&&id| passage < passages(id));
            places.extend(copies.map(|&document| {
                let key = Key { document, passage };
                (Place { base, key }, cosines.mean())
            }));
        }
        Ok(places)
    }
}
