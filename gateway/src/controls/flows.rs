//! Flows: what a caller has read restricts what it may do next.
//!
//! The mark is on the caller, not on a session, so connecting again doesn't shed it.

use toolward_policy::{Caller, Flow, Policy, Target};

use crate::store::{Change, Expect, Keyring, Millis, Space, Store, StoreError, StoredValue, Write};

pub(crate) struct Flows {
    store: Store,
    keyring: Keyring,
}

impl Flows {
    pub(crate) fn new(store: Store, keyring: Keyring) -> Self {
        Self { store, keyring }
    }

    /// The flows that guard `target` and have marked the caller.
    pub(crate) async fn marks<'p>(
        &self,
        policy: &'p Policy,
        caller: &Caller,
        target: Target<'_>,
    ) -> Result<Vec<&'p Flow>, StoreError> {
        let mut marks = Vec::new();
        for flow in policy.flows() {
            if flow.guards(target)
                && (self
                    .store
                    .get(Space::Flows, &self.key(flow, caller))
                    .await?)
                    .is_some()
            {
                marks.push(flow);
            }
        }
        Ok(marks)
    }

    /// Marks the caller for each of `flows`, from now.
    pub(crate) async fn mark(&self, flows: &[&Flow], caller: &Caller) -> Result<(), StoreError> {
        let mark = |flow: &&Flow| Change {
            space: Space::Flows,
            key: self.key(flow, caller),
            expect: Expect::Anything,
            write: Write::Put(StoredValue {
                owner: caller.id(),
                value: String::new(),
                expires: Millis::after(flow.lasts),
            }),
        };
        if !flows.is_empty() {
            self.store.commit(flows.iter().map(mark).collect()).await?;
        }
        Ok(())
    }

    fn key(&self, flow: &Flow, caller: &Caller) -> String {
        self.keyring.digest("flow", &[&flow.name, &caller.id()])
    }
}
