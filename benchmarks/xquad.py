"""XQuAD as a folder of documents. One half of its articles is to tune on, and one to test."""

import json
import random
from typing import NamedTuple

QUESTIONS = 60


class Question(NamedTuple):
    id: str
    text: str
    answer: str
    file: str
    paragraph: str


def articles(folder, language="en"):
    return json.loads((folder / f"xquad.{language}.json").read_text(encoding="utf-8"))["data"]


def file_name(article):
    return article["title"].replace("/", " ") + ".txt"


def questions_on(article, paragraph):
    return [
        Question(
            x["id"],
            x["question"],
            x["answers"][0]["text"],
            file_name(article),
            paragraph["context"],
        )
        for x in paragraph["qas"]
    ]


def save(every, folder, without=()):
    folder.mkdir(parents=True, exist_ok=True)
    for article in every:
        texts = [x["context"] for x in article["paragraphs"] if x["context"] not in without]
        path = folder / file_name(article)
        text = "\n\n".join(texts)
        if not (path.exists() and path.read_text(encoding="utf-8") == text):
            path.write_text(text, encoding="utf-8")
    return folder


def split(every, half):
    """Choose two paragraphs of each article to remove. Return questions on the rest and on them."""
    dice = random.Random(30)
    kept, removed = [], []
    for article in every[("tuning", "test").index(half) :: 2]:
        paragraphs = dice.sample(article["paragraphs"], len(article["paragraphs"]))
        for number, paragraph in enumerate(paragraphs):
            (removed if number < 2 else kept).extend(questions_on(article, paragraph))
    gone = {question.paragraph for question in removed}
    return dice.sample(kept, QUESTIONS), dice.sample(removed, QUESTIONS), gone
