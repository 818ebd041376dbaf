"""The receipts and the messages that extraction is measured on, split before any tuning."""

import csv
import datetime
import json
import random
import re
from decimal import Decimal

RECEIPT_FIELDS = "company", "date", "total"
DATE_FORMS = "%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y", "%Y %m %d", "%m %d %Y", "%b %d %Y"


def receipt_numbers(folder, part):
    """Return the two "examples", the 60 to "test" on, or the 60 for "tuning"."""
    numbers = sorted(path.stem for path in (folder / "key").glob("*.json"))
    random.Random(31).shuffle(numbers)
    return {"examples": numbers[:2], "test": numbers[2:62], "tuning": numbers[62:122]}[part]


def receipt_text(folder, number):
    """Return SROIE's own lines, without their coordinates."""
    lines = (folder / "box" / f"{number}.csv").read_text(errors="replace").splitlines()
    return "\n".join(line.split(",", 8)[-1] for line in lines if line.strip())


def receipt_labels(folder, number):
    labels = json.loads((folder / "key" / f"{number}.json").read_text())
    return {field: labels.get(field, "") for field in RECEIPT_FIELDS}


def comparable(field, value):
    """Reduce a label or anyone's answer to what counts: no case, marks, currency or time of day."""
    text = "" if value is None else str(value)
    if field == "company":
        return re.sub(r"[\W_]+", "", text).casefold()
    if field == "total":
        found = re.search(r"-?\d*\.?\d+", re.sub(r"[, ]|RM|\$", "", text))
        return Decimal(found[0]) if found else None
    parts = " ".join(re.findall(r"\d+|[A-Za-z]+", text)[:3])
    for form in (*DATE_FORMS, "%d %B %Y"):
        try:
            return datetime.datetime.strptime(parts, form).date()
        except ValueError:
            continue
    return text


def banking_rows(folder, part):
    """Return ten of Banking77's labels, and 300 rows: of its test file, or else of its training."""
    name = "test.csv" if part == "test" else "train.csv"
    with (folder / name).open(newline="", encoding="utf-8") as file:
        rows = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
    dice = random.Random(31)
    labels = sorted(dice.sample(sorted({label for _, label in rows}), 10))
    return labels, dice.sample([row for row in rows if row[1] in labels], 300)
