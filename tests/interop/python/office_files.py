"""`office_files.py NAME` prints the Office file that the function of that name writes."""

import sys
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import openpyxl
import pptx
import xlsxwriter  # type: ignore[import-untyped]
import xlwt  # type: ignore[import-untyped]
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from msoffcrypto.format.ooxml import OOXMLFile  # type: ignore[import-untyped]
from openpyxl.styles import Font
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches

Writer = Callable[[BytesIO], None]
WRITERS: dict[str, Writer] = {}
BOX = (Inches(1), Inches(2), Inches(6), Inches(2))
PLANS = [["Plan", "Seats", "Support"], ["Basic", "5", "Email"], ["Pro", "50", "Phone"]]


def writer(write: Writer) -> Writer:
    WRITERS[write.__name__] = write
    return write


def written(write: Writer) -> BytesIO:
    file = BytesIO()
    write(file)
    return BytesIO(file.getvalue())


@writer
def handbook(file: BytesIO) -> None:
    document = docx.Document()
    document.core_properties.comments = "Rules for staff"
    document.core_properties.keywords = "hr; policy"
    document.add_heading("Handbook", 0)
    document.add_paragraph("Welcome.")
    document.add_heading("Leave", 1)
    paragraph = document.add_paragraph("You get twen")
    paragraph.add_run("ty").bold = True
    paragraph.add_run(" days.")
    document.add_heading("病假", 2)
    document.add_paragraph("Call in.", style="List Number")
    document.add_paragraph("Rest.", style="List Number")
    document.add_heading("Travel", 1)
    document.add_paragraph("Take the train.", style="List Bullet")
    document.save(file)


@writer
def word_tables(file: BytesIO) -> None:
    document = docx.Document()
    tables = {
        "Plain": PLANS,
        "Keys": [["Weight", "3 kg"], ["Warranty", "2 years"]],
        "Styled": [["Term", "Meaning"], ["SLA", "Promised uptime"]],
        "Merged": [
            ["Region", "Price", ""],
            ["", "Net", "Gross"],
            ["North", "10", "12"],
            ["", "20", "24"],
        ],
    }
    for name, rows in tables.items():
        document.add_heading(name, 1)
        style = "Light Grid Accent 1" if name == "Styled" else "Table Grid"
        table = document.add_table(len(rows), len(rows[0]), style)
        for row, texts in zip(table.rows, rows, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    for first, last in [((0, 0), (1, 0)), ((0, 1), (0, 2)), ((2, 0), (3, 0))]:
        table.cell(*first).merge(table.cell(*last))
    document.save(file)


@writer
def revised(file: BytesIO) -> None:
    document = docx.Document()
    paragraph = document.add_paragraph("Notice is ")
    for change, tag, text in [("del", "delText", "ten"), ("ins", "t", "thirty")]:
        run = f"<w:r><w:{tag}>{text}</w:{tag}></w:r>"
        xml = f'<w:{change} {nsdecls("w")} w:id="1" w:author="Sam">{run}</w:{change}>'
        paragraph._p.append(parse_xml(xml))
    document.add_comment(paragraph.add_run(" days."), "Too generous", author="Sam")
    paragraph.add_run(" Or none.").font.hidden = True
    paragraph = document.add_paragraph("The fee is ")
    paragraph.add_run("$9").font.strike = True
    paragraph.add_run(" $7.")
    document.save(file)


@writer
def deck(file: BytesIO) -> None:
    presentation = pptx.Presentation()
    slides = presentation.slides
    pricing, draft, growth, untitled, opening = (
        slides.add_slide(presentation.slide_layouts[layout]) for layout in (5, 1, 5, 6, 1)
    )
    pricing.shapes.title.text = "Pricing"
    table = pricing.shapes.add_table(3, 3, *BOX).table
    for row, texts in zip(table.rows, PLANS, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    table.cell(2, 2).text = ""
    table.cell(1, 2).merge(table.cell(2, 2))
    pricing.notes_slide.notes_text_frame.text = "Mention the discount."
    draft.shapes.title.text = "Draft"
    draft.element.set("show", "0")
    growth.shapes.title.text = "Growth"
    chart = CategoryChartData()  # type: ignore[no-untyped-call]
    chart.categories = ["Spring", "Summer"]
    chart.add_series("Users", (120, 340))  # type: ignore[no-untyped-call]
    growth.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *BOX, chart)
    untitled.shapes.add_group_shape().shapes.add_textbox(*BOX).text = "Questions?"
    opening.shapes.title.text = "Goals"
    opening.placeholders[1].text = "Ship in May\nHire two people"
    # The slide that was made last is shown first.
    order = presentation.element.sldIdLst
    order.insert(0, order[-1])
    presentation.save(file)


@writer
def charts(file: BytesIO) -> None:
    presentation = pptx.Presentation()
    gaps, dates, levels = (CategoryChartData() for _ in range(3))  # type: ignore[no-untyped-call]
    gaps.categories = ["EU", "US", "Asia"]
    gaps.add_series("Q3", (0.9995, None, 0.9989), "0.00%")  # type: ignore[no-untyped-call]
    gaps.add_series("Q4", (None, None, 1), "0.00%")  # type: ignore[no-untyped-call]
    dates.categories = [date(2026, 7, 1), date(2026, 8, 1)]
    dates.add_series("Spend", (7, 8.5))  # type: ignore[no-untyped-call]
    for name in ("EU", "US"):
        region = levels.add_category(name)  # type: ignore[no-untyped-call]
        region.add_sub_category("Q1")
        region.add_sub_category("Q2")
    levels.add_series("Sales", (1, 2, 3, 4))  # type: ignore[no-untyped-call]
    for title, data in {"Uptime": gaps, "Cloud": dates, "Regions": levels}.items():
        shapes = presentation.slides.add_slide(presentation.slide_layouts[6]).shapes
        frame = shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *BOX, data)
        frame.chart.chart_title.text_frame.text = title
    presentation.save(file)


@writer
def struck(file: BytesIO) -> None:
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet("Prices")
        sheet.write_row(0, 0, ["Plan", "Before", "Now"])
        sheet.write_row(1, 0, ["Pro", 9, 7])
        sheet.write(1, 1, 9, workbook.add_format({"font_strikeout": True}))


# A value, and the code of its format.
FORMATTED: dict[str, tuple[object, str]] = {
    "Date": (date(2024, 3, 1), "d mmm yyyy"),
    "Local date": (date(2024, 3, 1), "mm-dd-yy"),
    "Chinese date": (date(2024, 3, 1), 'yyyy"年"m"月"d"日"'),
    "Long date": (date(2024, 3, 1), r"[$-F800]dddd\,\ mmmm\ dd\,\ yyyy"),
    "Moment": (datetime(2024, 3, 1, 14, 30), "yyyy-mm-dd hh:mm"),
    "Time": (time(9, 5), "h:mm AM/PM"),
    "Duration": (timedelta(hours=36), "[h]:mm"),
    "Share": (0.075, "0.0%"),
    "Dollars": (1234.5, '"$"#,##0.00'),
    "Euros": (1234.5, "#,##0.00 [$€-407]"),
    "Loss": (-1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'),
    "Red loss": (-5, "0.00;[Red]0.00"),
    "Rounded": (2.675, "0.00"),
    "Unit": (2.5, 'General" kg"'),
    "Postcode": (501, "00000"),
    "Sum": (0.1 + 0.2, "General"),
    "Barcode": (4006381333931, "General"),
    "Flag": (True, "General"),
}


@writer
def formats_by_openpyxl(file: BytesIO) -> None:
    workbook = openpyxl.Workbook()
    workbook.epoch = CALENDAR_MAC_1904
    sheet = workbook.worksheets[0]
    for row, (name, (value, code)) in enumerate(FORMATTED.items(), 1):
        sheet.append([name, value])
        sheet.cell(row, 2).number_format = code
    workbook.save(file)


@writer
def formats_by_xlsxwriter(file: BytesIO) -> None:
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet()
        for row, (name, (value, code)) in enumerate(FORMATTED.items()):
            sheet.write(row, 0, name)
            style = workbook.add_format({"num_format": 14 if code == "mm-dd-yy" else code})
            sheet.write(row, 1, value, style)


@writer
def excel_97(file: BytesIO) -> None:
    workbook = xlwt.Workbook()
    workbook.add_sheet("Sheet1").write(0, 0, "Bolt")
    workbook.save(file)


@writer
def report(file: BytesIO) -> None:
    workbook = openpyxl.Workbook()
    sheets: dict[str, list[list[object]]] = {
        "Titled": [["Price list"], ["Valid from May"], [], *map(list[object], PLANS)],
        "Merged": [
            ["Sales"],
            ["Region", "Revenue"],
            [None, "Plan", "Actual"],
            ["North", 10, 12],
            [None, 20, 24],
        ],
        "Stacked": [["Item", "Stock"], ["Bolt", 40], [], ["City", "Staff"], ["Oslo", 7]],
        "Totals": [["Item", "Count"], ["Bolt", 4], [], ["Total", 4], ["Spare", 1]],
        "Hidden": [["Salary", 90000]],
        "Empty": [],
    }
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for area in ["A1:C1", "A2:A3", "B2:C2", "A4:A5"]:
        workbook["Merged"].merge_cells(area)
    for cell in ["A1", "B1", "A4", "B4"]:
        workbook["Stacked"][cell].font = workbook["Totals"][cell].font = Font(bold=True)
    workbook["Hidden"].sheet_state = "hidden"
    workbook.save(file)


@writer
def side_by_side(file: BytesIO) -> None:
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet("Lists")
        tables = {
            "B2:C3": (["Item", "Stock"], ["Bolt", 40]),
            "E2:F3": (["City", "Staff"], ["Oslo", 7]),
        }
        for area, (names, row) in tables.items():
            sheet.add_table(area, {"columns": [{"header": name} for name in names], "data": [row]})


@writer
def formulas(file: BytesIO) -> None:
    with xlsxwriter.Workbook(file) as workbook:
        sheet = workbook.add_worksheet("Order")
        sheet.write_row(0, 0, ["Item", "Count", "Total"])
        sheet.write_row(1, 0, ["Bolt", 4])
        sheet.write_formula(1, 2, "=B2*3", None, 12)
        sheet.write_row(2, 0, ["Nut", 5, "=B3*3"])


@writer
def formulas_by_openpyxl(file: BytesIO) -> None:
    workbook = openpyxl.Workbook()
    workbook.worksheets[0].append(["Bolt", 4, "=B1*3"])
    workbook.save(file)


@writer
def locked(file: BytesIO) -> None:
    OOXMLFile(written(handbook)).encrypt("sesame", file)


@writer
def swollen(file: BytesIO) -> None:
    """A document whose text is followed by 600 MiB of spaces."""
    with ZipFile(written(handbook)) as source, ZipFile(file, "w", ZIP_DEFLATED, True, 1) as target:
        for name in source.namelist():
            with target.open(name, "w") as part:
                part.write(source.read(name))
                for _ in range(600 if name == "word/document.xml" else 0):
                    part.write(b" " * 2**20)


@writer
def sheet_cut_short(file: BytesIO) -> None:
    with ZipFile(written(report)) as source, ZipFile(file, "w") as target:
        for name in source.namelist():
            part = source.read(name)
            target.writestr(name, part[: part.find(b'<row r="6"')] if "sheet2" in name else part)


@writer
def texts_lost(file: BytesIO) -> None:
    with ZipFile(written(formulas)) as source, ZipFile(file, "w") as target:
        for name in source.namelist():
            if name != "xl/sharedStrings.xml":
                target.writestr(name, source.read(name))


sys.stdout.buffer.write(written(WRITERS[sys.argv[1]]).getvalue())
