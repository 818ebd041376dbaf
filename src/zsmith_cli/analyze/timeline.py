"""A run's records as stretches of time, and those as a Chrome trace."""

from __future__ import annotations

from typing import NamedTuple

from zsmith import Json

# The record that ends a stretch, and the stretch's kind.
ENDINGS = {"turn_end": "turn", "model_call": "model", "tool_end": "tool"}
BEGINNINGS = {"turn_start": "turn", "tool_start": "tool"}


class Stretch(NamedTuple):
    kind: str
    start: float
    end: float
    record: Json
    finished: bool = True

    @property
    def name(self) -> str:
        name = f"turn {self.record['iteration']}" if self.kind == "turn" else self.record[self.kind]
        return name + ("" if self.finished else " (unfinished)")

    @property
    def failed(self) -> bool:
        return bool(self.record["error_type"]) or not self.finished


def stretches_of(run: list[Json]) -> list[Stretch]:
    """What a killed run had begun lasts until its last record."""
    stretches, begun = [], {}
    for record in run:
        kind = ENDINGS.get(record["kind"]) or BEGINNINGS.get(record["kind"], "")
        key = kind, record["iteration"], record["tool_use_id"]
        if record["kind"] in BEGINNINGS:
            begun[key] = Stretch(
                kind, record["time"], max(record["time"], run[-1]["time"]), record, False
            )
        elif kind:
            begun.pop(key, None)
            stretches.append(
                Stretch(kind, record["time"] - record["duration"], record["time"], record)
            )
    return sorted([*stretches, *begun.values()], key=lambda stretch: stretch.start)


def lanes_of(run: list[Json]) -> list[list[Stretch]]:
    """Turns, model calls, then tools; overlapping stretches of a kind get a lane each."""
    lanes: dict[str, list[list[Stretch]]] = {kind: [] for kind in ENDINGS.values()}
    for stretch in stretches_of(run):
        own = lanes[stretch.kind]
        free = next((lane for lane in own if lane[-1].end <= stretch.start + 1e-4), None)
        if free:
            free.append(stretch)
        else:
            own.append([stretch])
    return [lane for own in lanes.values() for lane in own]


def chrome_trace(runs: list[list[Json]]) -> Json:
    """Each run is a process, and each of its lanes a thread."""
    origin = min(run[0]["time"] for run in runs)
    events: list[Json] = []
    for process, run in enumerate(runs, 1):
        title = f"{run[0]['agent']} {run[0]['run_id'][:8]}"
        events.append({"ph": "M", "pid": process, "name": "process_name", "args": {"name": title}})
        for thread, lane in enumerate(lanes_of(run), 1):
            place = {"pid": process, "tid": process * 1000 + thread}
            events.append(
                {**place, "ph": "M", "name": "thread_name", "args": {"name": lane[0].kind}}
            )
            free_from = 0
            for stretch in lane:
                start = max(free_from, round((stretch.start - origin) * 1e6))
                free_from = max(start, round((stretch.end - origin) * 1e6))
                details = {key: value for key, value in stretch.record.items() if value}
                span = {"ph": "X", "ts": start, "dur": free_from - start, "args": details}
                events.append({**place, **span, "name": stretch.name, "cat": stretch.kind})
    return {"traceEvents": events, "displayTimeUnit": "ms"}
