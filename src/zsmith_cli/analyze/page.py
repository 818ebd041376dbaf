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
WIDTH, MARGIN, LANE, CHART = 1000, 70, 19, 110
PLOT = WIDTH - MARGIN - 15


def render_report(title: str, runs: list[list[Json]]) -> bytes:
    return render_page(title, STYLE + "".join(map(family_section, families(runs))))


def families(runs: list[list[Json]]) -> list[list[list[Json]]]:
    """Each top-level run with the runs below it. A parent starts before its children."""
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


def legend(**labels: str) -> str:
    entries = (f'<span class="bar-{name}">■</span> {label}' for name, label in labels.items())
    return f"<p><small>{' &#160; '.join(entries)}</small></p>"


def svg(height: float, parts: list[str]) -> str:
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


def label(x: float, y: float, text: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{xml_text(text)}</text>'


def bar(style: str, box: tuple[float, float, float, float], tip: str) -> str:
    place = 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*box)
    return f'<rect class="bar-{style}" {place} rx="2"><title>{xml_text(tip)}</title></rect>'


def timeline(family: list[list[Json]]) -> str:
    origin = family[0][0]["time"]
    length = max(max(run[-1]["time"] for run in family) - origin, 0.001)
    parts, y = [], 22.0
    for run in family:
        parts.append(label(8 + 12 * min(run[0]["depth"], 9), y + 13, run[0]["agent"], "name"))
        delegating = {
            x[0].get("parent_tool_use_id")
            for x in family
            if x[0]["parent_run_id"] == run[0]["run_id"]
        }
        for lane in lanes_of(run):
            y += LANE
            parts.append(label(MARGIN - 8, y + 12, lane[0].kind, anchor="end"))
            for stretch in lane:
                is_agent = stretch.kind == "tool" and stretch.record["tool_use_id"] in delegating
                parts.append(stretch_bar(stretch, is_agent, y, origin, PLOT / length))
        y += LANE + 4
    return svg(y + 4, time_axis(length, y) + parts)


def time_axis(length: float, height: float) -> list[str]:
    parts = []
    for step in range(5):
        x = MARGIN + PLOT * step / 4
        parts.append(f'<line x1="{x:.1f}" x2="{x:.1f}" y1="20" y2="{height}"/>')
        text = describe_seconds(length * step / 4) if step else "0"
        parts.append(label(x, 15, text, anchor="end" if step == 4 else "middle"))
    return parts


def stretch_bar(stretch: Stretch, is_agent: bool, y: float, origin: float, scale: float) -> str:
    x, width = MARGIN + (stretch.start - origin) * scale, (stretch.end - stretch.start) * scale
    style = "failed" if stretch.failed else "agent" if is_agent else stretch.kind
    length = describe_seconds(stretch.end - stretch.start)
    tip = f"{stretch.name}: {length} {stretch.record['error_type']}"
    fits = len(stretch.name) * 6.5 + 8 < width
    inside = label(x + 4, y + 12, stretch.name, "inside") if fits else ""
    return bar(style, (x, y, max(width, 2), LANE - 3), tip.strip()) + inside


def run_section(run: list[Json]) -> str:
    report = report_of(run)
    rows = "".join(
        f'<tr class="{x.grade}"><td>{x.grade}</td><td>{x.rule}</td>'
        f"<td>{xml_text(x.message)}</td></tr>"
        for x in findings_of(run)
    )
    heading = f"<h2>{xml_text(report.agent)} <small>{xml_text(report.run_id)}</small></h2>"
    return f"{heading}<p>{xml_text(report.summary())}</p>{token_chart(run)}<table>{rows}</table>"


def token_chart(run: list[Json]) -> str:
    turns: dict[int, Usage] = {}
    for call in of_kind(run, "model_call"):
        turns[call["iteration"]] = turns.get(call["iteration"], Usage()) + usage_in(call)
    most = max([0, *(usage.input_tokens + usage.output_tokens for usage in turns.values())])
    if not most:
        return ""
    step, floor = min(PLOT / len(turns), 60), CHART + 15
    parts = [
        label(MARGIN - 8, 22, f"{most:,}", anchor="end"),
        label(MARGIN - 8, floor, "0", anchor="end"),
    ]
    for place, (turn, usage) in enumerate(turns.items()):
        x, top = MARGIN + place * step, float(floor)
        for style, tokens in token_layers(usage):
            top -= CHART * tokens / most
            parts.append(
                bar(
                    style,
                    (x, top, step * 0.85, CHART * tokens / most),
                    f"turn {turn}: {describe_usage(usage)}",
                )
            )
        if place % (len(turns) // 30 + 1) == 0:
            parts.append(label(x + step * 0.42, floor + 13, str(turn), anchor="middle"))
    key = legend(
        cached="read from the cache", written="written to it", input="other input", output="output"
    )
    return key.replace("<small>", "<small>Tokens a turn: ") + svg(floor + 20, parts)


def token_layers(usage: Usage) -> list[tuple[str, int]]:
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    layers = {"cached": read, "written": written, "input": usage.input_tokens - read - written}
    return [(style, n) for style, n in {**layers, "output": usage.output_tokens}.items() if n > 0]
