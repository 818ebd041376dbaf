"""A made-up issue tracker, in the style of a code host's MCP server. Results are JSON."""

from typing import Literal, Optional


class System:
    LOOK_UPS = ("search_issues", "get_issue", "get_pull_request")

    def __init__(self):
        rows = [
            ("lantern", 12, "Login page loops on expired token", "open", "bug", "kestrel42"),
            ("lantern", 15, "CSV export drops the last row", "open", "bug", "tinwren"),
            ("lantern", 17, "Add a dark mode", "open", "enhancement", None),
            ("lantern", 18, "Avatar upload fails for PNG", "closed", "bug", "quartz88"),
            ("lantern", 21, "Night theme for the dashboard", "open", "enhancement", None),
            ("beacon", 31, "Webhook retries never stop", "open", "bug", "mossy7"),
            ("beacon", 34, "Document the rate limits", "open", "docs", "pebble19"),
            ("beacon", 36, "Health check leaks connections", "open", "bug", None),
            ("beacon", 38, "Timestamps ignore the time zone", "closed", "bug", "tinwren"),
        ]
        self.issues = {"lantern": {}, "beacon": {}}
        for repo, number, title, state, label, assignee in rows:
            self.issues[repo][number] = {
                "number": number,
                "title": title,
                "state": state,
                "labels": [label],
                "assignee": assignee,
                "comments": [],
            }
        self.pulls = {
            ("lantern", 23): {
                "title": "Refresh expired tokens",
                "state": "open",
                "merged": False,
                "checks": {"lint": "success", "unit": "success", "e2e-firefox": "failure"},
            },
            ("beacon", 40): {
                "title": "Cap webhook retries",
                "state": "closed",
                "merged": True,
                "checks": {"lint": "success", "unit": "success"},
            },
        }

    def search_issues(
        self,
        repo: str,
        query: str = "",
        state: Literal["open", "closed", "all"] = "open",
        label: Optional[str] = None,
    ) -> dict:
        """Search a repository's issues. Returns the total count and the first four matches.

        Args:
            repo: The repository's name, without an owner.
            query: Words to find in the title or labels; empty matches every issue.
            state: Only issues in this state.
            label: Only issues with this label.
        """
        words = [word.rstrip("s") for word in query.lower().split()]
        found = [
            {key: issue[key] for key in ("number", "title", "state")}
            for issue in self._repo(repo).values()
            if state in ("all", issue["state"])
            and (not label or label.lower() in issue["labels"])
            and all(word in " ".join([issue["title"], *issue["labels"]]).lower() for word in words)
        ]
        return {"total_count": len(found), "items": found[:4]}

    def get_issue(self, repo: str, issue_number: int) -> dict:
        """Get an issue with its labels, assignee and comments."""
        issue = self._issue(repo, issue_number)
        return {**issue, "labels": list(issue["labels"]), "comments": list(issue["comments"])}

    def get_pull_request(self, repo: str, pull_number: int) -> dict:
        """Get a pull request with its merge status and the results of its checks."""
        pull = self.pulls.get((repo.lower(), pull_number))
        if pull is None:
            return {"message": "Not Found", "status": 404}
        return {"number": pull_number, **pull}

    def create_issue(
        self, repo: str, title: str, body: str = "", labels: Optional[list[str]] = None
    ) -> dict:
        """Open a new issue in a repository."""
        issues = self._repo(repo)
        if not title.strip():
            return {"message": "Validation Failed: title is empty", "status": 422}
        number = max(*issues, 40) + 1
        issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "state": "open",
            "labels": list(labels or []),
            "assignee": None,
            "comments": [],
        }
        return {key: issues[number][key] for key in ("number", "title", "state", "labels")}

    def add_issue_comment(self, repo: str, issue_number: int, body: str) -> dict:
        """Post a comment on an issue."""
        comments = self._issue(repo, issue_number)["comments"]
        comments.append(body)
        return {"id": 90000 + 100 * issue_number + len(comments), "issue_number": issue_number}

    def close_issue(
        self,
        repo: str,
        issue_number: int,
        state_reason: Literal["completed", "not_planned", "duplicate"] = "completed",
    ) -> dict:
        """Close an open issue."""
        issue = self._issue(repo, issue_number)
        if issue["state"] == "closed":
            return {"message": "Issue is already closed", "status": 422}
        issue.update(state="closed", state_reason=state_reason)
        return {"number": issue_number, "state": "closed", "state_reason": state_reason}

    def _repo(self, repo):
        if repo.lower() not in self.issues:
            raise LookupError(f"404 Not Found: repository {repo}")
        return self.issues[repo.lower()]

    def _issue(self, repo, number):
        issues = self._repo(repo)
        if number not in issues:
            raise LookupError(f"404 Not Found: issue {repo}#{number}")
        return issues[number]
