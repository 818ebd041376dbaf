"""The built-in tools by name."""

from __future__ import annotations

import enum

from ..core.tool import Tool
from .basic import (
    calculator_tool,
    current_time_tool,
    user_confirmation_tool,
    user_message_tool,
    user_question_tool,
)
from .clipboard import read_clipboard_tool, write_clipboard_tool
from .files import read_any_file_tool, write_any_file_tool
from .programs import execute_script_tool
from .search import web_search_tool
from .web import check_link_tool, fetch_url_tool


class Tools(enum.Enum):
    """The built-in tools that need no setting up. Give members to `Agent.with_tools`.

    Each value is the name that the model sees.

    Attributes:
        CALCULATOR: Adds, subtracts, multiplies or divides two numbers.
        CURRENT_TIME: Tells the local date and time.
        USER_MESSAGE: Shows the user a message.
        USER_QUESTION: Asks the user a question, and waits for the answer.
        USER_CONFIRMATION: Asks the user for a yes or no. If nobody answers, that is a no.
        READ_CLIPBOARD: Reads the text on the clipboard.
        WRITE_CLIPBOARD: Puts a text on the clipboard.
        READ_ANY_FILE: Reads a file anywhere on this machine.
        WRITE_ANY_FILE: Creates, replaces or appends to a file anywhere on this machine.
        EXECUTE_SCRIPT: Runs a script without arguments, in the sandbox and with the network.
        FETCH_URL: Fetches a page as text. Private addresses need `fetch.allow.private`.
        CHECK_LINK: Tells a URL's status, final address and content type.
        LINK_CHECKER: Another name for `CHECK_LINK`.
        WEB_SEARCH: Searches through the SearXNG server at `search.url`, or the model's provider.
    """

    CALCULATOR = "calculator"
    CURRENT_TIME = "current_time"
    USER_MESSAGE = "user_message"
    USER_QUESTION = "user_question"
    USER_CONFIRMATION = "user_confirmation"
    READ_CLIPBOARD = "read_clipboard"
    WRITE_CLIPBOARD = "write_clipboard"
    READ_ANY_FILE = "read_any_file"
    WRITE_ANY_FILE = "write_any_file"
    EXECUTE_SCRIPT = "execute_script"
    FETCH_URL = "fetch_url"
    CHECK_LINK = "check_link"
    LINK_CHECKER = CHECK_LINK  # its name in the Java version
    WEB_SEARCH = "web_search"


# What `with_all_tools` grants. It never grows: that would widen what existing scripts may do.
CLASSIC_TOOLS = (
    calculator_tool,
    current_time_tool,
    user_message_tool,
    user_question_tool,
    user_confirmation_tool,
    read_clipboard_tool,
    write_clipboard_tool,
    read_any_file_tool,
    write_any_file_tool,
    execute_script_tool,
    fetch_url_tool,
    check_link_tool,
)
BUILT_IN_TOOLS: dict[str, Tool] = {made.name: made for made in (*CLASSIC_TOOLS, web_search_tool)}
