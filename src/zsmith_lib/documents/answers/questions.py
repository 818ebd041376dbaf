"""The questions about documents that are put to the model itself, beside a run."""

from __future__ import annotations

from ...core.judging import Question

PURPOSE = Question(
    "You label what people ask of an assistant that has their documents. Reply with one word.\n"
    "question: one question, with one answer.\n"
    "overview: a summary, a comparison, a list of all that fits, or several questions at once.\n"
    "other: a greeting, thanks, talk about the assistant, or an order to do or write something.",
    ("question", "overview", "other"),
    '"{}"\nLabel?',
    (
        ("notice period for the flat in Leeds", "question"),
        ("Sum up the minutes of the last board meeting.", "overview"),
        ("Thanks! What else can you do?", "other"),
        ("What are the two conditions for a refund?", "question"),
        ("Which of our suppliers are abroad, and when do their contracts end?", "overview"),
        ("Warum wurde der Umzug verschoben?", "question"),
        ("Put that in French and mail it to the caretaker.", "other"),
    ),
)

# SUPPORT and TABLE have no samples, since those make a small model say "no" to much that fits.
SUPPORT = Question(
    "You read texts carefully, and use nothing but the text.",
    ("Yes", "No"),
    "Text: {}\n\nQuestion: {}\n\n"
    "Does the text contain the answer to this question? Reply Yes or No.",
    (),
)

TABLE = Question(
    "You are a data analyst.",
    ("Yes", "No"),
    "Table {}\n\nQuestion: {}\n\n"
    "Can an SQL query on this table answer the question? Reply Yes or No.",
    (),
)

_TRIPS = (
    "trips, 900 rows: day date ('2019-01-02' to '2021-12-30'), driver text (such as 'Ito', "
    "'Novak'), van text ('small', 'large'), parcels number, fee_usd number"
)
SQL = Question(
    "You write one SQLite query that answers a question. Write only the query, on one line.",
    (),
    "Table {}\n\nQuestion: {}",
    (
        (
            _TRIPS,
            "Which driver has earned the most?",
            "SELECT driver, SUM(fee_usd) AS fees FROM trips GROUP BY 1 ORDER BY 2 DESC LIMIT 1",
        ),
        (
            "as before",
            "How many trips did a large van make in May 2020?",
            "SELECT COUNT(*) AS trips FROM trips WHERE van = 'large' AND day LIKE '2020-05%'",
        ),
        (
            "as before",
            "Give me the mean load for each year.",
            "SELECT substr(day, 1, 4) AS year, AVG(parcels) AS mean_load FROM trips GROUP BY 1",
        ),
    ),
    most_tokens=200,
)

NAME = Question(
    "You say whether a word in a sentence is a proper name, such as that of a person, a place, a "
    "firm or a product. Reply yes or no.",
    ("yes", "no"),
    '"{}"\nIs "{}" a proper name?',
    (
        ("The depot was built by Harlan and Sons.", "Harlan", "yes"),
        ("According to the lease, rent is due monthly.", "According", "no"),
        ("Die Frist beträgt drei Monate.", "Frist", "no"),
        ("Turin has the largest plant.", "Turin", "yes"),
    ),
)
