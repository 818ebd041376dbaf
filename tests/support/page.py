"""The page of `zsmith serve` in a real Chromium, and a plain client of its routes."""

import json
import os
from pathlib import Path

from . import engines

NETWORK_ERROR = (
    "Failed to load resource"  # Chromium logs it for each refusal, and none can catch it
)


class Tab:
    """A browser of its own. It notes each console error, and each request to another host."""

    def __init__(self, chromium, url, **options):
        self.url = url
        self.errors = []
        self.expects_refusals = False
        self.context = chromium.new_context(**options)
        self.context.set_default_timeout(60_000)
        self.context.on("request", self._check_request)
        self.context.on("console", self._check_message)
        self.context.on("weberror", lambda error: self.errors.append(error.error))
        self.page = self.context.new_page()
        self.page.goto(url)

    def _check_request(self, request):
        if not request.url.removeprefix("blob:").startswith(self.url + "/"):
            self.errors.append(f"a request to {request.url}")

    def _check_message(self, message):
        is_expected = self.expects_refusals and message.text.startswith(NETWORK_ERROR)
        if message.type in ("error", "warning") and not is_expected:
            self.errors.append(message.text)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=isinstance(name, str))

    @property
    def message(self):
        return self.page.get_by_role("textbox", name="Message")

    def say(self, text):
        """Send a message, once the last has been answered."""
        self.button("Send").wait_for()
        self.message.fill(text)
        self.message.press("Enter")

    def drop(self, name, content):
        self.message.wait_for()
        self.page.evaluate(
            """([name, content]) => {
                const dataTransfer = new DataTransfer();
                dataTransfer.items.add(new File([content], name));
                const event = new DragEvent("drop", {dataTransfer, bubbles: true});
                document.querySelector("main").dispatchEvent(event);
            }""",
            [name, content],
        )

    def download(self, name):
        with self.page.expect_download() as download:
            self.button(name).click()
        return download.value.suggested_filename, Path(download.value.path()).read_bytes()

    def barriers(self):
        """List what axe-core finds, and whether the page is wider than its window."""
        folder = engines.require(engines.REAL_ENVIRONMENT.get("ZSMITH_TEST_AXE"), "ZSMITH_TEST_AXE")
        if not self.page.evaluate("Boolean(window.axe)"):
            self.page.evaluate(Path(folder, "node_modules/axe-core/axe.min.js").read_text())
        found = self.page.evaluate("axe.run({preload: false})")["violations"]
        barriers = [f"{rule['id']}: {node['html']}" for rule in found for node in rule["nodes"]]
        if self.page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            barriers.append("it scrolls sideways")
        return barriers


class Visitor:
    """Calls the routes under /api, as a user's own front end would."""

    def __init__(self, server, key=None):
        self.server = server
        self.key = key or os.urandom(16).hex()

    def ask(self, path, body=None, method=None, **headers):
        data = None if body is None else json.dumps(body)
        return self.server.ask(f"/api/{path}", data, method, X_Visitor=self.key, **headers)

    def get(self, path):
        answer = self.ask(path)
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def post(self, path, **body):
        answer = self.ask(path, body)
        assert answer.status == 200, answer.text
        return json.loads(answer.text)

    def entries(self, path):
        """Wait until the work is done, and return all the entries."""
        news = self.get(path)
        while news["is_working"]:
            news = self.get(f"{path}?revision={news['revision']}")
        return news["entries"]

    def chat(self, text, path=None, **more):
        """Send a message, and return the conversation's path and its entries."""
        path = path or f"conversations/{os.urandom(16).hex()}"
        self.post(f"{path}/messages", text=text, **more)
        return path, self.entries(path)

    def table(self, fields, source=""):
        path = f"tables/{os.urandom(16).hex()}"
        self.post(path, fields=fields, **{"from": source})
        return path, self.entries(path)
