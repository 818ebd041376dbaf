"""One self-contained page, without scripts: a timeline, then each run's tokens and findings."""

from __future__ import annotations

from zsmith import (
    Json,
    Usage,
    describe_seconds,
    describe_usage,
    findings_of,
    of_kind,
    render_page,
    report_of,
    usage_in,
    xml_text,
)

from .timeline import Stretch, lanes_of

STYLE = """<style>
body { max-width: 64rem } h2 { font-size: 1.15rem; margin: 2rem 0 .2rem }
svg { width: 100%; margin: .5rem 0; background: var(--card); border: 1px solid var(--line);
  border-radius: .6rem; font-size: 11px } text { fill: var(--soft) } line { stroke: var(--line) }
.name { fill: var(--ink); font-weight: 600 } .inside { fill: #fff; pointer-events: none }
.bar-turn, .bar-cached { fill: #7b8494; color: #7b8494 }
.bar-tool, .bar-output { fill: #2b8465; color: #2b8465 }
.bar-model, .bar-input { fill: #3f72c4; color: #3f72c4 }
.bar-written, .bar-agent { fill: #b5691c; color: #b5691c }
.bar-failed { fill: #c8403a; color: #c8403a } rect { stroke: var(--card); stroke-width: .6 }
td { padding: .15rem .9rem .15rem 0; vertical-align: top; font-size: .9rem }
td:not(:last-child) { white-space: nowrap } .PASS { color: var(--soft) }
.WARNING td:first-child { color: var(--bad); font-weight: 600 }
.NOTE td:first-child { color: var(--accent); font-weight: 600 }
</style>"""

# Lengths in the units of a drawing's viewBox.
WIDTH = 1000
MARGIN = 70  # on the left, for labels
PLOT = WIDTH - MARGIN - 15
LABEL_EDGE = MARGIN - 8  # where the labels in the margin end
LANE = 19  # the height of one row of the timeline
BASELINE = 12  # of a text, below the top of its lane
INDENT = 12  # of an agent's name, for each level of depth
CHARACTER_WIDTH = 6.5
NARROWEST_BAR = 2
CHART = 110  # the height of the token chart's tallest column
WIDEST_COLUMN = 60

MOST_INDENTS = 9
MOST_TURN_LABELS = 30
AXIS_STEPS = 4
SHORTEST_TIMELINE_SECONDS = 0.001


def render_report(title: str, runs: list[list[Json]]) -> bytes:
    return render_page(title, STYLE + "".join(map(family_section, families(runs))))


def families(runs: list[list[Json]]) -> list[list[list[Json]]]:
    """Group each top-level run with the runs below it. A parent starts before its children."""
    roots: dict[str, str] = {}
    grouped: dict[str, list[list[Json]]] = {}
    for run in runs:
        run_id: str = run[0]["run_id"]
        roots[run_id] = roots.get(run[0]["parent_run_id"], run_id)
        grouped.setdefault(roots[run_id], []).append(run)
    return list(grouped.values())


def family_section(family: list[list[Json]]) -> str:
    key = legend(turn="turn", model="model call", tool="tool", agent="sub-agent", failed="failed")
    return f"<h2>Timeline</h2>{key}{timeline(family)}{''.join(map(run_section, family))}"


def legend(title: str = "", **labels: str) -> str:
    """Return a line that explains the colours. Each keyword is the style of a bar."""
    entries = (f'<span class="bar-{name}">■</span> {label}' for name, label in labels.items())
    return f"<p><small>{title}{' &#160; '.join(entries)}</small></p>"


def svg(height: float, parts: list[str]) -> str:
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


def label(left: float, baseline: float, text: str, style: str = "", anchor: str = "start") -> str:
    """Return a text whose start, middle or end, as `anchor` says, is `left` from the left edge."""
    place = f'x="{left:.1f}" y="{baseline:.1f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{xml_text(text)}</text>'


def bar(style: str, box: tuple[float, float, float, float], tip: str) -> str:
    left, top, width, height = box
    place = f'x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect class="bar-{style}" {place} rx="2"><title>{xml_text(tip)}</title></rect>'


def timeline(family: list[list[Json]]) -> str:
    """Draw each run's name and lanes, one below the other, on one time axis."""
    origin = family[0][0]["time"]
    end = max(run[-1]["time"] for run in family)
    length = max(end - origin, SHORTEST_TIMELINE_SECONDS)
    parts = []
    top = 22.0  # below the labels of the axis
    for run in family:
        first = run[0]
        indent = INDENT * min(first["depth"], MOST_INDENTS)
        parts.append(label(8 + indent, top + BASELINE + 1, first["agent"], "name"))
        children = [other for other in family if other[0]["parent_run_id"] == first["run_id"]]
        delegating = {child[0]["parent_tool_use_id"] for child in children}
        for lane in lanes_of(run):
            top += LANE
            parts.append(label(LABEL_EDGE, top + BASELINE, lane[0].kind, anchor="end"))
            for stretch in lane:
                is_agent = stretch.kind == "tool" and stretch.record["tool_use_id"] in delegating
                parts.append(stretch_bar(stretch, is_agent, top, origin, PLOT / length))
        top += LANE + 4
    return svg(top + 4, time_axis(length, top) + parts)


def time_axis(length: float, height: float) -> list[str]:
    parts = []
    for step in range(AXIS_STEPS + 1):
        left = MARGIN + PLOT * step / AXIS_STEPS
        parts.append(f'<line x1="{left:.1f}" x2="{left:.1f}" y1="20" y2="{height}"/>')
        text = describe_seconds(length * step / AXIS_STEPS) if step else "0"
        anchor = "end" if step == AXIS_STEPS else "middle"
        parts.append(label(left, 15, text, anchor=anchor))
    return parts


def stretch_bar(stretch: Stretch, is_agent: bool, top: float, origin: float, scale: float) -> str:
    """Draw a stretch, with its name inside if that fits. `scale` is the width of one second."""
    seconds = stretch.end - stretch.start
    left = MARGIN + (stretch.start - origin) * scale
    width = seconds * scale
    if stretch.failed:
        style = "failed"
    elif is_agent:
        style = "agent"
    else:
        style = stretch.kind
    tip = f"{stretch.name}: {describe_seconds(seconds)} {stretch.record['error_type']}"
    box = (left, top, max(width, NARROWEST_BAR), LANE - 3)
    markup = bar(style, box, tip.strip())
    padding = 4
    if len(stretch.name) * CHARACTER_WIDTH + 2 * padding < width:
        markup += label(left + padding, top + BASELINE, stretch.name, "inside")
    return markup


def run_section(run: list[Json]) -> str:
    report = report_of(run)
    rows = "".join(
        f'<tr class="{finding.grade}"><td>{finding.grade}</td><td>{finding.rule}</td>'
        f"<td>{xml_text(finding.message)}</td></tr>"
        for finding in findings_of(run)
    )
    heading = f"<h2>{xml_text(report.agent)} <small>{xml_text(report.run_id)}</small></h2>"
    return f"{heading}<p>{xml_text(report.summary())}</p>{token_chart(run)}<table>{rows}</table>"


def token_chart(run: list[Json]) -> str:
    """Draw a column of tokens for each turn, or return "" if the run used none."""
    turns: dict[int, Usage] = {}
    for call in of_kind(run, "model_call"):
        turn = call["iteration"]
        turns[turn] = turns.get(turn, Usage()) + usage_in(call)
    most = max((usage.input_tokens + usage.output_tokens for usage in turns.values()), default=0)
    if not most:
        return ""
    step = min(PLOT / len(turns), WIDEST_COLUMN)
    floor = CHART + 15
    label_every = len(turns) // MOST_TURN_LABELS + 1
    parts = [
        label(LABEL_EDGE, 22, f"{most:,}", anchor="end"),
        label(LABEL_EDGE, floor, "0", anchor="end"),
    ]
    width = step * 0.85
    to_middle = step * 0.42
    for place, (turn, usage) in enumerate(turns.items()):
        left = MARGIN + place * step
        top = float(floor)
        tip = f"turn {turn}: {describe_usage(usage)}"
        for style, tokens in token_layers(usage):
            height = CHART * tokens / most
            top -= height
            parts.append(bar(style, (left, top, width, height), tip))
        if place % label_every == 0:
            parts.append(label(left + to_middle, floor + 13, str(turn), anchor="middle"))
    key = legend(
        "Tokens a turn: ",
        cached="read from the cache",
        written="written to it",
        input="other input",
        output="output",
    )
    return key + svg(floor + 20, parts)


def token_layers(usage: Usage) -> list[tuple[str, int]]:
    """Return the style and the tokens of each part of a column, from the bottom up."""
    other_input = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    layers = [
        ("cached", usage.cache_read_tokens),
        ("written", usage.cache_write_tokens),
        ("input", other_input),
        ("output", usage.output_tokens),
    ]
    return [(style, tokens) for style, tokens in layers if tokens > 0]
