"""A made-up corporate card service in the style of a card-issuing API. Results are JSON."""

from typing import Literal, Optional


class System:
    LOOK_UPS = ("list_cards", "get_card", "list_transactions", "get_transaction")

    def __init__(self):
        self._cards = {
            row[0]: dict(zip(("id", "holder", "label", "status", "monthly_limit", "spent"), row))
            for row in [
                ("ic_4Kd81", "kestrel42", "Travel", "active", 3000, 1184.5),
                ("ic_9Tq27", "kestrel42", "Software", "active", 800, 265.0),
                ("ic_2Wm63", "marmot7", "Advertising", "active", 5000, 4720.0),
                ("ic_7Hb05", "plover19", "Office supplies", "active", 600, 143.2),
                ("ic_5Rz38", "lynx88", "Events", "active", 2500, 910.0),
                ("ic_3Nc94", "heron3", "Fuel", "active", 450, 88.0),
            ]
        }
        self._transactions = {
            row[0]: dict(zip(("id", "card_id", "merchant", "amount", "date", "receipt"), row))
            for row in [
                ("txn_60114", "ic_4Kd81", "Altavento Air", 742.0, "2025-05-06", True),
                ("txn_60152", "ic_4Kd81", "Quaymoor Hotel", 442.5, "2025-05-08", False),
                ("txn_60177", "ic_9Tq27", "Plotwise Cloud", 265.0, "2025-05-09", True),
                ("txn_60203", "ic_2Wm63", "Bannerloop", 4720.0, "2025-05-12", True),
                ("txn_60231", "ic_7Hb05", "Inkbarrow", 54.3, "2025-05-13", True),
                ("txn_60248", "ic_7Hb05", "Zentrix Gadgets", 88.9, "2025-05-14", False),
                ("txn_60266", "ic_5Rz38", "Fernvale Catering", 910.0, "2025-05-15", True),
                ("txn_60290", "ic_3Nc94", "Voltway Fuel", 88.0, "2025-05-16", True),
            ]
        }
        self._disputes = {}

    def _card(self, card_id):
        if card_id not in self._cards:
            raise LookupError(f"No such card: '{card_id}'")
        return self._cards[card_id]

    def list_cards(self, holder: str) -> dict:
        """List the cards issued to one cardholder.

        Args:
            holder: The cardholder's user handle.
        """
        cards = [c for c in self._cards.values() if c["holder"] == holder.lower().lstrip("@")]
        return {"data": [{key: c[key] for key in ("id", "label", "status")} for c in cards]}

    def get_card(self, card_id: str) -> dict:
        """Retrieve a card with its monthly limit and the amount spent this month."""
        return {**self._card(card_id), "currency": "usd"}

    def list_transactions(self, card_id: str) -> dict:
        """List this month's transactions on a card, oldest first."""
        self._card(card_id)
        rows = [t for t in self._transactions.values() if t["card_id"] == card_id]
        return {"data": [{key: t[key] for key in ("id", "merchant", "amount")} for t in rows]}

    def get_transaction(self, transaction_id: str) -> dict:
        """Retrieve a transaction, including its date and whether a receipt was uploaded."""
        if transaction_id not in self._transactions:
            return {"error": {"code": "resource_missing", "param": "transaction_id"}}
        return {**self._transactions[transaction_id], "currency": "usd"}

    def freeze_card(self, card_id: str) -> dict:
        """Freeze a card so that new purchases are declined."""
        self._card(card_id)["status"] = "frozen"
        return {"id": card_id, "status": "frozen"}

    def set_spending_limit(self, card_id: str, monthly_limit: int) -> dict:
        """Replace a card's monthly spending limit.

        Args:
            card_id: The card's id.
            monthly_limit: The new limit in whole US dollars.
        """
        card = self._card(card_id)
        if monthly_limit <= 0:
            raise ValueError("monthly_limit must be greater than 0")
        card["monthly_limit"] = monthly_limit
        return {"id": card_id, "monthly_limit": monthly_limit}

    def create_dispute(
        self,
        transaction_id: str,
        reason: Literal["fraudulent", "duplicate", "not_received", "other"],
        explanation: Optional[str] = None,
    ) -> dict:
        """Dispute a transaction with the card network."""
        if transaction_id not in self._transactions:
            return {"error": {"code": "resource_missing", "param": "transaction_id"}}
        if transaction_id in self._disputes:
            return {"error": {"code": "already_disputed", "param": "transaction_id"}}
        self._disputes[transaction_id] = (reason, explanation)
        return {
            "id": f"idp_{300 + len(self._disputes)}",
            "transaction_id": transaction_id,
            "reason": reason,
            "status": "submitted",
        }
