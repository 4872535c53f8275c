//! A cell's number, as its format shows it.

use std::collections::HashMap;

use office_oxide::xlsx::XlsxDocument;
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

pub(super) struct Numbers<'a> {
    workbook: &'a XlsxDocument,
    options: FormatOptions,
    /// By the index of a cell's style.
    formats: HashMap<u32, Option<NumberFormat>>,
}

impl<'a> Numbers<'a> {
    pub fn of(workbook: &'a XlsxDocument) -> Self {
        let mut options = FormatOptions::default();
        if workbook.workbook.date1904 {
            options.date_system = DateSystem::Date1904;
        }
        Self {
            workbook,
            options,
            formats: HashMap::new(),
        }
    }

    /// `None` if the format's code is invalid, or can't show this number.
    pub fn show(&mut self, number: f64, style: u32) -> Option<String> {
        let Some(code) = code(self.workbook, style) else {
            return show(number, None, &self.options);
        };
        let format = self
            .formats
            .entry(style)
            .or_insert_with(|| NumberFormat::parse(code).ok());
        show(number, Some((code, format.as_ref()?)), &self.options)
    }
}

/// Takes a format with its code, or `None` for the General format.
pub(super) fn show(
    number: f64,
    format: Option<(&str, &NumberFormat)>,
    options: &FormatOptions,
) -> Option<String> {
    // Excel keeps 15 digits, which is why it shows 0.1 + 0.2 as 0.3.
    let number: f64 = format!("{number:.14e}").parse().ok()?;
    let Some((code, format)) = format else {
        return Some(number.to_string());
    };
    let shown = format.try_format(number, options).ok()?;
    // Some formats mark a loss only by its colour, which a passage doesn't have.
    let unsigned = number < 0.0
        && code.to_ascii_lowercase().contains("[red]")
        && !shown.contains(['-', '−', '(']);
    Some(if unsigned {
        format!("-{}", shown.trim())
    } else {
        shown
    })
}

/// `None` for the General format, whose digits depend on the column's width.
fn code(workbook: &XlsxDocument, style: u32) -> Option<&str> {
    let styles = workbook.styles.as_ref()?;
    let code = match styles.number_format_override_for(style) {
        Some(code) => code,
        None => built_in(styles.number_format_id_for(style)?)?,
    };
    (!code.eq_ignore_ascii_case("general") && code != "@").then_some(code)
}

/// Some of the formats of ECMA-376 §18.8.30 follow the reader's locale, which the file doesn't give.
/// Their dates are written as ISO 8601 has them, and their amounts with no currency sign.
fn built_in(id: u32) -> Option<&'static str> {
    match id {
        5 | 6 | 41 | 42 => Some("#,##0"),
        7 | 8 | 43 | 44 => Some("#,##0.00"),
        14 | 27..=31 | 36 | 50..=54 | 57 | 58 => Some("yyyy-mm-dd"),
        22 => Some("yyyy-mm-dd hh:mm"),
        32..=35 | 55 | 56 => Some("hh:mm:ss"),
        47 => Some("mm:ss.0"),
        _ => ssfmt::format_code_from_id(id),
    }
}
