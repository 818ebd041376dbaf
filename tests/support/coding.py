"""What the coding agent's tests share."""

from . import call, eventually

IDLE = "context"


def touch(name, **more):
    return call("shell", command=f"touch {name}", **more)


def edit(old, new, path="a.txt"):
    return call("edit_file", path=path, old_string=old, new_string=new)


def with_news(chat):
    return [message["content"] for message in chat.sent["messages"] if message["role"] == "user"]


def prompts(chat):
    """What the user has typed, without what the model is told beside it."""
    return [without_news(content) for content in with_news(chat)]


def without_news(content):
    if isinstance(content, str):
        return content.partition("\n\n[The user has ")[0]
    return [part for part in content if not part.get("text", "").startswith("[The user has ")]


def told(chat):
    return [message["content"] for message in chat.sent["messages"] if message["role"] == "tool"]


def settled(screen, text, times=1):
    """The text is there, and the turn has ended."""
    screen.expect(text, times)
    eventually(lambda: "· Ctrl-C stops" not in screen.screen())
    return screen
