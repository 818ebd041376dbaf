#!/usr/bin/env python3
"""Questions to a local model about a folder: ones that it answers, ones that it does not, and sums.

The first two are from XQuAD. The sums are over a CSV file of 50,000 made-up orders, which lies in
the same folder. Each answer goes into --out, and a second run goes on from there.
"""

import argparse
import collections
import csv
import datetime
import json
import os
import random
import re
import statistics
import sys
from pathlib import Path

import xquad
from measure import ROOT, heading, installed, row

sys.path.append(str(ROOT))

import zsmith

CUSTOMERS = ("Aldervale", "Brightwater", "Corvina", "Dunmore", "Eastgate", "Fennick", "Galloway")
PRODUCTS = ("bolts", "cable", "gaskets", "hinges", "paint", "pipes", "timber", "valves")
REGIONS = ("North", "South", "East", "West")
Order = collections.namedtuple("Order", "number date customer region product quantity amount")


def save_orders(path):
    dice = random.Random(30)
    orders = []
    for number in range(10_001, 60_001):
        date = datetime.date(2024, 1, 1) + datetime.timedelta(dice.randrange(731))
        names = (dice.choice(each) for each in (CUSTOMERS, REGIONS, PRODUCTS))
        amount = round(dice.lognormvariate(4, 1), 2)
        orders.append(Order(number, date, *names, dice.randint(1, 40), amount))
    with path.open("w", newline="") as file:
        headings = "Order No", "Date", "Customer", "Region", "Product", "Quantity", "Amount (EUR)"
        csv.writer(file).writerows([headings, *orders])
    return orders


def sums(orders, half):
    """Return questions, each with all that its answer must have."""

    def total(field, **wanted):
        fitting = (x for x in orders if all(getattr(x, k) == v for k, v in wanted.items()))
        return sum(getattr(order, field) for order in fitting)

    def count(fits):
        return sum(map(fits, orders))

    def best(names, key, field):
        return max(names, key=lambda name: total(field, **{key: name}))

    if half == "tuning":
        return {
            "How much did each region bring in?": [total("amount", region=x) for x in REGIONS],
            "How many valves have we sold?": [total("quantity", product="valves")],
            "Which region has the highest revenue?": [best(REGIONS, "region", "amount")],
            "Number of orders in 2024": [count(lambda x: x.date.year == 2024)],
        }
    in_march = [x.amount for x in orders if (x.date.year, x.date.month) == (2025, 3)]
    pipes = [order.amount for order in orders if order.product == "pipes"]
    return {
        "What is the total per customer?": [total("amount", customer=x) for x in CUSTOMERS],
        "How many orders did Dunmore place?": [count(lambda x: x.customer == "Dunmore")],
        "What was our revenue in March 2025?": [sum(in_march)],
        "Which product sold the most units?": [best(PRODUCTS, "product", "quantity")],
        "What is the average amount of an order for pipes?": [statistics.mean(pipes)],
        "How many orders were above 500 euros?": [count(lambda x: x.amount > 500)],
        "Who placed the largest single order?": [max(orders, key=lambda x: x.amount).customer],
        "How much did Corvina spend on paint?": [
            total("amount", customer="Corvina", product="paint")
        ],
        "How many orders does each region have?": [
            count(lambda x, name=name: x.region == name) for name in REGIONS
        ],
        "Wie viele Stück hat Fennick insgesamt bestellt?": [total("quantity", customer="Fennick")],
    }


def plain(text):
    """Normalise as SQuAD's own scorer does."""
    words = re.sub(r"[^\w\s]", "", re.sub(r"[-\u2013\u2014]", " ", text.lower())).split()
    return " ".join(word for word in words if word not in ("a", "an", "the"))


def has_value(answer, value):
    if isinstance(value, str):
        return f" {plain(value)} " in f" {plain(answer)} "
    written = re.findall(r"\d(?:[.,]?\d)*", answer)
    return any(abs(x - value) < 0.011 for each in written for x in zsmith.readings_of(each))


def cases(folder, options):
    """Yield each case's kind, its question, the values that it wants, and their paragraph."""
    every = xquad.articles(options.xquad)
    kept, removed, gone = xquad.split(every, options.half)
    xquad.save(every, folder, gone)
    if "sums" in options.parts:
        for question, values in sums(save_orders(folder / "orders.csv"), options.half).items():
            yield "sums", question, values, ""
    for pair in list(zip(kept, removed))[: options.first]:
        for kind, question in zip(("answered", "removed"), pair):
            if kind in options.parts:
                yield kind, question.text, [question.answer], question.paragraph


def outcome(kind, values, paragraph, result):
    answer, _ = zsmith.without_citations(result.text)
    if kind == "removed":
        return answer == zsmith.DOCUMENTS_DO_NOT_SAY
    has_source = kind == "sums" or any(source.quote in paragraph for source in result.sources)
    return has_source and all(has_value(answer, value) for value in values)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=("answered", "removed", "sums"))
    parser.add_argument("--half", choices=("tuning", "test"), default="test")
    parser.add_argument("--first", type=int, help="only so many XQuAD questions of each kind")
    for name in "xquad", "model", "library", "embedding", "out":
        parser.add_argument(f"--{name}", type=Path, required=True)
    options = parser.parse_args()
    options.out.touch()
    records = [json.loads(line) for line in options.out.read_text().splitlines()]
    config = {
        "local.library": str(options.library),
        "documents.embedding.model": str(options.embedding),
        "documents.embedding.duration": 0,
        "log.sink": "none",
    }
    with installed() as (home, _), options.out.open("a") as out:
        os.environ["ZSMITH_HOME"] = str(home / "zsmith")
        for kind, question, values, paragraph in list(cases(home / "docs", options)):
            if any(record["question"] == question for record in records):
                continue
            agent = zsmith.Agent(model=f"local:{options.model}", config=config)
            result = agent.with_documents(home / "docs").run(question)
            is_right = outcome(kind, values, paragraph, result)
            case = {"kind": kind, "question": question, "wanted": values, "right": is_right}
            records.append({**case, **result.to_dict()})
            print(json.dumps(records[-1]), file=out, flush=True)
    heading("Questions", "Right", "Declined", "Wrong, with a doubt", "Median seconds")
    for kind in options.parts:
        own = [record for record in records if record["kind"] == kind]
        declined = sum(record["text"] == zsmith.DOCUMENTS_DO_NOT_SAY for record in own)
        doubted = sum(bool(record["doubts"]) and not record["right"] for record in own)
        seconds = statistics.median(record["duration"] for record in own)
        right = f"{sum(record['right'] for record in own)} of {len(own)}"
        row(kind, right, declined, doubted, f"{seconds:.0f}")


if __name__ == "__main__":
    main()
