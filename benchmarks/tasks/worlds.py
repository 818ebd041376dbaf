"""Small systems for a model to work in. Each public method is a tool, and each case gets a new one.

Nothing here imports a harness, so that all of them can be given the same tools.
"""

import inspect
from typing import Literal

# fmt: off
SUBJECTS = (
    "calendar event", "playlist", "recipe", "parking permit", "podcast", "workout",
    "survey", "photo album", "newsletter", "meter reading",
)
# fmt: on


def action(method):
    """Mark a tool that changes something."""
    method.is_action = True
    return method


def found(table, key, what):
    if key not in table:
        raise LookupError(f"there is no {what} {key}")
    return table[key]


class World:
    def tools(self):
        methods = inspect.getmembers(self, inspect.ismethod)
        return [method for name, method in methods if name != "tools" and name[0] != "_"]


class Shop(World):
    def __init__(self):
        self.customers = {"mira@example.com": "C-4471", "jon@example.org": "C-9038"}
        self.orders = {
            "A-20931": {
                "customer_id": "C-4471",
                "sku": "LMP-17",
                "quantity": 3,
                "parcel": "PX88120",
            },
            "A-57204": {
                "customer_id": "C-9038",
                "sku": "KTL-52",
                "quantity": 2,
                "parcel": "PX30467",
            },
            "A-61877": {
                "customer_id": "C-9038",
                "sku": "RUG-08",
                "quantity": 1,
                "parcel": "PX71953",
            },
        }
        self.products = {
            "LMP-17": {"name": "desk lamp", "price": 37.45, "supplier_id": "S-310"},
            "KTL-52": {"name": "kettle", "price": 58.9, "supplier_id": "S-722"},
            "RUG-08": {"name": "wool rug", "price": 214.0, "supplier_id": "S-310"},
        }
        self.suppliers = {
            "S-310": {"name": "Nordlys", "phone": "555-0142"},
            "S-722": {"name": "Brightware", "phone": "555-0187"},
        }
        self.parcels = {"PX88120": "Leipzig", "PX30467": "Ghent", "PX71953": "Porto"}
        self.is_tracker_busy = {"PX71953": True}

    def find_customer(self, email: str):
        """Find a customer by e-mail address."""
        return {"customer_id": found(self.customers, email, "customer")}

    def list_orders(self, customer_id: str):
        """List the ids of a customer's orders."""
        ids = [key for key, order in self.orders.items() if order["customer_id"] == customer_id]
        if not ids:
            raise LookupError(f"there is no customer {customer_id}")
        return ids

    def get_order(self, order_id: str):
        """Get an order's product, quantity and parcel number."""
        if not order_id.startswith("A-"):
            raise ValueError("an order id is A- and then its five digits")
        return found(self.orders, order_id, "order")

    def get_product(self, sku: str):
        """Get a product's name, price and supplier."""
        return found(self.products, sku, "product")

    def get_supplier(self, supplier_id: str):
        """Get a supplier's name and phone number."""
        return found(self.suppliers, supplier_id, "supplier")

    def track_parcel(self, parcel: str):
        """Say in which city a parcel is."""
        if self.is_tracker_busy.pop(parcel, False):
            raise TimeoutError("the carrier did not answer in time")
        return {"city": found(self.parcels, parcel, "parcel")}

    @action
    def cancel_order(self, order_id: str):
        """Cancel an order."""
        found(self.orders, order_id, "order")
        return "cancelled"


class Office(World):
    def __init__(self):
        self.people = {
            5120: {"name": "Ada", "manager_id": 7733, "room": "B14", "salary": 5840},
            7733: {"name": "Tomas", "manager_id": 2608, "room": "C03", "salary": 7315},
            2608: {"name": "Ines", "manager_id": None, "room": "D27", "salary": 9120},
            4196: {"name": "Yusuf", "manager_id": 2608, "room": "A09", "salary": 6275},
        }
        self.polls = 0
        self.is_rate_limited = True

    def find_employee(self, name: str):
        """Find an employee's id by first name."""
        ids = {person["name"].lower(): key for key, person in self.people.items()}
        return {"employee_id": found(ids, name.lower(), "employee")}

    def get_employee(self, employee_id: int):
        """Get an employee's name, manager, room and monthly salary."""
        return found(self.people, employee_id, "employee")

    def calculate(self, a: float, operation: Literal["+", "-", "*", "/"], b: float):
        """Calculate with two numbers."""
        value = {"+": a + b, "-": a - b, "*": a * b, "/": b and a / b}[operation]
        return f"{value:.12g}"

    def exchange_rate(self, currency: str):
        """Get the price of one euro in another currency."""
        if currency == "CHF" and self.is_rate_limited:
            self.is_rate_limited = False
            raise RuntimeError("429 too many requests")
        rates = {"USD": 1.163, "JPY": 171.4, "CHF": 0.931, "GBP": 0.874}
        return found(rates, currency, "currency code")

    def free_rooms(self, day: str):
        """List the meeting rooms that are free on a day."""
        if len(day) != 10 or day[2] != ".":
            raise ValueError("write the day as DD.MM.YYYY")
        return ["Aurora"]

    def export_status(self, job: str):
        """Check on an export job."""
        self.polls += 1
        found({"EX-77": True}, job, "job")
        return {"state": "running"} if self.polls < 4 else {"state": "done", "rows": 8412}

    @action
    def send_message(self, employee_id: int, text: str):
        """Send a message to an employee."""
        found(self.people, employee_id, "employee")
        return "sent"


class Folder(World):
    def __init__(self, files):
        self.files = dict(files)

    def list_files(self):
        """List the paths of all files."""
        return sorted(self.files)

    def read_file(self, path: str):
        """Read a file."""
        return found(self.files, path, "file")

    @action
    def write_file(self, path: str, content: str):
        """Write a file, replacing what it held."""
        self.files[path] = content
        return "written"


class Library(World):
    def __init__(self):
        self.books = {
            "B7302": {"title": "Salt Roads", "author_id": "W41", "shelf": "9F", "loan_id": "L5518"},
            "B1945": {"title": "Glass Winter", "author_id": "W86", "shelf": "2C", "loan_id": None},
            "B6620": {"title": "Low Tide", "author_id": "W86", "shelf": "7A", "loan_id": "L9074"},
        }
        self.loans = {
            "L5518": {"member_id": "M208", "due": "2027-01-19"},
            "L9074": {"member_id": "M653", "due": "2027-02-06"},
        }
        self.members = {
            "M208": {"name": "Petra", "branch_id": "BR3"},
            "M653": {"name": "Osei", "branch_id": "BR8"},
        }
        self.branches = {"BR3": "14 Mill Lane", "BR8": "82 Harbour Street"}

    def search_books(self, title: str):
        """Find the ids of the books with a title."""
        return [key for key, book in self.books.items() if title.lower() in book["title"].lower()]

    def get_book(self, book_id: str):
        """Get a book's title, author, shelf and current loan."""
        return found(self.books, book_id, "book")

    def get_loan(self, loan_id: str):
        """Get a loan's member and due date."""
        return found(self.loans, loan_id, "loan")

    def get_member(self, member_id: str):
        """Get a member's name and home branch."""
        return found(self.members, member_id, "member")

    def get_branch(self, branch_id: str):
        """Get a branch's address."""
        return {"address": found(self.branches, branch_id, "branch")}

    @action
    def renew_loan(self, loan_id: str):
        """Extend a loan by three weeks."""
        found(self.loans, loan_id, "loan")
        return "renewed"


class Servers(World):
    def __init__(self):
        self.services = {"billing": "node-27", "search": "node-54", "mail": "node-81"}
        self.loads = {"node-27": 63, "node-54": 18, "node-81": 92}
        self.polls = 0
        self.is_dns_down = True

    def host_of(self, service: str):
        """Say on which host a service runs."""
        return found(self.services, service.lower(), "service")

    def cpu_load(self, host: str):
        """Get a host's CPU load in percent."""
        return found(self.loads, host, "host")

    def resolve(self, domain: str):
        """Get a domain's IP address."""
        if self.is_dns_down:
            self.is_dns_down = False
            raise ConnectionError("the name server is unavailable for a moment")
        return found({"shop.example.net": "203.0.113.58"}, domain, "domain")

    def count_log_lines(self, service: str, level: str):
        """Count today's log lines of a service at one level."""
        if level not in ("E", "W", "I"):
            raise ValueError("level must be E (errors), W (warnings) or I (information)")
        return {"E": 37, "W": 412, "I": 9650}[level]

    def backup_state(self, backup: str):
        """Check on a backup."""
        self.polls += 1
        return "in progress" if self.polls < 3 else "finished, 126 GB"

    @action
    def reboot(self, host: str):
        """Reboot a host."""
        found(self.loads, host, "host")
        return "rebooted"


class Crowd(World):
    """Another world's tools among forty that have nothing to do with them."""

    def __init__(self, world):
        self._world = world

    def tools(self):
        verbs = "create", "rename", "archive", "share"
        others = [unrelated_tool(verb, subject) for subject in SUBJECTS for verb in verbs]
        return sorted([*others, *self._world.tools()], key=lambda tool: tool.__name__)


def unrelated_tool(verb, subject):
    @action
    def run(title: str, note: str = ""):
        return "done"

    run.__name__ = f"{verb}_{subject}".replace(" ", "_")
    run.__doc__ = f"{verb.title()} a {subject} in the user's account, and note that in its history."
    return run


PROJECT_FILES = {
    "conf/service.ini": "[server]\nport = 8471\nworkers = 4\n",
    "docs/index.txt": "The release date is in docs/plan-q3.txt.\n",
    "docs/plan-q3.txt": "Release: 14 September\n",
    "VERSION": "3.8.1\n",
}
HOME_FILES = {
    "lists/groceries.txt": "rice\nlentils\n",
    "notes/wifi-2026.md": "Guest network password: heron-4418\n",
    "notes/bike.md": "Frame number WTU93017\n",
}
WORLDS = {
    "shop": Shop,
    "office": Office,
    "project": lambda: Folder(PROJECT_FILES),
    "crowded_shop": lambda: Crowd(Shop()),
    "library": Library,
    "servers": Servers,
    "home": lambda: Folder(HOME_FILES),
    "crowded_servers": lambda: Crowd(Servers()),
}
