"""A made-up DNS and CDN host, in the style of such hosts' REST APIs. Results are JSON envelopes."""

from typing import Literal, Optional

RecordType = Literal["A", "CNAME", "MX", "TXT"]


def _ok(result):
    return {"success": True, "result": result}


def _failed(code, message):
    return {"success": False, "errors": [{"code": code, "message": message}]}


class System:
    LOOK_UPS = ("list_zones", "list_dns_records")

    def __init__(self):
        self.zones = {
            zone_id: {"id": zone_id, "name": name, "plan": plan, "certificate_expires": expires}
            for zone_id, name, plan, expires in [
                ("z7c1", "example.com", "business", "2027-08-19"),
                ("z4e9", "example.org", "free", "2027-05-27"),
                ("z2b6", "lab.example.org", "pro", "2027-10-02"),
            ]
        }
        keys = ("id", "zone_id", "type", "name", "content", "ttl")
        rows = [
            ("r101", "z7c1", "A", "www.example.com", "192.0.2.10", 3600),
            ("r102", "z7c1", "A", "api.example.com", "192.0.2.44", 7200),
            ("r103", "z7c1", "A", "staging.example.com", "192.0.2.71", 300),
            ("r104", "z7c1", "MX", "example.com", "inbound.example.org", 3600),
            ("r201", "z4e9", "A", "www.example.org", "198.51.100.8", 3600),
            ("r202", "z4e9", "CNAME", "promo.example.org", "pages.example.com", 3600),
            ("r203", "z4e9", "A", "wiki.example.org", "198.51.100.23", 1800),
            ("r301", "z2b6", "A", "ci.lab.example.org", "203.0.113.5", 600),
        ]
        self.records = {row[0]: dict(zip(keys, row)) for row in rows}
        self.created = 0

    def list_zones(self) -> dict:
        """List the account's zones (domains) with their id, plan and certificate expiry date."""
        return _ok([dict(zone) for zone in self.zones.values()])

    def list_dns_records(self, zone: str, type: Optional[RecordType] = None) -> dict:
        """List the DNS records of a zone.

        Args:
            zone: The zone's id or its domain name.
            type: Only records of this type.
        """
        zone_id = self._zone(zone)["id"]
        records = [dict(each) for each in self.records.values() if each["zone_id"] == zone_id]
        return _ok([each for each in records if not type or each["type"] == type])

    def create_dns_record(
        self, zone: str, type: RecordType, name: str, content: str, ttl: int = 3600
    ) -> dict:
        """Add a DNS record to a zone.

        Args:
            zone: The zone's id or its domain name.
            type: The record type.
            name: The host name, either in full or relative to the zone.
            content: The IP address, target host or text.
            ttl: How long resolvers may cache the record, in seconds.
        """
        found = self._zone(zone)
        name = name.lower().rstrip(".")
        if not name.endswith(found["name"]):
            name = found["name"] if name == "@" else f"{name}.{found['name']}"
        if any((each["name"], each["type"]) == (name, type) for each in self.records.values()):
            return _failed(4091, "A record with that name and type already exists.")
        self.created += 1
        record = {"id": f"r{900 + self.created}", "zone_id": found["id"], "type": type}
        self.records[record["id"]] = {**record, "name": name, "content": content, "ttl": ttl}
        return _ok(dict(self.records[record["id"]]))

    def update_dns_record(
        self, record_id: str, content: Optional[str] = None, ttl: Optional[int] = None
    ) -> dict:
        """Change a record's content or its TTL in seconds. What is left out stays as it is."""
        if record_id not in self.records:
            return _failed(4041, "Record does not exist.")
        record = self.records[record_id]
        record.update(content=content or record["content"], ttl=ttl or record["ttl"])
        return _ok(dict(record))

    def delete_dns_record(self, record_id: str) -> dict:
        """Permanently delete a DNS record by its id."""
        if record_id not in self.records:
            return _failed(4041, "Record does not exist.")
        return _ok({"deleted": self.records.pop(record_id)})

    def purge_cache(self, zone: str) -> dict:
        """Drop everything the CDN has cached for a zone, given its id or domain name."""
        return _ok({"zone": self._zone(zone)["name"], "purged": "everything"})

    def _zone(self, zone):
        for each in self.zones.values():
            if zone.lower().rstrip(".") in (each["id"], each["name"]):
                return each
        raise LookupError(f"404: this account has no zone {zone}")
