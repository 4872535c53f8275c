//! Telling a list that is empty from one that no upstream would give.

use std::sync::Arc;

use toolward_protocol::{Fault, ListKind, Refusal};

use super::{Catalog, ClientContext};

impl Catalog {
    /// If none of the client's upstreams has given this list, and one of them refused it or answered
    /// with something else: that upstream and its failure. An upstream that can't be reached, or is
    /// still starting, is only left out.
    pub(crate) fn why_unlisted(
        &self,
        client: &ClientContext,
        kind: ListKind,
    ) -> Option<(Arc<str>, Refusal)> {
        let mut first = None;
        for cache in (self.caches.iter()).filter(|cache| self.reaches(client, cache)) {
            let upstream_client = self.upstream_client(client, &cache.upstream);
            let stands_in = cache.list_stand_in(&upstream_client, kind).is_some();
            match cache.last_outcome(&upstream_client, kind) {
                _ if stands_in => return None,
                Some(Ok(())) => return None,
                Some(Err(
                    refusal @ (Refusal::Status(_)
                    | Refusal::Unavailable {
                        fault: Fault::Unusable,
                        ..
                    }),
                )) => first = first.or(Some((cache.upstream.name().clone(), refusal))),
                Some(Err(_)) | None => {}
            }
        }
        first
    }
}
