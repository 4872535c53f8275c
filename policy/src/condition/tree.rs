//! A compiled expression, in which every name is resolved.

use std::cmp::Ordering;

use regex::bytes::Regex;

use super::facts::Fact;
use super::glob::Globs;
use super::library::Call;
use super::number::{Arithmetic, Number};
use super::{places, strings};

pub(super) enum Node {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
    Fact(Fact),
    /// A loop's variable, counted from the outermost loop.
    Local(usize),
    Field(Box<Node>, String),
    Has(Box<Node>, String),
    IsNull(Box<Node>),
    Not(Box<Node>),
    Negate(Box<Node>),
    Size(Box<Node>),
    TypeName(&'static str),
    TypeOf(Box<Node>),
    Strings(Box<Node>),
    IsReadOnlySql(Box<Node>),
    Glob(Box<Node>, Box<Globs>),
    /// With the pattern as it was written.
    Matches(Box<Node>, Regex, Box<str>),
    /// `in` a list that needn't be built, since none of its items can fail.
    InLiterals(Box<Node>, Vec<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    Choose(Box<[Node; 3]>),
    Binary(Binary, Box<[Node; 2]>),
    /// The range, then the body.
    Loop(Loop, Box<[Node; 2]>),
    Library(Call, Vec<Node>),
    OnStrings(strings::Function, Vec<Node>),
    HasValue(Box<Optional>),
    /// `value()`, or with a default, `orValue`.
    ValueOf(Box<Optional>, Option<Box<Node>>),
}

#[derive(Clone, Copy)]
pub(super) enum Binary {
    Equals,
    Compare(fn(Ordering) -> bool),
    Calculate(Arithmetic),
    In,
    Index,
    Text(TextTest),
    Place(places::Test),
}

#[derive(Clone, Copy)]
pub(super) enum Loop {
    All,
    Exists,
    ExistsOne,
    Filter,
    Map,
}

/// An optional value. Only [`Node::HasValue`] and [`Node::ValueOf`] take one, so a comparison that
/// forgets to unwrap it is refused at load.
pub(super) enum Optional {
    /// A field of `caller` or `tool`.
    Fact(Node),
    /// The owner, then the key.
    Member(Node, Node),
    /// A member of a value that is itself optional.
    Chained(Box<Optional>, Node),
    Or(Box<[Optional; 2]>),
}

#[derive(Clone, Copy)]
pub(super) enum TextTest {
    Contains,
    StartsWith,
    EndsWith,
}

impl Node {
    pub(super) fn operands(&self) -> Vec<&Self> {
        match self {
            Self::Null
            | Self::Bool(_)
            | Self::Number(_)
            | Self::Text(_)
            | Self::TypeName(_)
            | Self::Fact(_)
            | Self::Local(_) => Vec::new(),
            Self::List(all) | Self::Library(_, all) | Self::OnStrings(_, all) => {
                all.iter().collect()
            }
            Self::Map(entries) => entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .collect(),
            Self::Field(one, _)
            | Self::Has(one, _)
            | Self::IsNull(one)
            | Self::Not(one)
            | Self::Negate(one)
            | Self::Size(one)
            | Self::TypeOf(one)
            | Self::Strings(one)
            | Self::IsReadOnlySql(one)
            | Self::Glob(one, _)
            | Self::Matches(one, ..)
            | Self::InLiterals(one, _) => vec![one],
            Self::And(two) | Self::Or(two) | Self::Binary(_, two) | Self::Loop(_, two) => {
                two.iter().collect()
            }
            Self::Choose(three) => three.iter().collect(),
            Self::HasValue(optional) => optional.operands(),
            Self::ValueOf(optional, default) => {
                [optional.operands(), Vec::from_iter(default.as_deref())].concat()
            }
        }
    }
}

impl Optional {
    fn operands(&self) -> Vec<&Node> {
        match self {
            Self::Fact(fact) => vec![fact],
            Self::Member(owner, key) => vec![owner, key],
            Self::Chained(owner, key) => [owner.operands(), vec![key]].concat(),
            Self::Or(two) => two.iter().flat_map(Self::operands).collect(),
        }
    }
}
