"""What the coding agent's tests share."""

from . import call, eventually

IDLE = "context"


def touch(name, **more):
    return call("shell", command=f"touch {name}", **more)


def edit(old, new, path="a.txt"):
    return call("edit_file", path=path, old_string=old, new_string=new)


def prompts(chat):
    return [message["content"] for message in chat.sent["messages"] if message["role"] == "user"]


def told(chat):
    return [message["content"] for message in chat.sent["messages"] if message["role"] == "tool"]


def settled(screen, text, times=1):
    """The text is there, and the turn has ended."""
    screen.expect(text, times)
    eventually(lambda: "· Ctrl-C stops" not in screen.screen())
    return screen
