//! Reads a schema as its generator meant it, and writes that in standard JSON Schema.
//!
//! Generators mix OpenAPI, old drafts and their own language's habits. A keyword that can't be read
//! is left out, along with any that would then refuse more. So the outcome accepts every value that
//! the schema was meant to accept, and the other keywords still hold.

mod idioms;
mod keywords;
mod patterns;
mod references;
mod routes;
mod types;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use toolward_protocol::Json;

use self::references::References;
use crate::catalog::parts::{Members, Remarks, Text};

/// Who will read the outcome.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A model, and a client that looks for `x-mcp-header`.
    ListedInput,
    /// A client's validator: Ajv, for draft 7 or for the declared draft, or Python's `jsonschema`.
    ListedOutput,
    /// The gateway's validator, for arguments.
    Validation,
}

pub(super) struct Reading<'a> {
    pub(super) text: Text<'a>,
    /// What was not valid JSON Schema. An idiom such as `nullable` is valid, though it is ignored.
    pub(super) faults: Remarks,
    /// The constraints that were left out.
    pub(super) losses: Remarks,
    /// How many schemas are referred to.
    pub(super) targets: usize,
    /// Whether a reference leads to another document.
    pub(super) refers_outside: bool,
}

pub(super) fn read(schema: Json<'_>, purpose: Purpose) -> Reading<'_> {
    let mut reader = Reader {
        purpose,
        draft: Draft::of(schema),
        root: schema,
        references: References::of(schema),
        patterns: HashMap::new(),
        is_lossy: false,
        pass: Pass::default(),
    };
    // A reference may lead to a part that is moved or weakened further on, which takes another pass.
    loop {
        reader.pass.path.push(Cow::Borrowed(match purpose {
            Purpose::ListedOutput => "outputSchema",
            _ => "inputSchema",
        }));
        let text = reader.whole();
        let pass = std::mem::take(&mut reader.pass);
        let targets = reader.references.targets();
        let was_lossy = reader.is_lossy;
        reader.is_lossy |= pass.doubts > 0;
        let is_settled = reader.references.end_pass();
        if is_settled && (was_lossy == reader.is_lossy || targets == 0) {
            return Reading {
                text,
                faults: pass.faults,
                losses: pass.losses,
                targets,
                refers_outside: pass.refers_outside,
            };
        }
    }
}

/// The draft that a schema declares. One before draft 6 is written out as draft 7.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Draft {
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
    /// Read as 2020-12, which is MCP's default.
    Unknown,
}

impl Draft {
    fn of(root: Json<'_>) -> Self {
        let declared = root.string("$schema").unwrap_or_default();
        let marks = [
            ("draft-03", Self::Four),
            ("draft-04", Self::Four),
            ("draft-05", Self::Four),
            ("draft-06", Self::Six),
            ("draft-07", Self::Seven),
            ("2019-09", Self::Of2019),
            ("2020-12", Self::Of2020),
        ];
        let found = marks.into_iter().find(|(mark, _)| declared.contains(mark));
        found.map_or(Self::Unknown, |(_, draft)| draft)
    }

    fn uri(self) -> Option<&'static str> {
        match self {
            Self::Six => Some("http://json-schema.org/draft-06/schema#"),
            Self::Four | Self::Seven => Some("http://json-schema.org/draft-07/schema#"),
            Self::Of2019 => Some("https://json-schema.org/draft/2019-09/schema"),
            Self::Of2020 => Some("https://json-schema.org/draft/2020-12/schema"),
            Self::Unknown => None,
        }
    }
}

struct Reader<'a> {
    purpose: Purpose,
    draft: Draft,
    root: Json<'a>,
    references: References<'a>,
    /// Each pattern so far, with whether it is under a `not`, and how it is read.
    patterns: HashMap<(String, bool), Option<String>>,
    /// Whether an earlier pass left out a constraint.
    is_lossy: bool,
    pass: Pass<'a>,
}

#[derive(Default)]
struct Pass<'a> {
    path: Vec<Cow<'a, str>>,
    faults: Remarks,
    losses: Remarks,
    /// Rises wherever the outcome may accept more than the schema meant to.
    doubts: usize,
    refers_outside: bool,
    /// The names under `x-mcp-header` so far, in lower case.
    headers: HashSet<String>,
}

/// Where a schema stands in the whole.
#[derive(Clone, Copy)]
struct Place<'a> {
    /// The nearest schema with an `$id`, which `#` stands for.
    base: Json<'a>,
    /// Whether only `properties` lead here from the root.
    is_argument: bool,
    /// Whether this is in a copy, made so that a reference can lead to it.
    is_copy: bool,
}

impl<'a> Reader<'a> {
    fn whole(&mut self) -> Text<'a> {
        let mut place = Place {
            base: self.root,
            is_argument: true,
            is_copy: false,
        };
        let mut root = self.members(self.root, place);
        let is_object = root.get("type").and_then(Json::as_str).as_deref() == Some("object");
        if self.purpose != Purpose::ListedOutput && !is_object {
            self.within("type".into(), |reader| reader.fault(Some("\"object\"")));
            root.set("type", "\"object\"");
        }
        let mut copies = Vec::new();
        while let Some((name, target)) = self.references.next_copy() {
            (place.base, place.is_argument, place.is_copy) = (target.base, false, true);
            let copy = self.within(name.clone().into(), |reader| {
                reader.schema(target.schema, place)
            });
            copies.push((name, copy));
        }
        if !copies.is_empty() {
            let written = root.take("$defs").unwrap_or_default();
            let mut all = Members::of(Json::EMPTY);
            (Json::new(&written).members()).for_each(|(name, one)| all.add(name, one.text()));
            copies
                .into_iter()
                .for_each(|(name, copy)| all.add(name, copy));
            root.set("$defs", all.finish().into_owned());
        }
        root.finish()
    }

    /// Whatever stands where a schema should.
    fn schema(&mut self, written: Json<'a>, place: Place<'a>) -> Text<'a> {
        if written.is_object() {
            return self.members(written, place).finish();
        }
        let read = types::shorthand(written);
        if read.as_deref() == Some(written.text()) {
            self.references.note_read(written, place);
        } else {
            self.fault(read.as_deref());
        }
        read.unwrap_or_else(|| {
            self.lose();
            "{}".into()
        })
    }

    fn members(&mut self, written: Json<'a>, mut place: Place<'a>) -> Members<'a> {
        self.references.note_read(written, place);
        if routes::is_base(written) {
            place.base = written;
        }
        let (mut members, doubts) = (Members::of(written), self.pass.doubts);
        // The keywords in which a constraint was left out.
        let mut weakened = Vec::new();
        for (key, value) in written.members() {
            let before = self.pass.doubts;
            let read = self.within(key.clone(), |reader| {
                reader.keyword(&key, value, written, place)
            });
            if self.pass.doubts > before {
                weakened.push(key.clone());
            }
            members.carry(key, value, read);
        }
        if self.pass.doubts > doubts {
            self.references.note_weakened(written);
            self.keep_lenient(written, &mut members, &weakened);
        }
        self.read_idioms(written, &mut members, place);
        members
    }

    fn is_root(&self, schema: Json<'_>) -> bool {
        std::ptr::eq(schema.text(), self.root.text())
    }

    fn within<T>(&mut self, key: Cow<'a, str>, then: impl FnOnce(&mut Self) -> T) -> T {
        self.pass.path.push(key);
        let outcome = then(self);
        self.pass.path.pop();
        outcome
    }

    /// Notes that the value at hand is not valid JSON Schema, and what is made of it.
    fn fault(&mut self, read: Option<&str>) {
        self.pass.faults.add_change(&self.pass.path, read);
    }

    /// Notes that the value at hand is a constraint which is left out.
    fn lose(&mut self) {
        self.pass.doubts += 1;
        self.pass.losses.add(&self.pass.path, "can't be read");
    }
}
