"""What an agent is made of, apart from any conversation with it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Union

from ..core.config import Config
from ..core.errors import ConfigError
from ..core.events import Listener
from ..core.files import absolute_path, make_private_folder
from ..core.holdings import Closable
from ..core.home import home_path
from ..core.jsondata import without_none
from ..core.model import Model
from ..core.parameters import is_async
from ..core.text import well_formed
from ..core.tool import FunctionTool, Tool, same_tool
from ..core.user import UserInterface
from ..forged.running import ForgedTool
from ..forged.toolbox import Toolbox
from ..mcp.client import McpClient
from ..mcp.offer import mcp_address, mcp_tools
from ..memory.episodes import EpisodicMemoryStore
from ..memory.improvements import ImprovementTool
from ..memory.recall import AgentMemory
from ..skills.offer import SkillOffer
from ..skills.store import SkillStore, default_skills
from ..tools.catalog import BUILT_IN_TOOLS, CLASSIC_TOOLS, Tools
from ..tools.edit import TreeEditTool
from ..tools.files import SandboxTools, sandboxed_tool
from ..tools.programs import LaunchTool
from ..tools.shell import ShellTool, WriteStdinTool
from .conversation import PromptSection
from .hooks import HOOK_FIELDS, Hook
from .subagent import Delegate, SubAgentTool

ToolLike = Union[Tool, Tools, SandboxTools, Callable[..., Any]]
Defined = TypeVar("Defined", bound="AgentDefinition")


class AgentDefinition:
    """The `with_` methods. They replace collections, never change them, since forks share them."""

    def __init__(
        self,
        name: str | None = None,
        system_prompt: str | None = None,
        *,
        model: str | Model | None = None,
        tools: Iterable[ToolLike] = (),
        config: Mapping[str, object] | None = None,
        max_iterations: int | None = None,
        temperature: float | None = None,
    ) -> None:
        self._config = Config(name, config)
        self._model: Model | None = None
        self._was_given_model = False
        arguments = {"agent.max.iterations": max_iterations, "agent.temperature": temperature}
        for key, value in without_none(arguments).items():
            self._config.set(key, value)
        if model is not None:
            self.with_model(model)
        given = self._config.text("agent.system.prompt") if system_prompt is None else system_prompt
        self.with_system_prompt(self._config.prompt_file() or given)
        self._tools: dict[str, Tool] = {}
        self._listeners: list[Listener] = []
        self._hooks: list[Hook] = []
        self._user: UserInterface | None = None
        self._skills = SkillOffer()
        self._owned: list[Closable] = []  # what a fork shares, but does not close
        self._sections: dict[str, PromptSection] = {}
        self._start_conversation()
        self.with_tools(tools)

    def _start_conversation(self) -> None:
        raise NotImplementedError

    @property
    def name(self) -> str:
        return self._config.agent

    def with_system_prompt(self: Defined, system_prompt: str) -> Defined:
        """Replace the system prompt, even one from a `system.prompt` file."""
        self._system_prompt = checked_text(system_prompt, "system prompt")
        return self

    def with_model(self: Defined, model: str | Model) -> Defined:
        """Go on with another model. The conversation stays, whichever provider it moves to."""
        self._was_given_model = True
        if isinstance(model, Model):
            self._model = model
        else:
            self._config = self._config.overridden("model", checked_text(model, "model"))
            self._model = None
        return self

    def with_tool(self: Defined, tool: ToolLike) -> Defined:
        return self.with_tools(tool)

    def with_tools(self: Defined, *tools: ToolLike | Iterable[ToolLike]) -> Defined:
        """Add functions, `Tool` objects or members of `Tools`."""
        added = dict(self._tools)
        for tool in _as_tools(tools, self._configured_root):
            if not same_tool(added.setdefault(tool._spec.name, tool), tool):
                raise ConfigError(
                    f"Two different tools are named {tool.name}. Leave one out, or "
                    "rename one of your own with tool(it, name=...)."
                )
        self._tools = added
        return self

    def with_user_io_tools(self: Defined) -> Defined:
        return self.with_tools(Tools.USER_MESSAGE, Tools.USER_QUESTION, Tools.USER_CONFIRMATION)

    def with_listener(self: Defined, listener: Listener) -> Defined:
        """Call `listener` with each event of this agent and of those that it delegates to."""
        if not callable(listener) or is_async(listener):
            raise ConfigError(
                "A listener is a plain function of one event. For async code, use stream()."
            )
        self._listeners = [*self._listeners, listener]
        return self

    def with_hook(self: Defined, event: str, hook: Callable[..., Any]) -> Defined:
        """Call `hook` at each "prompt", "before_tool" or "after_tool".

        It returns None to let things pass or a value to use instead, or raises `Denied`.
        """
        if event not in HOOK_FIELDS or not callable(hook):
            raise ConfigError(f"A hook is a function for one of: {', '.join(HOOK_FIELDS)}.")
        self._hooks = [*self._hooks, (event, hook)]
        return self

    def with_user(self: Defined, user: UserInterface) -> Defined:
        """Send messages, questions and approvals to `user` instead of the terminal."""
        if missing := [
            name
            for name in ("tell", "ask", "approve")
            if not hasattr(user, name) or is_async(getattr(user, name))
        ]:
            raise ConfigError(
                f"A user interface needs these as plain methods: {', '.join(missing)}."
            )
        self._user = user
        return self

    def with_all_tools(self: Defined) -> Defined:
        """The twelve classic members of `Tools`. They can read, write and run any file."""
        return self.with_tools(CLASSIC_TOOLS)

    def with_file_io_tools(self: Defined) -> Defined:
        """The sandboxed tools on `sandbox.path`, and the two that reach any file."""
        return self.with_tools(SandboxTools, Tools.READ_ANY_FILE, Tools.WRITE_ANY_FILE)

    def with_sandbox(self: Defined, root: str | os.PathLike[str], *tools: SandboxTools) -> Defined:
        """File tools that cannot leave `root`: those named, or all seven."""
        folder = _existing_root(root)
        if not all(isinstance(which, SandboxTools) for which in tools):
            raise ConfigError(
                "with_sandbox takes members of SandboxTools. Add others with with_tools."
            )
        return self.with_tools(sandboxed_tool(which, folder) for which in tools or SandboxTools)

    def with_coding_tools(self: Defined, root: str | os.PathLike[str] = ".") -> Defined:
        """`shell`, `write_stdin` and `edit_file`, held to `root` by the system's sandbox."""
        tree = os.path.realpath(_existing_root(root))
        return self.with_tools(ShellTool(tree), WriteStdinTool(tree), TreeEditTool(tree))

    def with_forged_tools(self: Defined, folder: str | os.PathLike[str] = ".") -> Defined:
        """The tools that `zsmith forge` has made in that folder. They run in the sandbox."""
        toolbox = Toolbox(_existing_root(folder))
        return self.with_tools(ForgedTool(toolbox.folder, x) for x in toolbox.scripts())

    def with_mcp(
        self: Defined,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        name: str = "",
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Defined:
        """Add the tools of an MCP server: a command as a list, or a URL. `name` prefixes them."""
        address = mcp_address(server, dict((headers if isinstance(server, str) else env) or {}))
        client = McpClient(address, self._config)
        self.with_tools(mcp_tools(client, name, self._tools))
        self._owned = [*self._owned, client]
        return self

    def _configured_root(self) -> str:
        root = absolute_path(
            self._config.text("sandbox.path") or self._config.agent_path("agent-io")
        )
        try:
            return make_private_folder(root)
        except OSError as error:
            raise ConfigError(
                f"Cannot create {root}: {error.strerror}. Set sandbox.path."
            ) from None

    def with_launch_app_tool(
        self: Defined,
        name: str | None = None,
        description: str | None = None,
        command: str | Sequence[str] | None = None,
    ) -> Defined:
        """A tool that runs one program. What is not given comes from the `launch.` keys."""
        name = name or self._config.text("launch.tool.name")
        description = description or self._config.text("launch.tool.description")
        return self.with_tool(
            LaunchTool(name, description, command or self._config.text("launch.command"))
        )

    def with_skills(
        self: Defined, source: str | os.PathLike[str] | SkillStore | None = None
    ) -> Defined:
        """Offer skills through `load_skill`: those in `source`, or else in the usual places."""
        store = default_skills(self._config) if source is None else source
        store = store if isinstance(store, SkillStore) else SkillStore(store)
        listed = [skill for skill in store.skills.values() if skill.listed]
        return self._with_offer(SkillOffer(listed, (), store.loads))

    def with_skills_named(self: Defined, *names: str) -> Defined:
        """Offer only these skills from the usual places."""
        store = default_skills(self._config)
        return self._with_offer(SkillOffer(store.named(names), (), store.loads))

    def with_eager_skills(self: Defined, *skills: str | SkillStore) -> Defined:
        """Put skills into the system prompt whole: by their names, or all of a store."""
        names = [name for name in skills if not isinstance(name, SkillStore)]
        stores = [store for store in skills if isinstance(store, SkillStore)]
        if names or not stores:
            store = default_skills(self._config)
            self._with_offer(SkillOffer((), store.named(names or list(store.skills)), store.loads))
        for store in stores:
            self._with_offer(SkillOffer((), list(store.skills.values()), store.loads))
        return self

    def _with_offer(self: Defined, added: SkillOffer) -> Defined:
        self._tools = {name: x for name, x in self._tools.items() if x is not self._skills}
        self._skills = self._skills.plus(added)
        self._sections = {**self._sections, "skills": self._skills.prompt_section}
        return self.with_tool(self._skills) if self._skills.needs_tool else self

    def with_episodic_memory(
        self: Defined, store: EpisodicMemoryStore | str | os.PathLike[str] | None = None
    ) -> Defined:
        """Remember across conversations. By default, all agents share what concerns the user."""
        if "memory" in self._sections:
            raise ConfigError(f"{self.name} already has a memory. Give it only one.")
        store = EpisodicMemoryStore.for_agent(self.name) if store is None else store
        memory = AgentMemory(
            store if isinstance(store, EpisodicMemoryStore) else EpisodicMemoryStore(store)
        )
        self.with_tools(memory.tools())
        self._sections = {**self._sections, "memory": memory.prompt_section}
        return self

    def with_shared_episodic_memory(self: Defined) -> Defined:
        """Keep memories of every type in the folder that all agents share."""
        return self.with_episodic_memory(home_path("memory"))

    def with_improvement_log(self: Defined) -> Defined:
        """Let the agent report where its instructions fell short. It never reads those reports."""
        return self.with_tool(ImprovementTool(self._config.agent_path("memory")))

    def with_sub_agent(self: Defined, agent: Delegate) -> Defined:
        """Add the tool `delegate_to_<name>`. Several delegations may run at once."""
        return self.with_tool(SubAgentTool(agent))

    def with_sequential_sub_agent(self: Defined, agent: Delegate) -> Defined:
        return self.with_tool(SubAgentTool(agent, parallel=False))


def checked_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise ConfigError(f"The {what} must be a str, not {type(text).__name__}.")
    return well_formed(text)


def _existing_root(root: str | os.PathLike[str]) -> str:
    folder = absolute_path(root)
    if not os.path.isdir(folder):
        raise ConfigError(f"The sandbox root {folder} is not a folder. Create it first.")
    return folder


def _as_tools(given: Iterable[Any], sandbox_root: Callable[[], str]) -> Iterator[Tool]:
    for item in given:
        if isinstance(item, Tool):
            yield item
        elif isinstance(item, Tools):
            yield BUILT_IN_TOOLS[item.value]
        elif isinstance(item, SandboxTools):
            yield sandboxed_tool(item, sandbox_root())
        elif isinstance(item, Iterable) and not isinstance(item, (str, Mapping)):
            yield from _as_tools(item, sandbox_root)
        elif isinstance(item, type) and issubclass(item, Tool):
            raise ConfigError(f"{item.__name__} is a class. Give an instance: {item.__name__}().")
        else:
            yield FunctionTool(item)
