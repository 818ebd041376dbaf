"""An agent over a made-up firm's mixed folder, for `zsmith eval office.jsonl office.py`.

It writes the folder first, and needs python-docx, python-pptx, openpyxl and reportlab for that.
"""

import datetime
import tempfile
from pathlib import Path

import docx
import openpyxl
import pptx
from reportlab.pdfgen.canvas import Canvas

from zsmith import Agent

HANDBOOK = {
    "Working hours": "Core hours are from 10:00 to 15:00. Overtime needs your lead's consent.",
    "Vacation": "Full-time staff have 28 days of paid vacation a year. Five can be carried over.",
    "Sick leave": "Tell your lead on the first day. A doctor's note is needed from the fourth day.",
    "Equipment": "Laptops are replaced every 36 months. Report a lost one at once.",
}
LEASE = [
    ["Lease of the warehouse at Dock Road 12", "The lease begins on 1 April 2024."],
    ["Rent", "The monthly rent is 4,350 euros, due on the third working day."],
    ["Termination", "Either party may end the lease with a notice of 9 months."],
]
SLIDES = {
    "Plans for 2027": "One new branch, and a second shift in the warehouse",
    "The new branch": "It opens in Gdansk in September, with 14 staff",
    "Risks": "Freight prices, and finding drivers",
}
TEXTS = {
    "it/network.md": "# Network\n\n## Guest wifi\nThe guest network is called Harbour-Guest.\n\n"
    "## Backups\nBackups run each night at 02:30, and are kept for 45 days.\n",
    "travel.html": "<h1>Travel</h1><h2>Hotels</h2><p>A hotel may cost up to 135 euros a night.</p>"
    "<h2>Trains</h2><p>Book second class, at least a week ahead.</p>",
    "suppliers.csv": "Supplier,Goods,Delivery days\nNorthpack,boxes,4\nTapeline,tape,2\n"
    "Woodline,pallets,17\n",
    "minutes.txt": "Meeting of 3 March\nThe fire drill is moved to 22 May.\nThe canteen stays.\n",
}


def write_folder(folder):
    handbook = docx.Document()
    for title, text in HANDBOOK.items():
        handbook.add_heading(title)
        handbook.add_paragraph(text)
    handbook.save(folder / "handbook.docx")
    lease = Canvas(str(folder / "lease.pdf"))
    for lines in LEASE:
        for number, line in enumerate(lines):
            lease.drawString(60, 760 - 24 * number, line)
        lease.showPage()
    lease.save()
    deck = pptx.Presentation()
    for title, text in SLIDES.items():
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
        slide.placeholders[1].text = text
    deck.save(folder / "plans.pptx")
    book = openpyxl.Workbook()
    book.active.title = "Vehicles"
    book.active.append(["Vehicle", "Kilometres", "Next inspection"])
    book.active.append(["Van", 81200, datetime.date(2027, 2, 11)])
    book.active.append(["Truck", 243900, datetime.date(2027, 6, 30)])
    book.save(folder / "fleet.xlsx")
    for name, text in TEXTS.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


FOLDER = tempfile.TemporaryDirectory()
write_folder(Path(FOLDER.name))
agent = Agent("office").with_documents(FOLDER.name)
