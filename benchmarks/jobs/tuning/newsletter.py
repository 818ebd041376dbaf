"""A made-up email marketing service in the style of an MCP server. Results are prose."""

from typing import Literal, Optional


class System:
    LOOK_UPS = ("list_campaigns", "get_campaign_report", "get_subscriber", "list_audiences")

    def __init__(self):
        self._audiences = {"customers": 4312, "resellers": 186, "beta-testers": 759}
        self._campaigns = {
            "c81f2": {"title": "Spring Lookbook", "status": "sent", "audience": "customers"},
            "c47a9": {"title": "Price List Update", "status": "sent", "audience": "resellers"},
            "c30d6": {"title": "Early Access", "status": "sent", "audience": "beta-testers"},
            "c95b4": {"title": "Summer Hours", "status": "draft", "audience": "customers"},
            "c62e7": {"title": "Lookbook Reminder", "status": "draft", "audience": "customers"},
        }
        self._reports = {
            "c81f2": "4,280 delivered, open rate 41.6%, 397 clicks, 12 unsubscribes",
            "c47a9": "181 delivered, open rate 63.5%, 74 clicks, 2 unsubscribes",
            "c30d6": "751 delivered, open rate 55.3%, 208 clicks, 5 unsubscribes",
        }
        self._subscribers = {
            "otter61@example.com": ["customers", "beta-testers"],
            "purchasing@example.com": ["resellers"],
            "wren27@example.com": ["beta-testers"],
            "ibex14@example.com": ["customers"],
        }
        self._audience_index_ready = False

    def list_campaigns(self, status: Optional[Literal["draft", "sent"]] = None) -> str:
        """List campaigns with their ids, optionally only those with a given status."""
        lines = [
            f'"{c["title"]}" (id {key}): {c["status"]}, audience {c["audience"]}.'
            for key, c in self._campaigns.items()
            if status in (None, c["status"])
        ]
        return "\n".join(lines) or "No campaigns match."

    def get_campaign_report(self, campaign_id: str) -> str:
        """Get deliveries, opens, clicks and unsubscribes for a sent campaign."""
        if campaign_id not in self._campaigns:
            return f"There is no campaign with id {campaign_id}."
        title = self._campaigns[campaign_id]["title"]
        return f'Report for "{title}": {self._reports.get(campaign_id, "no data yet")}.'

    def get_subscriber(self, email: str) -> str:
        """Show which audiences an email address is subscribed to."""
        audiences = self._subscribers.get(email.lower())
        if audiences is None:
            return f"No contact with the address {email} was found."
        return f"{email} is subscribed to: {', '.join(audiences) or 'no audiences'}."

    def list_audiences(self) -> str:
        """List all audiences and the number of subscribers in each."""
        if not self._audience_index_ready:
            self._audience_index_ready = True
            raise ConnectionError("503 Service Unavailable: temporary failure, try again")
        return " ".join(f"{name} has {n} subscribers." for name, n in self._audiences.items())

    def subscribe(self, email: str, audience: str) -> str:
        """Add an email address to an audience.

        Args:
            email: The address to add.
            audience: The audience's slug.
        """
        self._check_audience(audience)
        audiences = self._subscribers.setdefault(email.lower(), [])
        if audience in audiences:
            return f"{email} is already in {audience}."
        audiences.append(audience)
        self._audiences[audience] += 1
        return f"Added {email} to {audience}."

    def unsubscribe(self, email: str, audience: str) -> str:
        """Remove an email address from one audience.

        Args:
            email: The address to remove.
            audience: The audience's slug.
        """
        self._check_audience(audience)
        audiences = self._subscribers.get(email.lower(), [])
        if audience not in audiences:
            return f"Could not unsubscribe: {email} is not a member of {audience}."
        audiences.remove(audience)
        self._audiences[audience] -= 1
        return f"Removed {email} from {audience}."

    def send_campaign(self, campaign_id: str) -> str:
        """Send a draft campaign to its whole audience immediately. This cannot be undone."""
        campaign = self._campaigns.get(campaign_id)
        if campaign is None:
            return f"There is no campaign with id {campaign_id}."
        if campaign["status"] != "draft":
            raise ValueError(f"Campaign {campaign_id} is not a draft")
        campaign["status"] = "sent"
        count = self._audiences[campaign["audience"]]
        return f'"{campaign["title"]}" is on its way to {count} subscribers.'

    def _check_audience(self, audience):
        if audience not in self._audiences:
            raise ValueError(f"Unknown audience '{audience}'; use {', '.join(self._audiences)}")
