//! Conditions that load, and look right, and let through what their author meant to stop.

use super::facts::Fact;
use super::tree::{Binary, Node, Optional, TextTest};

const PATH_NAMES: [&str; 9] = [
    "path",
    "paths",
    "filepath",
    "filename",
    "filenames",
    "dir",
    "directory",
    "folder",
    "cwd",
];
/// These hold other things too, so the text that they are tested against has to look like a path.
const MAYBE_PATH_NAMES: [&str; 7] = [
    "file",
    "files",
    "source",
    "destination",
    "src",
    "dest",
    "target",
];
const SQL_VERBS: [&str; 7] = [
    "SELECT", "INSERT", "UPDATE", "DELETE", "DROP", "ALTER", "TRUNCATE",
];

pub(super) struct Pitfall {
    pub(super) message: &'static str,
    pub(super) help: &'static str,
    /// The wrong answer that the whole condition can be led to give. `None`: either.
    pub(super) wrongly: Option<bool>,
}

pub(super) fn find(root: &Node) -> Vec<Pitfall> {
    let mut finder = Finder {
        locals: Vec::new(),
        found: Vec::new(),
        resolves_paths: has(root, &|node| {
            matches!(node, Node::Glob(..) | Node::Binary(Binary::Place(_), _))
        }),
        parses_sql: has(root, &|node| matches!(node, Node::IsReadOnlySql(_))),
    };
    finder.visit(root, Some(false));
    finder.found
}

fn has(node: &Node, wanted: &dyn Fn(&Node) -> bool) -> bool {
    wanted(node) || node.operands().into_iter().any(|it| has(it, wanted))
}

struct Finder<'a> {
    /// The [argument](Self::argument) that each loop goes through.
    locals: Vec<Option<&'a str>>,
    found: Vec<Pitfall>,
    resolves_paths: bool,
    parses_sql: bool,
}

impl<'a> Finder<'a> {
    /// `if_missed` is the answer that the condition leans to when `node` is false.
    fn visit(&mut self, node: &'a Node, if_missed: Option<bool>) {
        self.found.extend(self.pitfall(node, if_missed));
        match node {
            Node::Not(operand) => self.visit(operand, if_missed.map(|answer| !answer)),
            Node::Loop(_, operands) => {
                self.visit(&operands[0], None);
                self.locals.push(self.argument(&operands[0]));
                self.visit(&operands[1], if_missed);
                self.locals.pop();
            }
            _ => {
                let if_missed = if_missed.filter(|_| matches!(node, Node::And(_) | Node::Or(_)));
                for operand in node.operands() {
                    self.visit(operand, if_missed);
                }
            }
        }
    }

    fn pitfall(&self, node: &'a Node, if_missed: Option<bool>) -> Option<Pitfall> {
        if let Some((Node::Fact(Fact::Annotations), "destructiveHint" | "readOnlyHint")) =
            selection(node)
        {
            return Some(Pitfall {
                message: "many tools leave this hint out, and `destructiveHint` means nothing on a read-only tool",
                help: "write `tool.destructive` or `tool.readOnly`, which have the specification's defaults",
                wrongly: None,
            });
        }
        let (subject, text, test) = match node {
            Node::Binary(Binary::Text(test), operands) => {
                (&operands[0], literal(&operands[1])?, Some(*test))
            }
            Node::Binary(Binary::Equals, operands) => match &**operands {
                [Node::Text(text), other] | [other, Node::Text(text)] => (other, &**text, None),
                _ => return None,
            },
            Node::InLiterals(subject, items) => (&**subject, literal(items.first()?)?, None),
            Node::Matches(subject, _, written) => (&**subject, &**written, None),
            _ => return None,
        };
        let name = self.argument(subject)?;
        let is_search = test.is_some() || matches!(node, Node::Matches(..));
        if is_search && is_sql(name, text) && !self.parses_sql {
            return Some(Pitfall {
                message: "a search of SQL's text misses a second statement, a writing CTE and `SELECT INTO`",
                help: "write `args.sql.isReadOnlySql()`, which parses it",
                wrongly: None,
            });
        }
        // A path that passes these can go on to leave the folder, so they are wrong both ways.
        let leaves = matches!(test, Some(TextTest::StartsWith | TextTest::Contains));
        let wrongly = match leaves && !self.resolves_paths {
            true => None,
            false => Some(if_missed?),
        };
        (is_path(name, text) && !matches!(text, "" | "..")).then_some(Pitfall {
            message: "this compares a path as text, and one file has many spellings, such as `/p/.env/.` and `/p/x/../.env`",
            help: "write `args.path.glob(\"**/.env*\")` or `args.path.under(\"/srv\")`; `args.strings()` has every argument's strings",
            wrongly,
        })
    }

    /// The name of the argument that `node` is, or is an item of. `strings()` gives an empty name.
    fn argument(&self, node: &'a Node) -> Option<&'a str> {
        match node {
            Node::Fact(Fact::Arguments) => Some(""),
            Node::Local(depth) => *self.locals.get(*depth)?,
            Node::Strings(operand) => self.argument(operand),
            Node::Library(_, operands) => self.argument(operands.first()?),
            Node::Binary(Binary::Index, operands) if literal(&operands[1]).is_none() => {
                self.argument(&operands[0])
            }
            _ => selection(node).and_then(|(owner, name)| self.argument(owner).map(|_| name)),
        }
    }
}

/// The owner and the field, however the selection is written.
fn selection(node: &Node) -> Option<(&Node, &str)> {
    match node {
        Node::Field(owner, name) | Node::Has(owner, name) => Some((owner, name)),
        Node::Binary(Binary::Index, operands) => Some((&operands[0], literal(&operands[1])?)),
        Node::ValueOf(optional, _) | Node::HasValue(optional) => match &**optional {
            Optional::Member(owner, key) => Some((owner, literal(key)?)),
            _ => None,
        },
        _ => None,
    }
}

fn literal(node: &Node) -> Option<&str> {
    match node {
        Node::Text(text) => Some(text),
        _ => None,
    }
}

fn is_path(name: &str, text: &str) -> bool {
    let last_word = &name[name.rfind(char::is_uppercase).unwrap_or(0)..];
    let last_word = last_word.rsplit(['_', '-']).next().unwrap_or_default();
    let is_in = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(last_word));
    let is_json_path = name.to_ascii_lowercase().starts_with("json");
    is_in(&PATH_NAMES) && !is_json_path
        || (name.is_empty() || is_in(&MAYBE_PATH_NAMES)) && text.starts_with(['/', '.', '~'])
}

fn is_sql(name: &str, text: &str) -> bool {
    let (name, upper) = (name.to_ascii_lowercase(), text.to_ascii_uppercase());
    let has_verb = |text: &str| SQL_VERBS.iter().any(|verb| text.contains(verb));
    match &*name {
        // A search has a `query` too.
        "query" => has_verb(text) || upper.contains("SELECT"),
        _ => (name.contains("sql") || name == "statement") && has_verb(&upper),
    }
}
