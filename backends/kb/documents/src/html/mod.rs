//! HTML, as a browser shows it.

mod flow;
mod table;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8};
use html5ever::tendril::TendrilSink;
use html5ever::{Attribute, ParseOpts, TokenizerResult, parse_document};
use markup5ever_rcdom::{Handle, NodeData, RcDom};

use crate::block::{Block, one_line};
use crate::front_matter::tags;
use crate::outline::Outline;

const MAX_DEPTH: usize = 256;
/// The standard asks for the charset in the first 1,024 bytes, but browsers look further.
const CHARSET_BYTES: usize = 8 << 10;
const DESCRIPTION_BYTES: usize = 4 << 10;
const NOT_CONTENT: [&str; 13] = [
    "datalist", "head", "iframe", "nav", "noembed", "noframes", "noscript", "script", "style",
    "svg", "template", "title", "xml",
];

/// The page's text, in the charset that it declares. A byte-order mark overrules that.
pub(crate) fn decode(bytes: &[u8]) -> Result<String> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(CHARSET_BYTES)]);
    let parser = parse_document(RcDom::default(), ParseOpts::default());
    parser.input_buffer.push_back(start.as_ref().into());
    let declared = loop {
        match parser.tokenizer.feed(&parser.input_buffer) {
            TokenizerResult::EncodingIndicator(label) => {
                break Encoding::for_label(label.as_bytes());
            }
            TokenizerResult::Script(_) => {}
            TokenizerResult::Done => break None,
        }
    };
    // A page whose declaration can be read as ASCII is not UTF-16, whatever it says.
    crate::decode_as(declared.map_or(UTF_8, Encoding::output_encoding), bytes)
}

pub(crate) fn read(source: &str, outline: &mut Outline) -> Result<()> {
    let page = parse(source)?;
    for root in page.document.children.borrow().iter() {
        for head in root
            .children
            .borrow()
            .iter()
            .filter(|node| name(node) == "head")
        {
            head.children
                .borrow()
                .iter()
                .for_each(|node| describe(node, outline));
        }
    }
    outline.extend(flow::blocks(&page.document)?.0)
}

/// The content of a piece of HTML inside another format.
pub(crate) fn fragment(source: &str) -> Result<Vec<Block>> {
    Ok(flow::blocks(&parse(source)?.document)?.0)
}

fn parse(source: &str) -> Result<RcDom> {
    let page = parse_document(RcDom::default(), ParseOpts::default()).one(source);
    // The reader recurses, and a stack that overflows ends the process.
    let mut level = vec![page.document.clone()];
    for _ in 0..MAX_DEPTH {
        level = level
            .iter()
            .flat_map(|node| node.children.borrow().clone())
            .collect();
    }
    ensure!(
        level.is_empty(),
        "its elements nest more than {MAX_DEPTH} deep"
    );
    Ok(page)
}

fn describe(node: &Handle, outline: &mut Outline) {
    let short = |text: &str| one_line(&text[..text.floor_char_boundary(DESCRIPTION_BYTES)]);
    let content = short(&attribute(node, "content").unwrap_or_default());
    let field = attribute(node, "name")
        .unwrap_or_default()
        .to_ascii_lowercase();
    match (name(node), &*field) {
        ("title", _) => outline.describe("title", short(&flow::verbatim(node))),
        ("meta", "description") => outline.describe("description", content),
        ("meta", "keywords") => outline.describe("tags", tags(&content)),
        _ => {}
    }
}

/// Whether an element, with all that is in it, is left out.
pub(crate) fn is_hidden(name: &str, attributes: &[Attribute]) -> bool {
    let hides = |attribute: &Attribute| match &*attribute.name.local {
        // `until-found` is a folded section, which the browser's own search opens.
        "hidden" => !attribute.value.eq_ignore_ascii_case("until-found"),
        "style" => {
            let style = &attribute.value;
            declares(style, "display", &["none"])
                || declares(style, "visibility", &["hidden", "collapse"])
                || declares(style, "mso-element", &["comment-list"])
        }
        // Word's tracked deletions and the marks of its comments.
        "class" => ["msoDel", "msocomanchor"].contains(&&*attribute.value),
        _ => false,
    };
    NOT_CONTENT.contains(&name) || attributes.iter().any(hides)
}

/// Whether an inline style gives the property one of these values.
fn declares(style: &str, property: &str, values: &[&str]) -> bool {
    let declarations = style
        .rsplit(';')
        .filter_map(|declaration| declaration.split_once(':'));
    let mut matching = declarations.filter(|(name, _)| name.trim().eq_ignore_ascii_case(property));
    matching.next().is_some_and(|(_, value)| {
        let value = value.split('!').next().unwrap_or_default().trim();
        values
            .iter()
            .any(|listed| value.eq_ignore_ascii_case(listed))
    })
}

fn is_shown(node: &Handle) -> bool {
    match &node.data {
        NodeData::Element { name, attrs, .. } => !is_hidden(&name.local, &attrs.borrow()),
        _ => true,
    }
}

/// An element's name. Other nodes have an empty one.
fn name(node: &Handle) -> &str {
    match &node.data {
        NodeData::Element { name, .. } => &name.local,
        _ => "",
    }
}

fn attribute(node: &Handle, name: &str) -> Option<String> {
    let NodeData::Element { attrs, .. } = &node.data else {
        return None;
    };
    let attributes = attrs.borrow();
    let found = attributes
        .iter()
        .find(|attribute| &*attribute.name.local == name)?;
    Some(found.value.to_string())
}

fn shown_children(node: &Handle) -> Vec<Handle> {
    node.children
        .borrow()
        .iter()
        .filter(|child| is_shown(child))
        .cloned()
        .collect()
}
