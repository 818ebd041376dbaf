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
from .search import web_search_tool


class Tools(enum.Enum):
    """The built-in tools. Each value is the name that the model sees."""

    CALCULATOR = "calculator"
    CURRENT_TIME = "current_time"
    USER_MESSAGE = "user_message"
    USER_QUESTION = "user_question"
    USER_CONFIRMATION = "user_confirmation"
    WEB_SEARCH = "web_search"


BUILT_IN_TOOLS: dict[str, Tool] = {
    made.name: made
    for made in (
        calculator_tool,
        current_time_tool,
        user_message_tool,
        user_question_tool,
        user_confirmation_tool,
        web_search_tool,
    )
}
