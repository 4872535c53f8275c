//! The `limits` section. The gateway keeps the buckets themselves.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::caller::Caller;
use crate::condition::Expression;
use crate::decision::Request;
use crate::document::{self, Context, Text};
use crate::names::{Breadth, Kind, Name, Pattern, Target};
use crate::who::Who;
use crate::yaml::{Located, Mistake, OneOrList};

/// A longer key is replaced by its digest, so that a caller can't choose a bucket's size.
const MAX_KEY: usize = 160;

/// A limit that a reload leaves unchanged compares equal, so the gateway can keep its buckets.
#[derive(Debug, PartialEq)]
pub struct Limit {
    pub name: Arc<str>,
    pub rate: Option<Rate>,
    /// Left out: the rate's count.
    pub burst: Option<NonZeroU32>,
    pub concurrent: Option<NonZeroU32>,
    pub(crate) tools: Vec<Located<Pattern>>,
    /// With its place, which a comparison ignores.
    pub(crate) who: Located<Who>,
    per: Vec<Per>,
}

#[derive(Debug, PartialEq)]
enum Per {
    Subject,
    Group,
    Tenant,
    Client,
    Tool,
    Ip,
    Value(Expression),
}

/// So many requests a second, minute, hour or day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate {
    pub count: NonZeroU32,
    pub per: Duration,
}

impl Limit {
    pub(crate) fn compile_all(
        written: &[document::Limit],
        context: &Context,
    ) -> Result<Vec<Arc<Self>>, Mistake> {
        context.distinct(written.iter().map(|limit| &limit.name))?;
        written
            .iter()
            .map(|limit| Self::compile(limit, context).map(Arc::new))
            .collect()
    }

    fn compile(written: &document::Limit, context: &Context) -> Result<Self, Mistake> {
        let document::Limit {
            rate,
            burst,
            concurrent,
            ..
        } = *written;
        if rate.is_none() && (burst.is_some() || concurrent.is_none()) {
            let mistake = context
                .source
                .mistake(written.name.place, "this limit needs a `rate`");
            return Err(mistake.help("add `rate: 60/min`, or give `concurrent` with no `burst`"));
        }
        let place = written.name.place;
        let mut who = context.who(written.who.as_ref(), place);
        // A group that is named twice must not be charged twice.
        who.groups.sort();
        who.groups.dedup();
        let compile = |part: &Text| Per::compile(part, &who, context);
        let per = match written.per.as_ref().map(|per| (&per.value, per.place)) {
            Some((OneOrList::List(parts), _)) => {
                parts.iter().map(compile).collect::<Result<_, _>>()?
            }
            Some((OneOrList::One(value), place)) => vec![compile(&Located {
                value: value.clone(),
                place,
            })?],
            None => vec![Per::Subject],
        };
        let tools = Pattern::compile_all(&written.tools, Kind::Tool, Breadth::Broad, context)?;
        Ok(Self {
            name: written.name.shared(),
            rate,
            burst,
            concurrent,
            tools,
            who: Located { value: who, place },
            per,
        })
    }

    /// Whether the limit counts a request. A request that names nothing, such as a list,
    /// has no target.
    pub fn applies(&self, target: Option<Target>) -> bool {
        let tool = target.filter(|target| target.kind == Kind::Tool);
        self.tools.is_empty() && (tool.is_some() || !self.needs_call())
            || tool
                .and_then(|tool| Name::new(tool).ok())
                .is_some_and(|name| self.tools.iter().any(|pattern| pattern.matches(&name)))
    }

    /// Whether the bucket key depends on the arguments. If so, `key` needs the arguments as the
    /// upstream gets them.
    pub fn reads_arguments(&self) -> bool {
        self.per
            .iter()
            .any(|per| matches!(per, Per::Value(expression) if expression.reads_arguments))
    }

    /// A limit per tool or per argument counts tool calls only.
    fn needs_call(&self) -> bool {
        self.per
            .iter()
            .any(|per| matches!(per, Per::Tool | Per::Value(_)))
    }

    /// The buckets that a request draws on: none if `who` leaves the caller out, and under `per: group`
    /// one for each of the caller's teams.
    pub fn keys(
        &self,
        caller: &Caller,
        call: Option<&Request>,
        ip: Option<IpAddr>,
    ) -> impl Iterator<Item = String> {
        let is_counted = self.who.matches(caller);
        let teams = self.teams_of(caller).filter(move |_| is_counted).map(Some);
        let once = (is_counted && !self.per.contains(&Per::Group)).then_some(None);
        teams
            .chain(once)
            .map(move |team| self.key(caller, team, call, ip))
    }

    /// Under `per: group`, the groups that both `who` and the caller have.
    pub(crate) fn teams_of(&self, caller: &Caller) -> impl Iterator<Item = &String> {
        let named = self.per.contains(&Per::Group).then_some(&self.who.groups);
        (named.into_iter().flatten()).filter(|group| caller.groups.contains(group))
    }

    /// Requests that lack a part of the key share a bucket, so leaving out an argument doesn't avoid the limit.
    fn key(
        &self,
        caller: &Caller,
        team: Option<&String>,
        call: Option<&Request>,
        ip: Option<IpAddr>,
    ) -> String {
        let mut key = String::with_capacity(64);
        for per in &self.per {
            let part = match per {
                Per::Subject => Some(caller.id()),
                Per::Group => team.cloned(),
                Per::Tenant => caller.tenant.clone(),
                Per::Client => caller.client.clone().filter(|_| !caller.client_is_unlisted),
                Per::Tool => call
                    .filter(|call| call.target.kind == Kind::Tool)
                    .map(|call| call.target.to_string()),
                Per::Ip => ip.map(|ip| network_of(ip).to_string()),
                Per::Value(expression) => call.and_then(|call| expression.key(&call.facts()).ok()),
            };
            match part {
                Some(part) => key.extend([&part.len().to_string(), ":", &part]),
                None => key.push('-'),
            }
        }
        if key.len() > MAX_KEY {
            return hex::encode(ring::digest::digest(&ring::digest::SHA256, key.as_bytes()));
        }
        key
    }
}

/// What counts as one address: an IPv6 subscriber has a whole /64 to choose from.
pub fn network_of(ip: IpAddr) -> IpAddr {
    match ip.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

impl Per {
    fn compile(written: &Text, who: &Who, context: &Context) -> Result<Self, Mistake> {
        Ok(match written.as_str() {
            "subject" => Self::Subject,
            "group" if who.groups.is_empty() => {
                let message = "`per: group` needs to know which groups are teams";
                let help = "name them in this limit, as in `who: { groups: [sales, support] }`";
                return Err(context.source.mistake(written.place, message).help(help));
            }
            "group" => Self::Group,
            "tenant" => Self::Tenant,
            "client" => Self::Client,
            "tool" => Self::Tool,
            "ip" => Self::Ip,
            word if word != "args" && word.chars().all(char::is_alphanumeric) => {
                let mistake = context
                    .source
                    .mistake(written.place, format!("a limit can't be per `{word}`"));
                return Err(mistake.suggest(
                    word,
                    [
                        "subject",
                        "group",
                        "tenant",
                        "client",
                        "tool",
                        "ip",
                        "args.NAME",
                    ],
                ));
            }
            expression => {
                if expression.trim() == "caller.groups" {
                    context.warn(
                        written.place,
                        "this gives each distinct list of groups a bucket, so a team has no quota in common",
                        "write `per: group`, and name the teams in `who: { groups: […] }`",
                    );
                }
                Self::Value(Expression::compile(written, context)?)
            }
        })
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(count, unit)| {
            let seconds = match unit.trim().to_ascii_lowercase().as_str() {
                "s" => 1,
                "min" => 60,
                "h" => 60 * 60,
                "d" => 24 * 60 * 60,
                _ => return None,
            };
            Some(Self {
                count: count.trim().parse().ok()?,
                per: Duration::from_secs(seconds),
            })
        });
        rate.ok_or_else(|| format!("`{text}` is not a rate: write a count above zero per s, min, h or d, as in `600/min`"))
    }
}

impl JsonSchema for Rate {
    fn schema_name() -> Cow<'static, str> {
        "Rate".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": "^[1-9][0-9]* ?/ ?(s|min|h|d)$", "examples": ["600/min", "3/d"] })
    }
}
