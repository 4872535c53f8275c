//! With several OAuth issuers, any of them can put any subject or group in a token. So whatever
//! grants something to a subject or a group has to say whose word counts.

use crate::policy::Policy;
use crate::rules::Effect;
use crate::who::Who;
use crate::yaml::{Located, Mistake, Place, Source};

impl Policy {
    /// Each allow rule's name and `who`.
    pub fn allowed_callers(&self) -> impl Iterator<Item = (&str, &Who)> {
        let rules = self.rules.all.iter();
        let allows = rules.filter(|rule| rule.effect == Effect::Allow && !rule.shadow);
        allows.map(|rule| (&*rule.name, &rule.who))
    }

    /// Refuses a restriction on a group that callers of `issuer` can be in, and are never said to be in.
    pub fn check_denied_groups(
        &self,
        issuer: &str,
        is_left_out: impl Fn(&str) -> bool,
        help: &str,
    ) -> Result<(), Mistake> {
        let is_for_issuer =
            |who: &Who| who.issuers.is_empty() || who.issuers.iter().any(|it| it == issuer);
        let allows = self
            .rules
            .all
            .iter()
            .filter(|rule| rule.effect == Effect::Allow);
        let grants = (allows.map(|rule| (rule.place, &rule.who)))
            .chain(self.approvers().map(|by| (by.place, &by.value)))
            .filter(|(_, who)| is_for_issuer(who));
        let exceptions = grants
            .flat_map(|(place, who)| who.except.iter().map(move |set| (place, "`except`", set)));
        for (place, what, who) in self.restrictions().chain(exceptions) {
            if let Some(group) = who.groups.iter().find(|group| is_left_out(group))
                && is_for_issuer(who)
            {
                let message = format!(
                    "nobody from {issuer} has the group `{group}`, so this {what} would miss them"
                );
                return Err(self.source().mistake(place, message).help(help));
            }
        }
        Ok(())
    }

    /// The place, the kind and the `who` of each entry that holds callers back.
    fn restrictions(&self) -> impl Iterator<Item = (Place, &'static str, &Who)> {
        let denies = self
            .rules
            .all
            .iter()
            .filter(|rule| rule.effect == Effect::Deny);
        (denies.map(|it| (it.place, "deny", &it.who)))
            .chain(
                self.limits()
                    .iter()
                    .map(|it| (it.who.place, "limit", &it.who.value)),
            )
            .chain(
                self.redactions
                    .entries()
                    .iter()
                    .map(|it| (it.place, "entry", &it.who)),
            )
            .chain(self.flows().iter().map(|it| (it.place, "flow", &it.who)))
            .chain(self.checks.iter().map(|it| (it.place, "check", &it.who)))
    }

    /// The `by` of each approval.
    pub fn approvers(&self) -> impl Iterator<Item = &Located<Who>> {
        let of_tools = self.tools.all.iter().map(|entry| &entry.approval);
        let approvals = of_tools.chain(self.flows().iter().map(|flow| &flow.approval));
        approvals.flatten().map(|approval| &approval.by)
    }

    /// Refuses what more than one of the config's OAuth `issuers` could claim: an allow, the right to
    /// approve, or an exception from a restriction.
    pub fn check_issuers(&self, issuers: &[&str]) -> Result<(), Mistake> {
        // A deny that more callers match is safe, and a shadow rule decides nothing.
        let rules = || self.rules.all.iter().filter(|rule| !rule.shadow);
        let allows = rules()
            .filter(|rule| rule.effect == Effect::Allow && rule.who.trusts_any_issuer())
            .map(|rule| (rule.place, "this rule's `who`"));
        let approvers = (self.approvers())
            .filter(|by| by.trusts_any_issuer())
            .map(|by| (by.place, "this `by`"));
        let exceptions = (self.restrictions())
            .filter(|(_, _, who)| {
                who.issuers.is_empty() && who.except.iter().any(Who::trusts_any_issuer)
            })
            .map(|(place, ..)| (place, "this `except`"));
        let mut found = Vec::from_iter(allows.chain(approvers).chain(exceptions));
        found.sort_by_key(|(place, _)| place.line());
        require_issuers(self.source(), &found, issuers)?;

        // Even a deny's condition can grant something, as `!("finance" in caller.groups)` does.
        let of_rules = rules()
            .filter(|rule| rule.who.issuers.is_empty())
            .filter_map(|rule| Some((rule.place, rule.when.as_ref()?)));
        let of_approvals = (self.tools.all.iter())
            .filter_map(|entry| Some((entry.place, entry.approval.as_ref()?.when.as_ref()?)));
        let of_confirmations = (self.tools.all.iter())
            .filter_map(|entry| Some((entry.place, entry.confirm.as_ref()?.when.as_ref()?)));
        let mut conditions = of_rules.chain(of_approvals).chain(of_confirmations);
        match (issuers, conditions.find(|(_, when)| when.trusts_any_issuer)) {
            ([first, _, ..], Some((place, _))) => {
                let message = format!(
                    "this `when` reads `caller` and not its issuer, so each of the {} OAuth issuers can claim to be the callers that it means",
                    issuers.len()
                );
                let help = format!(
                    "test the issuer beside the claim, as in `(caller.issuer == \"{first}\" && \"staff\" in caller.groups)`"
                );
                Err(self.source().mistake(place, message).help(help))
            }
            _ => Ok(()),
        }
    }
}

/// `found` has the place and the name of each `who` that [trusts any issuer](Who::trusts_any_issuer).
pub fn require_issuers(
    source: Source<'_>,
    found: &[(Place, &str)],
    issuers: &[&str],
) -> Result<(), Mistake> {
    let ([(place, what), others @ ..], [first, _, ..]) = (found, issuers) else {
        return Ok(());
    };
    let message = format!(
        "{what} names no `issuers`, so each of the {} OAuth issuers can claim to be these callers",
        issuers.len()
    );
    let mut help =
        format!("add the issuers that you mean, as in `issuers: [\"{first}\", \"toolward:key\"]`");
    if !others.is_empty() {
        let lines = Vec::from_iter(others.iter().map(|(place, _)| place.line().to_string()));
        help += &format!("; also on line {}", lines.join(", "));
    }
    Err(source.mistake(*place, message).help(help))
}

impl Who {
    /// Whether it picks callers by what an issuer says of them, whichever issuer that is.
    pub fn trusts_any_issuer(&self) -> bool {
        let claims = [
            &self.subjects,
            &self.groups,
            &self.scopes,
            &self.tenants,
            &self.clients,
        ];
        self.issuers.is_empty() && claims.iter().any(|values| !values.is_empty())
    }
}
