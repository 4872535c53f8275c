//! A request, and what the policy says to it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use toolward_protocol::Frame;

use crate::caller::Caller;
use crate::condition::{EvaluationError, Evidence, Expression, Facts};
use crate::names::{Kind, Target};
use crate::who::Who;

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
    /// Allowed once the caller has confirmed it, an approver has agreed, or both.
    Pending(Pending<R>),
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

/// A permit that is withheld until people agree.
#[derive(Debug)]
pub struct Pending<R = ()> {
    permit: Permit<R>,
    confirmation: Option<Vec<Arc<str>>>,
    approvers: Option<Approvers>,
}

/// What all the entries that ask for approval of one call come to.
#[derive(Debug)]
pub struct Approvers {
    /// One set of callers for each entry. An approver has to be in every set.
    pub by: Vec<Who>,
    /// The shortest.
    pub ttl: Duration,
    /// The longest.
    pub wait: Duration,
}

impl<R> Pending<R> {
    /// What to tell the caller, if the caller has to confirm the call. It may be nothing.
    pub fn confirmation(&self) -> Option<&[Arc<str>]> {
        self.confirmation.as_deref()
    }

    /// `None` if the call needs no approval.
    pub fn approvers(&self) -> Option<&Approvers> {
        self.approvers.as_ref()
    }

    /// To be called only with the confirmation and the approval of this very call in hand.
    pub fn agreed(self) -> Permit<R> {
        self.permit
    }
}

impl Decision {
    /// Puts the frame that was judged into the decision's permit.
    pub(crate) fn for_frame(self, frame: &Frame) -> Decision<Frame> {
        let verdict = match self.verdict {
            Verdict::Allow(permit) => Verdict::Allow(permit.for_frame(frame)),
            Verdict::Pending(pending) => Verdict::Pending(Pending {
                permit: pending.permit.for_frame(frame),
                confirmation: pending.confirmation,
                approvers: pending.approvers,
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

impl<R> Verdict<R> {
    /// Whether this verdict, which lets a request through, asks for all that `other` does.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Allow(_)) => true,
            (Self::Pending(own), Self::Pending(other)) => {
                let mut needed = other.approvers.iter().flat_map(|approvers| &approvers.by);
                (own.confirmation.is_some() || other.confirmation.is_none())
                    && needed.all(|who| {
                        own.approvers
                            .as_ref()
                            .is_some_and(|own| own.by.contains(who))
                    })
            }
            _ => false,
        }
    }

    pub fn lets_through(&self) -> bool {
        matches!(self, Self::Allow(_) | Self::Pending(_))
    }
}

impl Verdict {
    pub(crate) fn needing_approval(self, by: &Who, ttl: Duration, wait: Duration) -> Self {
        self.held(|pending| {
            let first = Approvers {
                by: Vec::new(),
                ttl,
                wait,
            };
            let approvers = pending.approvers.get_or_insert(first);
            if !approvers.by.contains(by) {
                approvers.by.push(by.clone());
            }
            approvers.ttl = approvers.ttl.min(ttl);
            approvers.wait = approvers.wait.max(wait);
        })
    }

    pub(crate) fn needing_confirmation(self, message: Option<&Arc<str>>) -> Self {
        self.held(|pending| {
            let messages = pending.confirmation.get_or_insert_default();
            messages.extend(message.filter(|new| !messages.contains(new)).cloned());
        })
    }

    /// Adds a need to a verdict that would let the request through.
    fn held(self, add: impl FnOnce(&mut Pending)) -> Self {
        let mut pending = match self {
            Self::Allow(permit) => Pending {
                permit,
                confirmation: None,
                approvers: None,
            },
            Self::Pending(pending) => pending,
            refused => return refused,
        };
        add(&mut pending);
        Self::Pending(pending)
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

impl UnknownMode {
    /// Whether an approval or a confirmation with this `when` is needed.
    pub(crate) fn needs(self, when: Option<&Expression>, facts: &Facts) -> bool {
        match when.map(|when| when.holds(facts)) {
            Some(Ok(holds)) => holds,
            Some(Err(EvaluationError::Unknown(_))) => self == Self::Strict,
            Some(Err(_)) | None => true,
        }
    }
}
