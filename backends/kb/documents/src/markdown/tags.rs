//! Follows the HTML tags that are scattered through Markdown.

use std::cell::RefCell;

use html5ever::Attribute;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts,
};

use crate::html::is_hidden;

const VOID: [&str; 9] = [
    "area", "br", "col", "embed", "hr", "img", "input", "link", "meta",
];
const FORMATTING: [&str; 15] = [
    "a", "b", "code", "div", "em", "font", "i", "img", "kbd", "mark", "small", "span", "strong",
    "sub", "u",
];

/// The outermost element of interest that has been opened and not yet closed.
#[derive(Default)]
pub(super) struct OpenElement {
    name: String,
    depth: usize,
}

impl OpenElement {
    pub fn is_open(&self) -> bool {
        self.depth > 0
    }

    pub fn follow(&mut self, html: &str, of_interest: fn(&str, &[Attribute]) -> bool) {
        for tag in tags(html) {
            let name = &*tag.name;
            if tag.self_closing || VOID.contains(&name) {
                continue;
            }
            match tag.kind {
                TagKind::StartTag if !self.is_open() && of_interest(name, &tag.attrs) => {
                    (self.name, self.depth) = (name.to_owned(), 1);
                }
                _ if !self.is_open() || name != self.name => {}
                TagKind::StartTag => self.depth += 1,
                TagKind::EndTag => self.depth -= 1,
            }
        }
    }
}

pub(super) fn must_stay_whole(name: &str, attributes: &[Attribute]) -> bool {
    name == "table" || is_hidden(name, attributes)
}

/// In a sentence, `<title>` or `<script>` is more often a placeholder or a mention than an element.
pub(super) fn is_hidden_in_prose(_name: &str, attributes: &[Attribute]) -> bool {
    is_hidden("", attributes)
}

/// What stands for a tag in a heading or a cell. An unknown one, as in `Vec<String>`, is text.
pub(super) fn as_text(html: &str) -> String {
    let Some(tag) = tags(html).into_iter().next() else {
        return String::new();
    };
    let alt = tag.attrs.iter().find(|it| &*it.name.local == "alt");
    match &*tag.name {
        "br" | "li" | "ol" | "p" | "ul" => " ".to_owned(),
        name if !FORMATTING.contains(&name) => html.to_owned(),
        _ => alt.map(|alt| alt.value.to_string()).unwrap_or_default(),
    }
}

fn tags(html: &str) -> Vec<Tag> {
    let input = BufferQueue::default();
    input.push_back(html.into());
    let tokenizer = Tokenizer::new(Tags::default(), TokenizerOpts::default());
    // The sink never pauses the tokenizer, so one call reads everything.
    let _ = tokenizer.feed(&input);
    tokenizer.sink.0.take()
}

#[derive(Default)]
struct Tags(RefCell<Vec<Tag>>);

impl TokenSink for Tags {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        if let Token::TagToken(tag) = token {
            self.0.borrow_mut().push(tag);
        }
        TokenSinkResult::Continue
    }
}
