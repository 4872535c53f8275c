//! `toolward explain`: what the policy says to one request, and why.

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::time::SystemTime;

use miette::{IntoDiagnostic, bail};
use serde_json::json;
use serde_json::value::RawValue;
use toolward_policy::{
    Caller, Case, Claims, Evidence, Flow, Forecast, Kind, Note, Outcome as Answer, Phase, Target,
    closest,
};

use toolward_protocol::Json;

use super::output::{note, print, print_json, table};
use super::{Global, Outcome};
use crate::config::{self, Config, Loaded, Lock};
use crate::text::printable;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    caller: Described,
    /// A tool as its upstream names it, or a resource as UPSTREAM/URI
    #[arg(value_name = "UPSTREAM/TOOL", value_parser = path)]
    target: (String, String),
    /// The call's arguments
    #[arg(value_name = "ARGS_JSON", default_value = "{}", value_parser = object)]
    arguments: String,
    /// What the name is [default: a resource if it has a colon, or else a tool]
    #[arg(long, value_parser = kind, value_name = "tool|resource|prompt|ask")]
    kind: Option<Kind>,
    /// Something that the caller has just used, for flows
    #[arg(long, value_name = "UPSTREAM/NAME", value_parser = path)]
    after: Vec<(String, String)>,
    /// The tool's annotations, for conditions that read them [default: those in the lock file]
    #[arg(long, value_name = "JSON", value_parser = object)]
    annotations: Option<String>,
    /// The time of the call [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<jiff::Timestamp>,
}

#[derive(clap::Args)]
struct Described {
    /// The caller. If it has a key, the options below add to what the key says
    #[arg(long = "as", value_name = "SUBJECT")]
    subject: String,
    /// A group that the caller is in
    #[arg(long, value_delimiter = ',')]
    group: Vec<String>,
    /// A scope that the caller has
    #[arg(long, value_delimiter = ',')]
    scope: Vec<String>,
    /// The caller's tenant
    #[arg(long)]
    tenant: Option<String>,
    /// The OAuth client that it calls through
    #[arg(long)]
    client: Option<String>,
    /// The OAuth issuer that it signs in with [default: an API key]
    #[arg(long)]
    issuer: Option<String>,
    /// Its token's other claims, for conditions that read them
    #[arg(long, value_name = "JSON", value_parser = object)]
    claims: Option<String>,
}

pub(super) fn run(args: Args, global: &Global) -> Outcome {
    let Loaded {
        config,
        policy,
        lock,
        ..
    } = config::load(&global.config)?;
    let caller = args.caller.resolve(&config);
    let target = resolve(&args.target, args.kind, &config)?;
    let used = args
        .after
        .iter()
        .map(|path| resolve(path, None, &config))
        .collect::<Result<Vec<_>, _>>()?;
    let marks: Vec<&Flow> = policy
        .flows()
        .iter()
        .filter(|flow| used.iter().any(|used| flow.starts(*used)))
        .collect();
    let definition = args
        .annotations
        .map(|annotations| format!(r#"{{"annotations":{annotations}}}"#))
        .or_else(|| pinned(lock.as_ref()?, target));
    let case = Case {
        caller: &caller,
        target,
        arguments: Evidence::Exact(&args.arguments),
        definition: definition.as_deref(),
        now: Some(
            args.at
                .map_or(Ok(SystemTime::now()), SystemTime::try_from)
                .into_diagnostic()?,
        ),
        marks: &marks,
    };
    let (forecast, notes) = (policy.forecast(&case), policy.explain(&case));
    let listed = policy.lists(&caller, target, case.definition);
    // A service hears only of what the rules let through.
    let asked =
        [Phase::Arguments, Phase::Results].map(|phase| policy.checks_on(phase, &caller, target));
    let asked = asked
        .iter()
        .flatten()
        .filter(|_| forecast.outcome <= Answer::Approval);
    let checks = BTreeSet::from_iter(asked.map(|check| &*check.name));
    let file = config::shown(&config.policy_file);
    if global.json {
        print_json(&json!({
            "decision": forecast.outcome.decision(),
            "outcome": forecast.outcome,
            "listed": listed,
            "rule": forecast.rule,
            "message": forecast.message,
            "shadow": forecast.shadow,
            "confirm": forecast.confirm,
            "checks": checks,
            "caller": caller,
            "kind": target.kind,
            "target": target.to_string(),
            "file": file,
            "policyDigest": policy.digest(),
            "entries": notes,
        }))?;
    } else {
        report(&case, &forecast, &checks, notes, &file)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn report(
    case: &Case,
    forecast: &Forecast,
    checks: &BTreeSet<&str>,
    notes: Vec<Note>,
    file: &str,
) -> miette::Result<()> {
    let by = forecast
        .rule
        .as_ref()
        .map_or(": no rule lets it through".into(), |rule| {
            format!(", by {rule}")
        });
    let headline = match forecast.outcome {
        Answer::Allow => format!("allow{by}"),
        Answer::Confirm => "confirm: the caller has to agree first".into(),
        Answer::Approval if forecast.confirm => {
            "approval: the caller has to confirm, and then a person has to agree".into()
        }
        Answer::Approval => "approval: a person has to agree first".into(),
        Answer::Deny if forecast.rule.is_none() && forecast.message.is_some() => "deny".into(),
        Answer::Deny | Answer::StepUp => format!("deny{by}"),
        Answer::Hidden => format!("deny{by}; it is not listed for this caller"),
        Answer::Unknown => {
            "unknown: it depends on the tool's annotations, so pass --annotations".into()
        }
    };
    print(printable(&headline))?;
    print(printable(&format!("  request  {}", case.target)))?;
    print(printable(&format!("  caller   {}", json!(case.caller))))?;
    if let Some(message) = &forecast.message {
        print(printable(&format!("  message  {message}")))?;
    }
    if !checks.is_empty() {
        let names = Vec::from_iter(checks.iter().copied()).join(", ");
        print(printable(&format!(
            "  checks   {names}: not asked here, so the answer may differ"
        )))?;
    }
    if notes.is_empty() {
        return print(format!("\nNothing in {file} names it."));
    }
    let rows = notes
        .into_iter()
        .map(|note| [format!("{file}:{}", note.line), note.entry, note.finding]);
    print(format!("\n{}", table(["WHERE", "ENTRY", "FINDING"], rows)))
}

/// The tool's definition, if the lock file has it with only one set of annotations.
fn pinned(lock: &Lock, target: Target) -> Option<String> {
    let tools = lock
        .upstreams
        .get(target.upstream)
        .filter(|_| target.kind == Kind::Tool)?;
    let tools = tools.tools.iter().map(|tool| Json::new(tool.get()));
    let mut named = tools.filter(|tool| tool.string("name").as_deref() == Some(target.name));
    let (first, hints) = (named.next()?, |tool: Json| {
        tool.object("annotations").canonical()
    });
    named
        .all(|other| hints(other) == hints(first))
        .then(|| first.text().to_owned())
}

impl Described {
    fn resolve(self, config: &Config) -> Caller {
        let known = config.caller(&self.subject).filter(|known| {
            self.issuer
                .as_ref()
                .is_none_or(|issuer| *issuer == known.issuer)
        });
        if known.is_none()
            && self.group.is_empty()
            && self.scope.is_empty()
            && self.tenant.is_none()
        {
            note(printable(&format!(
                "{} has no key. Describe the caller with --issuer, --group, --scope and --tenant.",
                self.subject
            )));
        }
        let issuer = self.issuer.unwrap_or_else(|| Caller::KEY_ISSUER.into());
        let base = known.map_or(
            Caller {
                subject: self.subject,
                issuer,
                ..Caller::default()
            },
            |known| (*known).clone(),
        );
        Caller {
            tenant: self.tenant.or(base.tenant),
            client: self.client.or(base.client),
            groups: [base.groups, self.group].concat(),
            scopes: [base.scopes, self.scope].concat(),
            claims: self
                .claims
                .map_or(Claims::Empty, |json| Claims::Json(json.into())),
            ..base
        }
    }
}

fn resolve<'a>(
    (upstream, name): &'a (String, String),
    kind: Option<Kind>,
    config: &Config,
) -> miette::Result<Target<'a>> {
    let known: Vec<&str> = config
        .upstreams
        .iter()
        .map(|upstream| &*upstream.name)
        .collect();
    if !known.contains(&upstream.as_str()) {
        let help = closest(upstream, known.iter().copied()).map_or_else(
            || format!("it has {}", known.join(", ")),
            |near| format!("did you mean `{near}`?"),
        );
        bail!(
            help = help,
            "the config has no upstream `{}`",
            printable(upstream)
        );
    }
    Ok(Target {
        kind: kind.unwrap_or(Kind::guess(name)),
        upstream,
        name,
    })
}

fn path(text: &str) -> Result<(String, String), &'static str> {
    let halves = text
        .split_once('/')
        .filter(|(upstream, name)| !upstream.is_empty() && !name.is_empty());
    halves
        .map(|(upstream, name)| (upstream.into(), name.into()))
        .ok_or("write it as UPSTREAM/NAME")
}

fn object(text: &str) -> Result<String, String> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) if json.get().starts_with('{') => Ok(json.get().into()),
        Ok(_) => Err("it has to be a JSON object".into()),
        Err(error) => Err(format!("it is not JSON: {error}")),
    }
}

fn kind(text: &str) -> Result<Kind, &'static str> {
    let mut kinds = [Kind::Tool, Kind::Resource, Kind::Prompt, Kind::Ask].into_iter();
    kinds
        .find(|kind| kind.plural().strip_suffix('s') == Some(text))
        .ok_or("it is tool, resource, prompt or ask")
}
