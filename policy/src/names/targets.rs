//! The tools, resources and prompts to which a `redact` entry or a check is narrowed.

use super::{Breadth, Kind, Name, Pattern, Target};
use crate::document::{Context, Text};
use crate::yaml::{Located, Mistake};

/// With no pattern, it covers everything.
#[derive(Clone)]
pub(crate) struct Targets(pub(crate) Vec<Located<Pattern>>);

impl Targets {
    pub(crate) fn compile(
        [tools, resources, prompts]: [&[Text]; 3],
        context: &Context,
    ) -> Result<Self, Mistake> {
        let mut patterns = Vec::new();
        for (kind, texts) in [
            (Kind::Tool, tools),
            (Kind::Resource, resources),
            (Kind::Prompt, prompts),
        ] {
            patterns.extend(Pattern::compile_all(texts, kind, Breadth::Broad, context)?);
        }
        Ok(Self(patterns))
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.0.is_empty()
    }

    /// A URI that can't be parsed might name any resource, so it is covered.
    pub(crate) fn covers(&self, target: Target) -> bool {
        self.is_everything()
            || any_names(&self.0, target)
            || target.kind == Kind::Resource && Name::new(target).is_err()
    }
}

/// A completion names a template, which counts if any of its URIs would.
pub(crate) fn any_names(patterns: &[Located<Pattern>], target: Target) -> bool {
    let expands = || {
        Pattern::of_template(target.upstream, target.name, Breadth::Broad)
            .is_some_and(|template| patterns.iter().any(|pattern| pattern.overlaps(&template)))
    };
    Name::new(target).is_ok_and(|name| patterns.iter().any(|pattern| pattern.matches(&name)))
        || target.kind == Kind::Resource && target.name.contains('{') && expands()
}
