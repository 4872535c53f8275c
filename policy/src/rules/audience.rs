//! Finds, among the rules that share a pattern, those that might name a caller.

use crate::caller::Caller;
use crate::names::Lookup;
use crate::who::Who;

/// Each rule is indexed by the most selective field of its `who`, but never by scopes: a rule also
/// matters to a caller who lacks its scopes.
#[derive(Default)]
pub(super) struct Audience {
    /// By subject, client, tenant and group.
    filed: [Lookup<String, Vec<usize>>; 4],
    others: Vec<usize>,
}

impl Audience {
    pub(super) fn add(&mut self, who: &Who, rule: usize) {
        let fields = [&who.subjects, &who.clients, &who.tenants, &who.groups];
        match self
            .filed
            .iter_mut()
            .zip(fields)
            .find(|(_, values)| !values.is_empty())
        {
            Some((filed, values)) => {
                for value in values {
                    filed.entry(value.clone()).or_default().push(rule);
                }
            }
            None => self.others.push(rule),
        }
    }

    pub(super) fn find(&self, caller: &Caller, rules: &mut Vec<usize>) {
        let subject = std::slice::from_ref(&caller.subject);
        let fields = [
            subject,
            caller.client.as_slice(),
            caller.tenant.as_slice(),
            &caller.groups,
        ];
        for (filed, values) in self.filed.iter().zip(fields) {
            for found in values.iter().filter_map(|value| filed.get(value)) {
                rules.extend(found);
            }
        }
        rules.extend(&self.others);
    }
}
