"""A made-up time-off service, in the style of MCP servers for HR tools. Results are prose."""

from datetime import date
from typing import Literal, Optional


class System:
    LOOK_UPS = ("search_employees", "get_leave_balance", "list_leave_requests")

    def __init__(self):
        self.employees = {
            row[0]: dict(zip(("handle", "role", "days"), row[1:]))
            for row in [
                ("E11", "copperfox", "Warehouse lead", 17),
                ("E12", "bluefern", "Payroll accountant", 9),
                ("E13", "oakmoth", "Receptionist", 14),
                ("E14", "slatecrow", "Forklift driver", 3),
                ("E15", "tidepool", "Graphic designer", 21),
                ("E16", "drizzle8", "Sales trainee", 12),
            ]
        }
        self.requests = {
            row[0]: dict(zip(("employee", "type", "start", "end", "status"), row[1:]))
            for row in [
                ("LR-310", "E11", "vacation", "2027-07-12", "2027-07-23", "approved"),
                ("LR-314", "E12", "vacation", "2027-05-10", "2027-05-12", "pending"),
                ("LR-317", "E14", "vacation", "2027-06-07", "2027-06-11", "pending"),
                ("LR-322", "E15", "training", "2027-04-20", "2027-04-21", "pending"),
                ("LR-325", "E16", "unpaid", "2027-09-06", "2027-09-07", "pending"),
            ]
        }

    def search_employees(self, query: str) -> str:
        """Find employees by handle or job title, and get their employee ids."""
        words = query.lower().replace("@", "").split()
        lines = [
            f"- @{each['handle']}, {each['role']} (id {key})"
            for key, each in self.employees.items()
            if all(word in f"{key} {each['handle']} {each['role']}".lower() for word in words)
        ]
        return "\n".join(["Found:", *lines]) if lines else f'No employees match "{query}".'

    def get_leave_balance(self, employee_id: str) -> str:
        """Get the vacation days that an employee has left this year. Ids look like E42."""
        employee = self._employee(employee_id)
        return f"@{employee['handle']} has {employee['days']} vacation days left in 2027."

    def list_leave_requests(
        self,
        employee_id: Optional[str] = None,
        status: Optional[Literal["pending", "approved", "declined"]] = None,
    ) -> str:
        """List leave requests with their dates and status.

        Args:
            employee_id: Only this employee's requests.
            status: Only requests in this state.
        """
        if employee_id:
            self._employee(employee_id)
        lines = [
            self._line(key)
            for key, each in self.requests.items()
            if (not employee_id or each["employee"] == employee_id.upper())
            and (not status or each["status"] == status)
        ]
        return "\n".join(lines) or "There are no matching leave requests."

    def create_leave_request(
        self,
        employee_id: str,
        leave_type: Literal["vacation", "sick", "training", "unpaid"],
        start_date: str,
        end_date: str,
    ) -> str:
        """Submit a leave request for an employee. It stays pending until it is reviewed.

        Args:
            employee_id: Who will be away.
            leave_type: The kind of leave.
            start_date: The first day off, as YYYY-MM-DD.
            end_date: The last day off, as YYYY-MM-DD.
        """
        self._employee(employee_id)
        if date.fromisoformat(end_date) < date.fromisoformat(start_date):
            raise ValueError("end_date is before start_date")
        key = f"LR-{325 + len(self.requests)}"
        request = {"employee": employee_id.upper(), "type": leave_type, "status": "pending"}
        self.requests[key] = {**request, "start": start_date, "end": end_date}
        return f"Submitted. {self._line(key)}"

    def approve_leave_request(self, request_id: str) -> str:
        """Approve a pending leave request. The employee is notified."""
        return self._review(request_id.upper(), status="approved")

    def decline_leave_request(self, request_id: str, reason: str) -> str:
        """Decline a pending leave request. The employee is sent the reason."""
        return self._review(request_id.upper(), status="declined", reason=reason)

    def _review(self, key, **changes):
        if self.requests.get(key, {}).get("status") != "pending":
            return f"Could not review {key}: there is no pending request with that id."
        self.requests[key].update(changes)
        return f"Done. {self._line(key)}"

    def _line(self, key):
        each = self.requests[key]
        who = f"@{self.employees[each['employee']]['handle']} ({each['employee']})"
        return f"{key}: {who}, {each['type']}, {each['start']} to {each['end']}, {each['status']}."

    def _employee(self, employee_id):
        if employee_id.upper() not in self.employees:
            raise LookupError(f"Unknown employee id: {employee_id}")
        return self.employees[employee_id.upper()]
