use serde_json::json;

use crate::{assert_read, parse, passages, problem};

#[test]
fn a_row_header_names_the_values_beside_it() {
    assert_read(
        "a.html",
        &[
            (
                "<table><tr><th>Weight<td>3 kg<tr><th>Warranty<td>2 years</table>",
                "[] Weight: 3 kg\nWarranty: 2 years",
            ),
            (
                "<table><tr><th colspan=2>Kettle<tr><th>Weight<td>3 kg<tr><th>Colour<td>Red</table>",
                "[] Kettle\nWeight: 3 kg\nColour: Red",
            ),
            (
                "<table><tr><th>Weight<td>3 kg<th>Colour<td>Red<tr><th>Height<td>2 m<th>Finish<td>Matt</table>",
                "[] Weight: 3 kg; Colour: Red\nHeight: 2 m; Finish: Matt",
            ),
            (
                "<table><tr><th>Plan<th>Seats<th>Price<tr><th scope=row>Pro<td>50<td>$9</table>",
                "[] Plan: Pro; Seats: 50; Price: $9",
            ),
            (
                "<table><tr><td><th>Basic<th>Pro<tr><th>Seats<td>5<td>50</table>",
                "[] Seats; Basic: 5; Pro: 50",
            ),
            (
                "<table><tr><th>Weight<td><tr><th>Warranty<td>2 years</table>",
                "[] Weight\nWarranty: 2 years",
            ),
        ],
    );
}

#[test]
fn a_span_or_an_empty_cell_shifts_no_value() {
    assert_read(
        "a.html",
        &[
            (
                "<table><tr><th>A<th>B<th>C<tr><td>1<td><td>3</table>",
                "[] A: 1; C: 3",
            ),
            (
                "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>1<td colspan=2>2<tr><td>3<td>4</table>",
                "[] A: 1; B and C: 2\nA: 1; B: 3; C: 4",
            ),
            (
                "<table><tr><th>A<th>B<th>C<tr><td>1<td rowspan=0>2<td>3<tr><td>4<td>5</table>",
                "[] A: 1; B: 2; C: 3\nA: 4; B: 2; C: 5",
            ),
            (
                "<table><tr><th rowspan=2>Plan<th colspan=2>Price<tr><th>Net<th>Gross<tr><td>Pro<td>10<td>12</table>",
                "[] Plan: Pro; Price / Net: 10; Price / Gross: 12",
            ),
            (
                "<table><tr><th rowspan=2>Plan<th colspan=2>Help<tr><td>Day<td>Night<tr><td>Pro<td>Phone<td>Mail</table>",
                "[] Plan: Pro; Help / Day: Phone; Help / Night: Mail",
            ),
            (
                "<table><tr><th>A<th hidden>B<th>C<tr hidden><td>7<td>8<td>9<tr><td>1<td hidden>2<td>3</table>",
                "[] A: 1; C: 3",
            ),
        ],
    );
}

#[test]
fn a_header_is_found_however_it_is_marked() {
    let row = "<tr><td>Pro<td>Phone</table>";
    for header in [
        "<tr><th>Plan<th>Support",
        "<thead><tr><td>Plan<td>Support<tbody>",
        "<tr><td><b>Plan</b><td style='font-weight: bold'>Support",
    ] {
        let read = passages("a.html", format!("<table>{header}{row}"));
        assert_eq!(read, ["[] Plan: Pro; Support: Phone"], "{header}");
    }
}

#[test]
fn a_table_with_no_clear_header_keeps_its_order_and_repeats_its_first_row() {
    let rows = "<tr><td>north<td><td>south".repeat(300);
    let read = passages("a.html", format!("<table><tr><td>From<td>Via<td>To{rows}"));
    assert!(read.len() > 2);
    for passage in read {
        assert!(
            passage.starts_with("[] From | Via | To\nnorth |  | south"),
            "{passage}"
        );
        assert!(passage.ends_with("\nnorth |  | south"), "{passage}");
    }
}

#[test]
fn a_caption_heads_its_table_and_a_layout_table_is_read_as_a_page() {
    assert_read(
        "a.html",
        &[
            (
                "<h1>Shop</h1><table><caption>Fees</caption><tr><th>A<th>B<tr><td>1<td>2</table>After",
                "[Shop > Fees] A: 1; B: 2\n[Shop] After",
            ),
            (
                "<table><tr><td>Menu<td><h1>News</h1><p>We moved.</table>",
                "[] Menu\n[News] We moved.",
            ),
            (
                "<table><tr><th>Plan<th>Limits<tr><td>Pro<td><table><tr><th>Seats<td>50</table></table>",
                "[] Plan: Pro; Limits: (Seats: 50)",
            ),
        ],
    );
}

#[test]
fn what_a_browser_does_not_show_is_not_content() {
    assert_read(
        "a.html",
        &[
            (
                "a <!-- b --> c <span hidden>d</span><p style='DISPLAY: none'>e</p><template>f</template>",
                "[] a c",
            ),
            (
                "<p hidden=until-found>folded</p><details><summary>Why?</summary>Because.</details>",
                "[] folded\n\nWhy?\n\nBecause.",
            ),
            (
                "<h1>Fees<span hidden>old</span></h1><pre>a\n  b<i hidden>c</i></pre>",
                "[Fees] ```\na\n  b\n```",
            ),
        ],
    );
}

#[test]
fn marks_that_change_the_meaning_are_kept() {
    assert_read(
        "a.html",
        &[
            ("<s>$9</s> $7 for 10<sup>3</sup>", "[] ~~$9~~ $7 for 10^3"),
            (
                "<ol start=3><li>Stop<ul><li>gently</ul><li>Go</ol>",
                "[] 3. Stop\n  - gently\n4. Go",
            ),
            (
                "<a href='https://example.com/a'>Form</a>, <a href='b.html'>help</a>",
                "[] Form (https://example.com/a), help",
            ),
        ],
    );
}

#[test]
fn a_page_is_read_in_the_charset_that_it_declares() {
    let cases: [(&[u8], &str); 5] = [
        (b"<meta charset=ISO-8859-1>caf\xe9 \x80", "café €"),
        (
            b"<META HTTP-EQUIV=Content-Type CONTENT='text/html; charset=gb2312'>\xcd\xcb\xbb\xf5",
            "退货",
        ),
        (
            b"<!-- <meta charset=gbk> --><meta charset=shift_jis>\x93\xfa\x96\x7b",
            "日本",
        ),
        ("\u{feff}<meta charset=gbk>退货".as_bytes(), "退货"),
        ("<meta charset=utf-16>退货".as_bytes(), "退货"),
    ];
    for (bytes, text) in cases {
        assert_eq!(passages("a.html", bytes), [format!("[] {text}")]);
    }
    assert_eq!(
        problem("a.html", b"caf\xe9"),
        "it is not UTF-8 text: save it as UTF-8"
    );
}

#[test]
fn the_head_gives_the_title_the_description_and_the_tags() {
    let page = "<title>Help</title><meta name=Description content='All of it'><meta name=keywords content='a, b'><h1>Fees</h1>None.";
    assert_eq!(passages("a.html", page), ["[Help > Fees] None."]);
    assert_eq!(
        json!(parse("a.html", page).unwrap().front_matter),
        json!({ "title": "Help", "description": "All of it", "tags": ["a", "b"] })
    );
}

#[test]
fn row_headers_that_span_their_rows_are_not_the_names_of_columns() {
    let group = |area| format!("<tr><th rowspan=2>{area}<th rowspan=2>Q1<tr><td>7");
    let page = format!(
        "<table><tr><th>Area<th>Term<th>Sum{}{}",
        group("North"),
        group("South")
    );
    assert_eq!(
        passages("a.html", page),
        ["[] Area: North; Term: Q1\nArea: North; Term: Q1; Sum: 7\n\
          Area: South; Term: Q1\nArea: South; Term: Q1; Sum: 7"]
    );
}

#[test]
fn an_icon_in_a_cell_is_read_as_its_text_alternative() {
    let cells = "<td><img alt=Yes><td><i aria-label=No></i><td><input type=checkbox checked><td><input type=checkbox>";
    let table = format!("<table><tr><th>A<th>B<th>C<th>D<tr>{cells}</table>");
    assert_read("a.html", &[(&table, "[] A: Yes; B: No; C: [x]; D: [ ]")]);
    assert_read(
        "a.md",
        &[("A|B\n-|-\nSSO|<img alt=\"Yes\">", "[] A: SSO; B: Yes")],
    );
}

#[test]
fn the_first_row_of_a_form_is_not_taken_for_a_header() {
    let form = "<table><tr><td>Project<td>Falcon<td>Owner<td>Sales<tr><td>Start<td>2026-03-01<td>Budget<td>40k<tr><td>Code<td>1234<td>Lead<td>Ops</table>";
    assert_read(
        "a.html",
        &[(
            form,
            "[] Project | Falcon | Owner | Sales\nStart | 2026-03-01 | Budget | 40k\nCode | 1234 | Lead | Ops",
        )],
    );
}
