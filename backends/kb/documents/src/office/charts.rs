//! A chart's data, with a line for each category.
//!
//! The library lists a chart's categories and each series apart, and drops empty points, so a value
//! would be read under another category. Its lines are found in the document, and replaced.

use std::collections::{BTreeMap, HashMap};
use std::io::Cursor;

use anyhow::{Result, ensure};
use office_oxide::core::chart::chart_text_lines;
use office_oxide::core::opc::OpcReader;
use office_oxide::ir::{DocumentIR, Element, InlineContent, TextSpan, inline_to_text};
use roxmltree::Node;
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

use super::numbers::show;
use super::report_loss;
use crate::outline::Outline;

/// The elements of a series that have its values, and what each adds to the series' name.
const VALUES: [(&str, &str); 3] = [("val", ""), ("yVal", ""), ("bubbleSize", " (size)")];
const MAX_LEVELS: usize = 16;

/// By the library's lines for a chart.
type Charts = HashMap<Vec<String>, String>;
/// By their index.
type Points = BTreeMap<usize, String>;

pub(super) fn rewrite(
    package: &[u8],
    content: &mut DocumentIR,
    outline: &mut Outline,
) -> Result<()> {
    let (mut package, mut charts) = (OpcReader::new(Cursor::new(package))?, Charts::new());
    for part in package.part_names() {
        if !part.directory().trim_end_matches('/').ends_with("/charts")
            || !part.filename().starts_with("chart")
        {
            continue;
        }
        // The library has reported a part that can't be read.
        let xml = package.read_part(&part).unwrap_or_default();
        let lines = chart_text_lines(&xml);
        if lines.is_empty() {
            continue;
        }
        let checked = read(&xml).and_then(|text| {
            let twin = charts.get(&lines);
            ensure!(
                twin.is_none_or(|twin| *twin == text),
                "it can't be told from another"
            );
            Ok(text)
        });
        let text = checked.unwrap_or_else(|error| {
            report_loss(&format!("the chart {}: {error}", part.filename()), outline);
            String::new()
        });
        charts.insert(lines, text);
    }
    let mut lengths = Vec::from_iter(charts.keys().map(Vec::len));
    lengths.sort_unstable_by(|a, b| b.cmp(a));
    lengths.dedup();
    for section in content.sections.iter_mut().filter(|_| !charts.is_empty()) {
        replace(&mut section.elements, &charts, &lengths);
    }
    Ok(())
}

/// `lengths` are the charts' numbers of lines, longest first.
fn replace(elements: &mut [Element], charts: &Charts, lengths: &[usize]) {
    let line = |element: &Element| match element {
        Element::Paragraph(paragraph) => inline_to_text(&paragraph.content),
        _ => String::new(),
    };
    let lines: Vec<_> = elements.iter().map(line).collect();
    let (mut text, mut end) = (None, 0);
    for (place, element) in elements.iter_mut().enumerate() {
        let starting_here =
            |length: &usize| charts.get_key_value(lines.get(place..place + length)?);
        if place >= end
            && let Some((replaced, chart)) = lengths.iter().find_map(starting_here)
        {
            (text, end) = (Some(chart), place + replaced.len());
        }
        match element {
            Element::Paragraph(paragraph) if place < end => {
                let span = text
                    .take()
                    .map(|text| InlineContent::Text(TextSpan::plain(text.clone())));
                paragraph.content = Vec::from_iter(span);
            }
            Element::TextBox(text_box) => replace(&mut text_box.content, charts, lengths),
            Element::Table(table) => {
                for cell in table.rows.iter_mut().flat_map(|row| &mut row.cells) {
                    replace(&mut cell.content, charts, lengths);
                }
            }
            _ => {}
        }
    }
}

/// The titles, and then lines such as `Spring; Users: 120; Visits: 300`.
fn read(xml: &[u8]) -> Result<String> {
    let chart = roxmltree::Document::parse(str::from_utf8(xml)?)?;
    let chart = chart.root_element();
    let mut options = FormatOptions::default();
    if all(chart, "date1904").any(|flag| matches!(flag.attribute("val"), None | Some("1" | "true")))
    {
        options.date_system = DateSystem::Date1904;
    }
    let mut rows = BTreeMap::<(usize, String), Vec<String>>::new();
    for series in all(chart, "ser") {
        let child = |name| series.children().find(|child| child.has_tag_name(name));
        let name = child("tx").map(words).filter(|name| !name.is_empty());
        let name = name.unwrap_or_else(|| "Value".to_owned());
        let levels = child("cat")
            .or(child("xVal"))
            .map(|node| levels(node, &options));
        let levels = levels.unwrap_or_default();
        for (element, suffix) in VALUES {
            for (index, value) in child(element)
                .into_iter()
                .flat_map(|node| points(node, &options))
            {
                let row = rows.entry((index, category(&levels, index))).or_default();
                row.push(format!("{name}{suffix}: {value}"));
            }
        }
    }
    let rows = rows
        .into_iter()
        .map(|((_, category), values)| format!("{category}; {}", values.join("; ")));
    let titles = all(chart, "title")
        .map(words)
        .filter(|title| !title.is_empty());
    Ok(Vec::from_iter(titles.chain(rows)).join("\n"))
}

/// Innermost first.
fn levels(categories: Node, options: &FormatOptions) -> Vec<Points> {
    let levels = all(categories, "lvl").take(MAX_LEVELS);
    let levels: Vec<_> = levels.map(|level| points(level, options)).collect();
    match levels.is_empty() {
        true => vec![points(categories, options)],
        false => levels,
    }
}

/// A name in an outer level holds until that level's next one.
fn category(levels: &[Points], index: usize) -> String {
    let outer = levels.iter().skip(1).rev();
    let outer = outer.filter_map(|level| Some(level.range(..=index).next_back()?.1.clone()));
    let own = levels.first().and_then(|level| level.get(&index).cloned());
    let own = own.unwrap_or_else(|| format!("Point {}", index.saturating_add(1)));
    Vec::from_iter(outer.chain([own])).join(" / ")
}

fn points(list: Node, options: &FormatOptions) -> Points {
    let code = all(list, "formatCode").next().and_then(|code| code.text());
    let is_numeric = all(list, "numCache")
        .chain(all(list, "numLit"))
        .next()
        .is_some();
    let point = |point: Node| {
        let text = words(point);
        let code = point
            .attribute("formatCode")
            .or(code)
            .filter(|code| !code.eq_ignore_ascii_case("general"));
        let shown = text.parse().ok().filter(|_| is_numeric).and_then(|number| {
            let format = code.and_then(|code| Some((code, NumberFormat::parse(code).ok()?)));
            show(
                number,
                format.as_ref().map(|(code, format)| (*code, format)),
                options,
            )
        });
        Some((point.attribute("idx")?.parse().ok()?, shown.unwrap_or(text)))
    };
    all(list, "pt").filter_map(point).collect()
}

/// The runs of rich text, or the cached values.
fn words(node: Node) -> String {
    let runs = all(node, "p").map(|line| all(line, "t").filter_map(|run| run.text()).collect());
    let values = all(node, "v")
        .filter_map(|value| value.text())
        .map(str::to_owned);
    Vec::<String>::from_iter(runs.chain(values))
        .join(" ")
        .trim()
        .to_owned()
}

fn all<'a, 'b>(node: Node<'a, 'b>, name: &'static str) -> impl Iterator<Item = Node<'a, 'b>> {
    node.descendants()
        .filter(move |node| node.has_tag_name(name))
}
