//! What upstreams offer: their lists and their instructions.
//!
//! The catalog applies pins and `redact` to these once for each policy, not for each request, and
//! gives a client only what the policy lists for it.

use toolward_policy::{Policy, Target};
use toolward_protocol::{Features, Frame, ListKind, Refusal};

use super::output::{Output, Recording};
use crate::audit::Record;
use crate::catalog::{ClientContext, Shown};

pub(in crate::pipeline) struct List<'a> {
    kind: ListKind,
    /// The request's id, as JSON text.
    id: &'a str,
    definitions: Vec<&'a str>,
}

/// The result of a handshake.
pub(in crate::pipeline) struct Instructions {
    pub(in crate::pipeline) features: Features,
    pub(in crate::pipeline) text: Option<String>,
}

impl<'a> List<'a> {
    pub(in crate::pipeline) fn new(
        kind: ListKind,
        id: &'a str,
        shown: &'a [Shown],
        client: &ClientContext,
    ) -> Self {
        let definitions = shown.iter().map(|shown| shown.definition(&client.dialect));
        Self {
            kind,
            id,
            definitions: definitions.collect(),
        }
    }

    pub(in crate::pipeline) fn size(&self) -> usize {
        self.definitions
            .iter()
            .map(|definition| definition.len())
            .sum()
    }
}

impl Output for List<'_> {
    type Filtered = Frame;

    fn source(&self) -> Option<Target<'_>> {
        None
    }

    fn uncharged_size(&self) -> usize {
        self.size()
    }

    fn recording(&self) -> Recording {
        Recording::Findings
    }

    fn filter(self, _: &Policy, _: &ClientContext, _: &mut Record) -> Result<Frame, Refusal> {
        Ok(Frame::listing(
            self.id,
            self.kind.field(),
            &self.definitions,
        ))
    }
}

impl Output for Instructions {
    type Filtered = String;

    fn source(&self) -> Option<Target<'_>> {
        None
    }

    fn uncharged_size(&self) -> usize {
        self.text.as_ref().map_or(0, String::len)
    }

    fn recording(&self) -> Recording {
        Recording::Findings
    }

    fn filter(self, _: &Policy, client: &ClientContext, _: &mut Record) -> Result<String, Refusal> {
        Ok(client.dialect.greeting(self.features, self.text.as_deref()))
    }
}
