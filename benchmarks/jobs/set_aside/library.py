"""A made-up public library's circulation desk, in the style of library APIs. Results are JSON."""

from datetime import date, timedelta
from typing import Literal


class System:
    LOOK_UPS = ("search_catalog", "list_copies", "get_patron", "list_loans")

    def __init__(self):
        self.titles = {
            501: "The Salt Orchard",
            502: "Beekeeping on a Balcony",
            503: "Winter at the Signal Box",
            504: "A Short Atlas of Tides",
            505: "Bread Without Hurry",
            506: "The Paper Lighthouse",
            507: "Knots for Everyone",
        }
        self.copies = [
            {"title_id": title_id, "branch": branch, "status": status, "shelf": shelf}
            for title_id, branch, status, shelf in [
                (501, "central", "on_loan", "FIC-S12"),
                (502, "central", "on_loan", "638.1"),
                (502, "riverside", "available", "638.1"),
                (503, "hilltop", "on_loan", "FIC-W04"),
                (504, "central", "on_loan", "551.46"),
                (505, "hilltop", "on_loan", "641.815"),
                (506, "riverside", "on_loan", "FIC-P31"),
                (507, "hilltop", "available", "623.88"),
                (507, "central", "on_loan", "623.88"),
            ]
        ]
        self.fees = {
            "C-2041": [],
            "C-2077": [{"fee_id": "F-61", "reason": "Late return", "amount": 4.75}],
            "C-2113": [
                {"fee_id": "F-64", "reason": "Damaged cover", "amount": 12.0},
                {"fee_id": "F-65", "reason": "Late return", "amount": 2.25},
            ],
            "C-2150": [],
            "C-2198": [],
        }
        self.loans = {
            loan_id: {"loan_id": loan_id, "card": card, "title": self.titles[title_id], "due": due}
            for loan_id, card, title_id, due in [
                (8801, "C-2041", 501, "2027-03-09"),
                (8802, "C-2041", 505, "2027-03-16"),
                (8803, "C-2077", 503, "2027-03-22"),
                (8804, "C-2113", 504, "2027-03-05"),
                (8805, "C-2150", 506, "2027-03-11"),
                (8806, "C-2150", 502, "2027-03-18"),
                (8807, "C-2198", 507, "2027-03-12"),
            ]
        }
        self.holds = []

    def search_catalog(self, query: str) -> dict:
        """Search the catalog by words in the title. Returns title ids, not availability."""
        words = [word.strip("\"',.") for word in query.lower().split()]
        found = [
            {"title_id": title_id, "title": title}
            for title_id, title in self.titles.items()
            if all(word in title.lower() for word in words)
        ]
        return {"total": len(found), "results": found}

    def list_copies(self, title_id: int) -> dict:
        """List the physical copies of a title, with branch, status and shelf mark."""
        if title_id not in self.titles:
            raise LookupError(f"Title {title_id} not found")
        return {"copies": [dict(copy) for copy in self.copies if copy["title_id"] == title_id]}

    def get_patron(self, card_number: str) -> dict:
        """Get a patron's account with its unpaid fees. Card numbers look like C-1234."""
        card = self._card(card_number)
        fees = [dict(fee) for fee in self.fees[card]]
        owed = sum(fee["amount"] for fee in fees)
        return {"card": card, "status": "active", "owed": owed, "currency": "USD", "fees": fees}

    def list_loans(self, card_number: str) -> dict:
        """List what a patron has checked out, with loan ids and due dates."""
        card = self._card(card_number)
        return {"loans": [dict(loan) for loan in self.loans.values() if loan["card"] == card]}

    def renew_loan(self, loan_id: int) -> dict:
        """Renew a loan, which moves its due date 21 days later."""
        if loan_id not in self.loans:
            return {"error": "loan_not_found", "detail": f"No open loan has the id {loan_id}"}
        loan = self.loans[loan_id]
        loan["due"] = str(date.fromisoformat(loan["due"]) + timedelta(days=21))
        return {**loan, "renewed": True}

    def place_hold(
        self,
        title_id: int,
        card_number: str,
        pickup_branch: Literal["central", "riverside", "hilltop"],
    ) -> dict:
        """Reserve the next free copy of a title for a patron.

        Args:
            title_id: The title's id in the catalog.
            card_number: The patron's library card.
            pickup_branch: Where the patron will collect it.
        """
        card = self._card(card_number)
        if title_id not in self.titles:
            return {"error": "title_not_found", "detail": f"No title has the id {title_id}"}
        self.holds.append({"title": self.titles[title_id], "card": card, "pickup": pickup_branch})
        return {"hold_id": 370 + len(self.holds), **self.holds[-1], "queue_position": 1}

    def waive_fee(self, fee_id: str) -> dict:
        """Write off one unpaid fee in full. This cannot be undone."""
        for card, fees in self.fees.items():
            for fee in fees:
                if fee["fee_id"] == fee_id.upper():
                    fees.remove(fee)
                    return {**fee, "card": card, "status": "waived"}
        raise LookupError(f"Fee {fee_id} not found")

    def _card(self, card_number):
        if card_number.upper() not in self.fees:
            raise LookupError(f"No patron has the card {card_number}")
        return card_number.upper()
