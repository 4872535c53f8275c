//! Markdown. Passages quote the source, less what isn't shown and with tables written as rows.

mod mdx;
mod tags;

use std::ops::Range;

use anyhow::Result;
use pulldown_cmark::{Event, OffsetIter, Options, Parser, Tag, TagEnd};

use crate::block::{Block, push_address};
use crate::html;
use crate::outline::Outline;
use crate::table::Style;
use crate::table::markup::{self, MarkupCell};
pub(crate) use mdx::from_mdx;
use tags::OpenElement;

struct Reader<'a> {
    source: &'a str,
    events: OffsetIter<'a>,
    outline: &'a mut Outline,
    /// How much of the source has been passed on or left out.
    done: usize,
}

pub(crate) fn read(source: &str, outline: &mut Outline) -> Result<()> {
    let mut reader = Reader {
        source,
        events: events(source),
        outline,
        done: 0,
    };
    while let Some((event, range)) = reader.events.next() {
        if range.start >= reader.done {
            reader.event(event, range)?;
        }
    }
    reader.skip(source.len()..source.len());
    Ok(())
}

fn events(source: &str) -> OffsetIter<'_> {
    Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES).into_offset_iter()
}

impl<'a> Reader<'a> {
    fn event(&mut self, event: Event<'a>, range: Range<usize>) -> Result<()> {
        match event {
            // A heading in a quotation or a list is part of the section around it.
            Event::Start(Tag::Heading { level, .. }) if self.starts_line(range.start) => {
                self.skip(range);
                let title = self.inline_text(TagEnd::Heading(level));
                self.outline.heading(level as usize, &title)?;
            }
            Event::Start(Tag::CodeBlock(_)) => {
                let line = self.source[..range.start]
                    .rfind('\n')
                    .map_or(0, |at| at + 1);
                let start = line.max(self.done);
                let ends_line = self.source[range.end..].starts_with('\n');
                let whole = ends_line && !self.source[..range.end].ends_with('\n');
                self.skip(start..range.end + usize::from(whole));
                self.outline.lines(&self.source[start..range.end], "");
            }
            Event::Start(Tag::Table(_)) => {
                self.skip(range);
                self.table()?;
            }
            Event::Start(Tag::HtmlBlock) => self.html_block(range)?,
            Event::InlineHtml(tag) => {
                if let Some(end) = self.hidden_until(&tag, range.end) {
                    self.skip(range.start..end);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Passes on the source before the range, and leaves out the range.
    fn skip(&mut self, range: Range<usize>) {
        let before = &self.source[self.done..range.start.max(self.done)];
        for line in before
            .split_inclusive('\n')
            .filter(|line| !is_comment(line))
        {
            self.outline.prose(line);
        }
        self.done = self.done.max(range.end);
    }

    fn starts_line(&self, at: usize) -> bool {
        let before = self.source[..at].trim_end_matches(' ');
        before.is_empty() || before.ends_with('\n')
    }

    fn table(&mut self) -> Result<()> {
        let mut rows: Vec<Vec<MarkupCell>> = Vec::new();
        while let Some((event, _)) = self.events.next() {
            match event {
                Event::Start(Tag::TableHead | Tag::TableRow) => rows.push(Vec::new()),
                Event::Start(Tag::TableCell) => {
                    let style = if rows.len() == 1 {
                        Style::Header
                    } else {
                        Style::Plain
                    };
                    let cell = MarkupCell::of(self.inline_text(TagEnd::TableCell), style);
                    if let Some(row) = rows.last_mut() {
                        row.push(cell);
                    }
                }
                Event::End(TagEnd::Table) => break,
                _ => {}
            }
        }
        self.outline
            .add(Block::Table(markup::table(String::new(), rows)?))
    }

    /// The words of a heading or a cell, without their markup.
    fn inline_text(&mut self, end: TagEnd) -> String {
        let mut text = String::new();
        let mut hidden = OpenElement::default();
        let mut address = None;
        for (event, _) in self.events.by_ref() {
            match event {
                Event::End(tag) if tag == end => break,
                Event::InlineHtml(tag) => {
                    let was_hidden = hidden.is_open();
                    hidden.follow(&tag, tags::is_hidden_in_prose);
                    if !was_hidden && !hidden.is_open() {
                        text += &tags::as_text(&tag);
                    }
                }
                _ if hidden.is_open() => {}
                Event::Text(words) | Event::Code(words) => text += &words,
                Event::SoftBreak | Event::HardBreak => text.push(' '),
                Event::Start(Tag::Link { dest_url, .. }) => address = Some(dest_url),
                Event::End(TagEnd::Link) if end == TagEnd::TableCell => {
                    push_address(&mut text, address.as_deref().unwrap_or_default());
                }
                _ => {}
            }
        }
        text
    }

    /// Where the comment or hidden element that starts with this tag ends, if it starts one.
    fn hidden_until(&mut self, tag: &str, mut end: usize) -> Option<usize> {
        let mut hidden = OpenElement::default();
        hidden.follow(tag, tags::is_hidden_in_prose);
        if !hidden.is_open() {
            return tag.starts_with("<!--").then_some(end);
        }
        while hidden.is_open() {
            let (event, range) = self.events.next()?;
            end = end.max(range.end);
            match event {
                Event::InlineHtml(tag) => hidden.follow(&tag, tags::is_hidden_in_prose),
                Event::End(TagEnd::Paragraph | TagEnd::Item | TagEnd::Heading(_)) => break,
                _ => {}
            }
        }
        Some(end)
    }

    /// An empty line ends a block of HTML, so a table or a hidden element may go on for several
    /// blocks, with Markdown between them. All of that is read as one piece of HTML.
    fn html_block(&mut self, mut range: Range<usize>) -> Result<()> {
        let mut open = OpenElement::default();
        let mut markup = String::new();
        let mut block = String::new();
        let mut between = Vec::new();
        for (event, at) in self.events.by_ref() {
            range.end = range.end.max(at.end);
            match event {
                Event::Html(line) => block += &line,
                Event::End(TagEnd::HtmlBlock) => {
                    pulldown_cmark::html::push_html(&mut markup, between.drain(..));
                    open.follow(&block, tags::must_stay_whole);
                    markup += &std::mem::take(&mut block);
                    if !open.is_open() {
                        break;
                    }
                }
                Event::InlineHtml(ref tag) => {
                    open.follow(tag, tags::must_stay_whole);
                    between.push(event);
                }
                Event::End(TagEnd::Paragraph) if !open.is_open() => break,
                _ => between.push(event),
            }
        }
        pulldown_cmark::html::push_html(&mut markup, between.into_iter());
        // A comment that starts inside the block may go on past an empty line.
        if markup.rfind("<!--") > markup.rfind("-->") {
            let rest = &self.source[range.end..];
            range.end += rest.find("-->").map_or(rest.len(), |at| at + 3);
        }
        self.skip(range);
        self.outline.extend(html::fragment(&markup)?)
    }
}

/// `[//]: # (words)`, a link definition that nothing uses, is the customary way to write a comment.
fn is_comment(line: &str) -> bool {
    let target = line
        .strip_prefix('[')
        .and_then(|rest| rest.split_once("]: "));
    target.is_some_and(|(_, target)| target.starts_with("# ") || target.starts_with("<> "))
}
