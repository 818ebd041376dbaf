#!/usr/bin/env python3
"""Measures `extract` beside llama-server with a schema, and beside LangExtract, on one GGUF.

--sroie is the folder `data` of zzzDavid/ICDAR-2019-SROIE, and --banking is `banking_data` of
PolyAI-LDN/task-specific-datasets. The case `langextract` needs the package langextract[openai].
"""

import concurrent.futures
import json
import time
from pathlib import Path

from extraction_data import (
    RECEIPT_FIELDS,
    banking_rows,
    comparable,
    receipt_labels,
    receipt_numbers,
    receipt_text,
)
from local_bench import Bench, Journal, bench_parser, empty_home, zsmith
from measure import heading, row

RECEIPT_TASK = "Extract the company, the date and the total from the receipt, in its exact words."


def examples_of(options):
    return [
        (receipt_text(options.sroie, number), receipt_labels(options.sroie, number))
        for number in receipt_numbers(options.sroie, "examples")
    ]


def answer_in_schema(post, system, examples, text, schema):
    """Ask llama-server. It is shown the schema too, in the system prompt, where it is cached."""
    messages = [{"role": "system", "content": f"{system}\n{zsmith.schema_instruction(schema)}"}]
    for shown, answer in examples:
        messages.append({"role": "user", "content": shown})
        messages.append({"role": "assistant", "content": json.dumps(answer)})
    messages.append({"role": "user", "content": text})
    form = {"type": "json_schema", "json_schema": {"schema": schema}}
    request = dict(messages=messages, response_format=form, temperature=0, max_tokens=200)
    try:
        return json.loads(post(request)["content"])
    except (KeyError, ValueError):
        return {}


def object_schema(properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def served_receipts(bench, numbers):
    schema = object_schema({field: {"type": "string"} for field in RECEIPT_FIELDS})
    examples = examples_of(bench.options)
    with bench.server() as post:
        for number in numbers:
            text = receipt_text(bench.options.sroie, number)
            yield {"values": answer_in_schema(post, RECEIPT_TASK, examples, text, schema)}


def langextract_receipts(bench, numbers):
    """Each receipt is one chunk, and the first value of each field counts."""
    import langextract
    from langextract.data import ExampleData, Extraction
    from langextract.factory import ModelConfig

    examples = [
        ExampleData(text, [Extraction(field, value) for field, value in labels.items()])
        for text, labels in examples_of(bench.options)
    ]
    with bench.server_url() as url:
        given = {"api_key": "none", "base_url": url, "temperature": 0, "max_output_tokens": 400}
        config = ModelConfig("local", "OpenAILanguageModel", given)
        for number in numbers:
            text = receipt_text(bench.options.sroie, number)
            document = langextract.extract(
                text, RECEIPT_TASK, examples, config=config, max_char_buffer=10_000
            )
            found = reversed(document.extractions)
            yield {"values": {each.extraction_class: each.extraction_text for each in found}}


def our_receipts(bench, numbers, from_scans=False):
    options = bench.options
    for number in [*numbers, *receipt_numbers(options.sroie, "examples")]:
        (Path.home() / f"{number}.txt").write_text(receipt_text(options.sroie, number))
    examples = []
    for number in receipt_numbers(options.sroie, "examples"):
        labels = receipt_labels(options.sroie, number)
        typed = {field: comparable(field, labels[field]) for field in ("date", "total")}
        examples.append((Path.home() / f"{number}.txt", {**labels, **typed}))
    paths = [
        options.sroie / "img" / f"{number}.jpg" if from_scans else Path.home() / f"{number}.txt"
        for number in numbers
    ]
    agent = zsmith.Agent(config={**bench.settings, "local.context.length": 8192})
    for result in agent.extract(paths, "company, date: date, total: decimal", examples=examples):
        evidence = result.to_dict()["evidence"]
        flagged = [field for field in RECEIPT_FIELDS if result.error or evidence[field]["doubt"]]
        yield {"values": result.to_dict()["output"] or {}, "flagged": flagged, "evidence": evidence}


RECEIPT_READERS = {
    "receipts": our_receipts,
    "scans": lambda bench, numbers: our_receipts(bench, numbers, from_scans=True),
    "server": served_receipts,
    "langextract": langextract_receipts,
}


def receipts(bench, case):
    options = bench.options
    journal = Journal(options.out)
    numbers = receipt_numbers(options.sroie, options.part)[: 20 if case == "scans" else None]
    numbers = numbers[: options.first]
    todo = [number for number in numbers if (case, number) not in journal.rows]
    for number, found in zip(todo, RECEIPT_READERS[case](bench, todo)):
        journal.add({"harness": case, "id": number, **found})

    right = dict.fromkeys(RECEIPT_FIELDS, 0)
    unflagged = []
    unfounded = 0
    for number in numbers:
        found = journal.rows[case, number]
        text = comparable("company", receipt_text(options.sroie, number))
        for field, label in receipt_labels(options.sroie, number).items():
            value = found["values"].get(field)
            is_right = comparable(field, value) == comparable(field, label)
            right[field] += is_right
            if field not in found.get("flagged", ()):
                unflagged.append(is_right)
                quote = found["evidence"][field]["quote"] if "evidence" in found else value
                unfounded += comparable("company", quote) not in text
    whole = f"{sum(right.values())} of {3 * len(numbers)}"
    row(case, whole, *right.values(), f"{sum(unflagged)} of {len(unflagged)}", unfounded)


def labels(bench):
    """The two sides take turns, after both have warmed up."""
    options = bench.options
    names, rows = banking_rows(options.banking, options.part)
    rows = rows[: options.first]
    schema = object_schema({"topic": {"type": "string", "enum": names}})
    agent = zsmith.Agent(config=bench.settings)

    def ours(texts):
        results = agent.extract([{"text": text} for text in texts], schema, column="text")
        return [(each.output["topic"], each.evidence["topic"]) for each in results]

    def theirs(texts):
        def label(text):
            answer = answer_in_schema(post, "Label the customer's message.", [], text, schema)
            return answer.get("topic"), None

        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            return list(pool.map(label, texts))

    found = {ours: [], theirs: []}
    seconds = {ours: 0, theirs: 0}
    with bench.server("--kv-unified", slots=8) as post:
        for side in found:
            side([f"Where is parcel {number}?" for number in range(8)])
        for start in range(0, len(rows), 100):
            for side in found:
                started = time.perf_counter()
                found[side] += side([text for text, _ in rows[start : start + 100]])
                seconds[side] += time.perf_counter() - started
    heading("Labels", "Right", "Seconds")
    for name, side in ("zsmith", ours), ("llama-server", theirs):
        right = sum(given == label for (given, _), (_, label) in zip(found[side], rows))
        row(name, f"{right} of {len(rows)}", f"{seconds[side]:.0f}")
    judged = sorted(
        (evidence.confidence, bool(evidence.doubt), given != label)
        for (given, evidence), (_, label) in zip(found[ours], rows)
    )
    errors = sum(is_wrong for *_, is_wrong in judged)
    least_sure = sum(is_wrong for *_, is_wrong in judged[: len(rows) // 5])
    unflagged = [not is_wrong for _, is_flagged, is_wrong in judged if not is_flagged]
    print(f"The least sure fifth holds {least_sure} of {errors} errors.")
    print(f"Of the {len(unflagged)} that are not flagged, {sum(unflagged)} are right.")


def main():
    parser = bench_parser(__doc__)
    parser.add_argument("cases", nargs="+", choices=[*RECEIPT_READERS, "labels"])
    for name in "sroie", "banking", "out":
        parser.add_argument(f"--{name}", type=lambda path: Path(path).resolve(), required=True)
    parser.add_argument("--part", choices=["test", "tuning"], default="test")
    parser.add_argument("--first", type=int, help="take only so many items")
    options = parser.parse_args()
    with empty_home():
        bench = Bench(options)
        heading("Receipts", "Right", *RECEIPT_FIELDS, "Not flagged, and right", "Not in the text")
        for case in options.cases:
            if case == "labels":
                labels(bench)
            else:
                receipts(bench, case)


if __name__ == "__main__":
    main()
