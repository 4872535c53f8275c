//! Refuses a schema that is small as text but vast once its references are followed, and
//! tells what explaining a fault may cost.

use serde_json::Value;

use super::referred;

pub(super) const MOST_VALUES: usize = 500_000;
const DEEPEST: usize = 200;
/// References by `$anchor` or `$id` aren't followed here, and each could double the work.
const MOST_UNFOLLOWED: usize = 12;

/// To explain a fault, the validator gathers the errors of every branch of every choice. Where a
/// schema refers to itself, the errors multiply at each level of the arguments.
#[derive(Clone, Copy, Default)]
pub(super) struct Choices {
    branches: usize,
    recursive: bool,
}

impl Choices {
    pub(super) fn most_errors(self, (parts, depth): (usize, u32)) -> usize {
        let levels = if self.recursive { depth } else { 1 };
        parts.saturating_mul(self.branches.max(1).saturating_pow(levels))
    }
}

pub(super) fn check(root: &Value, most_values: usize) -> Result<Choices, String> {
    let mut weigher = Weigher {
        root,
        within: vec![root],
        values: 0,
        most_values,
        unfollowed: 0,
        choices: Choices::default(),
    };
    weigher
        .add(root, 0)
        .map(|()| weigher.choices)
        .ok_or_else(|| "its references expand too far".to_owned())
}

struct Weigher<'a> {
    root: &'a Value,
    /// The references being followed, so that a recursive reference counts once.
    within: Vec<&'a Value>,
    values: usize,
    most_values: usize,
    unfollowed: usize,
    choices: Choices,
}

impl<'a> Weigher<'a> {
    fn add(&mut self, value: &'a Value, depth: usize) -> Option<()> {
        self.values += 1;
        let choices = ["anyOf", "oneOf"].map(|key| value[key].as_array().map_or(0, Vec::len));
        self.choices.branches += choices.iter().sum::<usize>();
        if let Some(target) = referred(self.root, value) {
            if !self.within.iter().any(|open| std::ptr::eq(*open, target)) {
                self.within.push(target);
                self.add(target, depth + 1)?;
                self.within.pop();
            } else {
                self.choices.recursive = true;
            }
        } else if ["$ref", "$dynamicRef"]
            .iter()
            .any(|key| value[key].is_string())
        {
            self.unfollowed += 1;
            self.choices.recursive = true;
        }
        if self.values > self.most_values || depth > DEEPEST || self.unfollowed > MOST_UNFOLLOWED {
            return None;
        }
        let members = value
            .as_object()
            .into_iter()
            .flat_map(|object| object.values());
        let items = value.as_array().into_iter().flatten();
        members
            .chain(items)
            .try_for_each(|part| self.add(part, depth + 1))
    }
}
