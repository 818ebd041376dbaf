"""A chart in an Office file, as the table of the values that it shows."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ..tables import TableBuilder
from .number_formats import shown_number

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def chart_text(chart: Element) -> str:
    """Return a chart's titles, and a column for each series. It is "" if the file has no values."""
    # The series that have the same labels share a table.
    tables: dict[tuple[tuple[int, str], ...], list[Element]] = {}
    for series in chart.iterfind(".//{*}ser"):
        labels = _chart_points(series, "cat") or _chart_points(series, "xVal")
        tables.setdefault(tuple(labels.items()), []).append(series)
    texts = [_series_table(dict(labels), series) for labels, series in tables.items()]
    if not any(texts):
        return ""
    titles = (_chart_title(title) for title in chart.iterfind(".//{*}title"))
    caption = "; ".join(filter(None, titles))
    heading = f"Chart: {caption}".rstrip()
    return heading + "\n" + "\n\n".join(filter(None, texts))


def _chart_title(title: Element) -> str:
    pieces = [*title.iterfind(".//{*}t"), *title.iterfind(".//{*}v")]
    return "".join(piece.text or "" for piece in pieces)


def _series_table(labels: dict[int, str], series: list[Element]) -> str:
    columns = [_chart_points(each, "val") or _chart_points(each, "yVal") for each in series]
    if not any(columns):
        return ""
    builder = TableBuilder()
    names = [each.findtext("{*}tx//{*}v", "") for each in series]
    builder.add_row(["", *names])
    indexes: set[int] = set()
    for column in columns:
        indexes.update(column)
    for index in sorted(indexes):
        label = labels.get(index, str(index + 1))
        values = [column.get(index, "") for column in columns]
        builder.add_row([label, *values])
    return builder.table().text


def _chart_points(series: Element, kind: str) -> dict[int, str]:
    """Return a series' labels or values by index, from the copy that the chart keeps of them."""
    code = series.findtext(f"{{*}}{kind}//{{*}}formatCode", "")
    points: dict[int, str] = {}
    for point in series.iterfind(f"{{*}}{kind}//{{*}}pt"):
        text = point.findtext("{*}v", "")
        if code:
            with contextlib.suppress(ArithmeticError, ValueError):
                text = shown_number(float(text), code)
        points.setdefault(int(point.get("idx", 0)), text)
    return points
