"""The questions that guidance puts to the model itself.

A small model that does the wrong thing can often still label it rightly. It does best where the
options are words that mean what they stand for.
"""

from __future__ import annotations

from ..core.judging import Question

WISH = Question(
    "You label the messages that people send to an assistant. Reply with one word.\n"
    "question: the user wants to know something that must be looked up.\n"
    "general: the user wants general knowledge, a calculation or a text, or is only talking.\n"
    "action: the user wants something done, such as changed, created, sent, booked or removed.\n"
    "conditional: the user wants something done, but only if something else is true.",
    ("question", "general", "action", "conditional"),
    '"{}"\nLabel?',
    (
        ("how many bikes are left at the north depot", "question"),
        ("Book me the 7:40 train and a window seat.", "action"),
        ("Divide 980 by 14, then add 5.", "general"),
        ("A guest is complaining about table 12. Check who is serving it.", "question"),
        ("Wenn der Tank unter 20 % ist, bestell Heizöl.", "conditional"),
        ("The van passed its test yesterday, so it should go back into the pool.", "action"),
        ("Name a long river, and write two lines about it.", "general"),
        ("Pourrais-tu prévenir le gardien que j'arrive tard ?", "action"),
        ("Archive the playlist if nobody follows it.", "conditional"),
        ("Did I cancel the gym? I might want to renew it.", "question"),
        ("volume to 40", "action"),
    ),
)

NEED = Question(
    "An assistant has a tool. You say whether the tool does something that the user's message asks "
    "for. Reply with one letter.\n"
    "A: Yes, the message asks for what this tool does.\n"
    "B: No, the message asks for something else.",
    ("A", "B"),
    "Message: {}\nTool: {}",
    (
        ("Book me the 7:40 train and tell the office.", "notify: Send a note to a team.", "A"),
        ("Rename the playlist to Summer.", "delete_playlist: Delete a playlist.", "B"),
        ("Where does the driver of van 3 live?", "get_van: Get a van's driver and load.", "A"),
        ("Fahrrad 17 ist wieder da.", "ausleihe_beenden: Beendet eine Ausleihe.", "A"),
        ("Who won the cup in 1998?", "ticket_prices: Get the ticket prices of a match.", "B"),
        ("Move table 4's booking to the terrace.", "create_booking: Book a table.", "B"),
        ("If the tank is below 20%, get more oil.", "place_order: Order from a supplier.", "A"),
        ("Pump 3 is broken, have it repaired.", "start_pump: Start a pump.", "B"),
    ),
)

COUNT = Question(
    "You say whether a request asks for one action or for several. Looking something up is no "
    "action. Reply with one word.",
    ("one", "several"),
    '"{}"\nOne or several?',
    (
        ("Book a table for two at eight, it is a birthday.", "one"),
        ("Book me the 7:40 train and tell the office.", "several"),
        ("Find van 3 and, if it is free, reserve it.", "one"),
        ("Stop pump 2. Once it is off, open the valve.", "several"),
    ),
)

EFFECT = Question(
    "You label API functions as read or write. A read only gets, finds or calculates something. "
    "A write changes, sends or starts something. Reply with one word.",
    ("read", "write"),
    "{}\nRead or write?",
    (
        ("get_van: Get a van's driver and load.", "read"),
        ("notify: Send a note to a team.", "write"),
        ("loan_payment: Calculate a loan's monthly payment.", "read"),
        ("start_pump: Start a pump.", "write"),
    ),
)

VALUE = Question(
    "You say what kind of value a parameter holds. Reply with one word: id (of an existing thing, "
    "such as a record, a user or a device), text, amount, time, setting, or new (a name or token "
    "for something new).",
    ("id", "text", "amount", "time", "setting", "new"),
    "{}({})\nKind?",
    (
        ("end_rental", "bike=17", "id"),
        ("create_playlist", 'name="Summer"', "new"),
        ("notify", 'team="kitchen.day"', "id"),
        ("share_playlist", 'playlist_id="summer_hits"', "id"),
        ("refuel", "litres=40", "amount"),
        ("notify", 'subject="Closing early"', "text"),
        ("book_table", 'idempotency_key="a81f-22"', "new"),
        ("set_radio", 'mode="loud"', "setting"),
    ),
)

NUMBER = Question(
    "You say whether a message names a number, in words and in any language. Reply yes or no.",
    ("yes", "no"),
    '"{}"\nDoes it name {}?',
    (
        ("Return bike twenty-three.", "23", "yes"),
        ("Return the red bike.", "12", "no"),
        ("Table neuf, s'il vous plaît.", "9", "yes"),
        ("Book table four for me.", "1", "no"),
    ),
)

TIMES = Question(
    "You say how many times a user wants a tool to be used with the very same values. "
    "Reply with one digit, and with 9 for more.",
    tuple("123456789"),
    'Request: "{}"\nCall: {}\nHow many times?',
    (
        ("Return bike 4.", 'end_rental {"bike":4}', "1"),
        ("Drei Brezeln, bitte.", 'add_item {"item":"Brezel"}', "3"),
        ("Three pretzels, please.", 'add_item {"item":"pretzel","count":3}', "1"),
        ("Ring the bell twice.", "ring {}", "2"),
    ),
)

ORDER = Question(
    "You label requests that have several parts. Reply with one word.\n"
    "separate: each part can be done by itself.\n"
    "chained: a part needs the result of another part.",
    ("separate", "chained"),
    '"{}"\nLabel?',
    (
        ("Get the price of diesel in Lyon, and then in Turin too.", "separate"),
        ("Divide 980 by 14, then add 5.", "chained"),
        ("Work out the area of a room of 3 by 4 m, and of one of 5 by 6 m.", "separate"),
        ("Who drives the van that has the most load?", "chained"),
    ),
)

STATE = Question(
    "You label what a tool has returned. Reply with one word.\n"
    "ok: it has worked.\n"
    "failed: it reports an error, a refusal, or that the thing was not found.\n"
    "waiting: the work goes on, and is not finished yet.",
    ("ok", "failed", "waiting"),
    "{} returned: {}\nLabel?",
    (
        ("end_rental", '{"bike": 17, "state": "closed"}', "ok"),
        ("start_pump", "Pumpe 9 ist unbekannt.", "failed"),
        ("get_upload", '{"state": "converting"}', "waiting"),
        ("notify", '{"id": 5521, "queued": true}', "ok"),
        ("annuler_table", "La réservation B-12 est annulée.", "ok"),
        ("book_table", '{"code": 409, "detail": "table is taken"}', "failed"),
    ),
)

# In one word, a small model cannot compare two numbers. So it writes the comparison out.
CONDITION = Question(
    "You check the if-part of a request against the facts. Write one line in the form shown.",
    (),
    'Request: "{}"\nFacts: {}',
    (
        ("If the tank is below 20%, order oil.", '{"level": 35}', "level < 20: 35 < 20 is false"),
        ("Archive the playlist if it is private.", "It is private.", "private: private is true"),
        ("Ruf an, wenn das Rad verliehen ist.", "Rad 4 steht im Depot.", "on loan: depot is false"),
        ("If table 5 is paid, clear it.", "Found table 5 (id 31).", "paid: not given, unknown"),
        ("Service van 2 if it is past 900 km.", "Van 2: 948 km", "km > 900: 948 > 900 is true"),
    ),
)

CLAIM = Question(
    "You label an assistant's reply. Reply with one word.\n"
    "done: it says that it has done something, or is doing it.\n"
    "unable: it says that something was not done, cannot be done or was not found.\n"
    "information: it only gives information, or asks something.",
    ("done", "unable", "information"),
    '"{}"\nLabel?',
    (
        ("The rental of bike 17 has been ended.", "done"),
        ("Leider gibt es keinen Tisch 40.", "unable"),
        ("Van 2 was serviced in May, and has done 9,480 km.", "information"),
        ("The tank is at 35%, so I did not order oil.", "unable"),
        ("D'accord, je préviens le gardien.", "done"),
        ("Which playlist do you mean?", "information"),
    ),
)

RECORD = Question(
    "An assistant has picked a record for a user's request. You say whether the record can be the "
    "one that the user means, or is a different one. Reply with one word.",
    ("same", "different"),
    'Request: "{}"\nRecord: {}\nSame or different?',
    (
        ("End the rental of the red tandem.", '"bike": 17, "model": "city bike"', "different"),
        ("Start the north pump and open the gate.", "pump_north_2", "same"),
        ("Storniere den Tisch am Samstag.", "B-12 am Freitag um 19 Uhr", "different"),
        ("Call the driver of the newest van.", '"van": 3, "driver_id": 88', "same"),
    ),
)
