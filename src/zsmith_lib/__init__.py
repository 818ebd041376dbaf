"""zsmith: an AI agent harness in one file, with no dependencies.

    from zsmith import Agent, Tools

    agent = Agent("calculator", "Answer with the calculator.").with_tools(Tools.CALCULATOR)
    print(agent.chat("What is 42 * 17?"))

The names in `__all__` are the public API. Importing this module does no I/O.
"""

from __future__ import annotations

from .agent.agent import Agent
from .agent.builder import conversation_of
from .agent.conversation import Control, Conversation
from .agent.subagent import SubAgentTool
from .agent.task import Result, ToolCall
from .base.cancel import CancelToken
from .base.errors import (
    AuthError,
    Cancelled,
    ConfigError,
    ContextOverflowError,
    Denied,
    ModelError,
    NetworkError,
    OutputError,
    QuotaError,
    RefusalError,
    RunInProgressError,
    ToolError,
    ZsmithError,
)
from .config.config import Config
from .core.events import Event
from .core.evidence import FieldEvidence
from .core.messages import Message, Usage
from .core.model import Constraints, Model, Reply, Request, ask_of
from .core.prices import Price
from .core.run_context import RunContext
from .core.scope import RunScope, check_cancelled, current_scope
from .core.sources import Source
from .core.tool import Tool, ToolSpec, tool
from .core.user import Approval
from .memory.episodes import EpisodicMemoryStore
from .memory.transcripts import TranscriptLog
from .providers.recorded import RecordedModel
from .providers.scripted import ScriptedModel
from .recording.diagnostics import RunDiagnostics
from .recording.report import EventLog, RunReport
from .skills.store import SkillStore
from .tools.catalog import Tools
from .tools.files import SandboxTools

__all__ = [
    "Agent",
    "Approval",
    "AuthError",
    "CancelToken",
    "Cancelled",
    "Config",
    "ConfigError",
    "Constraints",
    "ContextOverflowError",
    "Control",
    "Conversation",
    "Denied",
    "EpisodicMemoryStore",
    "Event",
    "EventLog",
    "FieldEvidence",
    "Message",
    "Model",
    "ModelError",
    "NetworkError",
    "OutputError",
    "Price",
    "QuotaError",
    "RecordedModel",
    "RefusalError",
    "Reply",
    "Request",
    "Result",
    "RunContext",
    "RunDiagnostics",
    "RunInProgressError",
    "RunReport",
    "RunScope",
    "SandboxTools",
    "ScriptedModel",
    "SkillStore",
    "Source",
    "SubAgentTool",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolSpec",
    "Tools",
    "TranscriptLog",
    "Usage",
    "ZsmithError",
    "ask_of",
    "check_cancelled",
    "conversation_of",
    "current_scope",
    "tool",
]

if __name__ == "__main__":
    raise SystemExit(
        "zsmith.py is the library, for `import zsmith`. For the command, run `python3 zsmith.pyz`, "
        "or install it with `zsinstall` and run `zsmith`."
    )
