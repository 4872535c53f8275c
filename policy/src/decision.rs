//! A request, and what the policy says to it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolward_protocol::Frame;

use crate::caller::{Caller, Who};
use crate::condition::{Evidence, Facts};
use crate::names::{Kind, Target};

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub caller: &'a Caller,
    pub target: Target<'a>,
    /// The JSON object that the upstream will get. Empty text is no arguments.
    pub arguments: &'a str,
    /// The tool's definition as its upstream lists it.
    pub definition: Option<&'a str>,
    pub now: SystemTime,
}

impl<'a> Request<'a> {
    pub(crate) fn facts(&self) -> Facts<'a> {
        Facts::new(
            self.caller,
            self.target.upstream,
            self.target.name,
            self.definition,
        )
        .of_call(Evidence::Exact(self.arguments), Some(self.now))
    }
}

#[derive(Debug)]
#[must_use]
pub struct Decision<R = ()> {
    pub verdict: Verdict<R>,
    /// The rule or flow that decided. None if no rule allows the request.
    pub rule: Option<Arc<str>>,
    /// The shadow rules that matched.
    pub shadow: Vec<Arc<str>>,
}

#[derive(Debug)]
pub enum Verdict<R = ()> {
    Allow(Permit<R>),
    NeedsApproval(Pending<R>),
    /// The request would be allowed if the caller had these scopes as well.
    NeedsScopes(Vec<String>),
    /// The target is listed, but this call of it is not allowed.
    Refuse {
        message: Option<Arc<str>>,
    },
    /// The target is not listed for this caller, who shouldn't learn that it exists.
    Hidden,
}

/// Proof that the policy allowed a request. Nothing outside this crate can make one.
#[derive(Debug)]
pub struct Permit<R = ()> {
    kind: Kind,
    upstream: Box<str>,
    name: Box<str>,
    request: R,
}

/// A permit that owns the very frame that was judged. An upstream is sent no other frame.
pub type Authorized = Permit<Frame>;

impl Authorized {
    pub fn frame(&self) -> &Frame {
        &self.request
    }
}

impl Permit {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            kind: target.kind,
            upstream: target.upstream.into(),
            name: target.name.into(),
            request: (),
        }
    }

    fn for_frame(self, frame: &Frame) -> Authorized {
        Permit {
            kind: self.kind,
            upstream: self.upstream,
            name: self.name,
            request: frame.clone(),
        }
    }
}

impl<R> Permit<R> {
    pub fn target(&self) -> Target<'_> {
        Target {
            kind: self.kind,
            upstream: &self.upstream,
            name: &self.name,
        }
    }
}

/// A permit that is withheld until a person agrees.
#[derive(Debug)]
pub struct Pending<R = ()> {
    permit: Permit<R>,
    approvers: Vec<Who>,
    ttl: Duration,
    wait: Duration,
}

impl<R> Pending<R> {
    pub fn target(&self) -> Target<'_> {
        self.permit.target()
    }

    /// One set of callers for each entry that asks for approval. An approver has to be in every set.
    pub fn approvers(&self) -> &[Who] {
        &self.approvers
    }

    /// The shortest `ttl` of the entries that ask for approval.
    pub fn ttl(&self) -> Duration {
        self.ttl
    }

    /// The longest `wait` of the entries that ask for approval.
    pub fn wait(&self) -> Duration {
        self.wait
    }

    /// To be called only once an approval for this very call has been used up.
    pub fn approved(self) -> Permit<R> {
        self.permit
    }
}

impl Decision {
    /// Puts the frame that was judged into the decision's permit.
    pub(crate) fn for_frame(self, frame: &Frame) -> Decision<Frame> {
        let verdict = match self.verdict {
            Verdict::Allow(permit) => Verdict::Allow(permit.for_frame(frame)),
            Verdict::NeedsApproval(pending) => Verdict::NeedsApproval(Pending {
                permit: pending.permit.for_frame(frame),
                approvers: pending.approvers,
                ttl: pending.ttl,
                wait: pending.wait,
            }),
            Verdict::NeedsScopes(scopes) => Verdict::NeedsScopes(scopes),
            Verdict::Refuse { message } => Verdict::Refuse { message },
            Verdict::Hidden => Verdict::Hidden,
        };
        Decision {
            verdict,
            rule: self.rule,
            shadow: self.shadow,
        }
    }
}

impl Verdict {
    /// Adds a need for approval to a verdict that would let the request through.
    pub(crate) fn needing_approval(self, by: &Who, ttl: Duration, wait: Duration) -> Self {
        let mut pending = match self {
            Self::Allow(permit) => Pending {
                permit,
                approvers: Vec::new(),
                ttl,
                wait,
            },
            Self::NeedsApproval(pending) => pending,
            refused => return refused,
        };
        if !pending.approvers.contains(by) {
            pending.approvers.push(by.clone());
        }
        pending.ttl = pending.ttl.min(ttl);
        pending.wait = pending.wait.max(wait);
        Self::NeedsApproval(pending)
    }

    pub(crate) fn lets_through(&self) -> bool {
        matches!(self, Self::Allow(_) | Self::NeedsApproval(_))
    }
}

/// How to treat a condition that needs an unknown value. A condition that fails in any other way
/// always fails closed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UnknownMode {
    /// In the caller's favour: could some call be allowed?
    Lenient,
    Strict,
}
