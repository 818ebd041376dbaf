"""Building an agent's definition, one `with_` method after another."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar, Union

from ..base.errors import ConfigError
from ..base.files import absolute_path, make_private_folder
from ..base.jsondata import without_none
from ..config.config import Config
from ..config.home import home_path
from ..core.events import Listener
from ..core.model import Model
from ..core.tool import FunctionTool, Tool, same_tool
from ..core.user import AnyUserInterface
from ..documents.collection import DocumentCollection
from ..documents.offer import document_tools, documents_brief, documents_of
from ..forged.running import ForgedTool
from ..forged.toolbox import Toolbox
from ..mcp.client import McpClient
from ..mcp.offer import McpInstructions, mcp_address, mcp_tools
from ..memory.episodes import EpisodicMemoryStore
from ..memory.improvements import ImprovementTool
from ..memory.recall import AgentMemory
from ..schema.parameters import is_async
from ..skills.offer import SkillOffer
from ..skills.store import SkillStore, default_skills
from ..tools.catalog import BUILT_IN_TOOLS, CLASSIC_TOOLS, Tools
from ..tools.edit import TreeEditTool
from ..tools.files import SandboxTools, sandboxed_tool
from ..tools.programs import LaunchTool
from ..tools.shell import ShellTool, WriteStdinTool
from .awaited_user import AwaitedUser
from .conversation import Conversation
from .definition import Definition, FinalTool, SystemPrompt
from .examples import ExampleSource, read_examples
from .hooks import HOOK_FIELDS
from .subagent import Delegate, SubAgentTool
from .task import checked_text

ToolLike = Union[Tool, Tools, SandboxTools, Callable[..., Any]]
HookName = Literal["prompt", "before_tool", "after_tool"]
SomeAgent = TypeVar("SomeAgent", bound="AgentBuilder")


class AgentBuilder:
    """The `with_` methods of `Agent`. Each replaces the definition, and returns the agent."""

    def __init__(
        self,
        name: str | None = None,
        system_prompt: SystemPrompt | None = None,
        *,
        model: str | Model | None = None,
        tools: Iterable[ToolLike] = (),
        config: Mapping[str, object] | None = None,
        max_iterations: int | None = None,
        temperature: float | None = None,
    ) -> None:
        settings = Config(name, config)
        arguments = {"agent.max.iterations": max_iterations, "agent.temperature": temperature}
        for key, value in without_none(arguments).items():
            settings.set(key, value)
        self._conversation = Conversation(Definition(settings))
        if model is not None:
            self.with_model(model)
        from_file = settings.prompt_file(overrides_code=system_prompt is not None)
        if system_prompt is None:
            system_prompt = settings.text("agent.system.prompt")
        self.with_system_prompt(from_file or system_prompt)
        self.with_tools(tools)

    @property
    def _definition(self) -> Definition:
        return self._conversation.definition

    def _redefine(self: SomeAgent, **changes: Any) -> SomeAgent:
        self._conversation.definition = self._definition._replace(**changes)
        return self

    @property
    def name(self) -> str:
        """The agent's name, which is also that of its folder."""
        return self._definition.config.agent

    def with_system_prompt(self: SomeAgent, system_prompt: SystemPrompt) -> SomeAgent:
        """Replace the system prompt, even one from a `system.prompt` file.

        Args:
            system_prompt: The agent's instructions, or a function that gets each run's
                `RunContext` and returns them.
        """
        if not callable(system_prompt):
            system_prompt = checked_text(system_prompt, "system prompt")
        return self._redefine(system_prompt=system_prompt)

    def with_deferred_approval(self: SomeAgent) -> SomeAgent:
        """Pause a run at a call that needs confirmation, instead of asking at once.

        Its result then has the stop reason "paused", and lists the calls in `pending`. `resume`
        goes on, in any process that has the session or the messages.
        """
        return self._redefine(defers=True)

    def with_model(self: SomeAgent, model: str | Model) -> SomeAgent:
        """Go on with another model. The conversation stays, whichever provider it moves to.

        Args:
            model: A name such as "openai:gpt-6.1-sol", or a `Model`.
        """
        if isinstance(model, Model):
            return self._redefine(model=model, was_given_model=True)
        config = self._definition.config.overridden("model", checked_text(model, "model"))
        return self._redefine(config=config, model=None, was_given_model=True)

    def with_tool(self: SomeAgent, tool: ToolLike) -> SomeAgent:
        """Add one tool.

        Args:
            tool: A function, a `Tool`, or a member of `Tools` or `SandboxTools`.
        """
        return self.with_tools(tool)

    def with_tools(self: SomeAgent, *tools: ToolLike | Iterable[ToolLike]) -> SomeAgent:
        """Add tools. Two different ones cannot share a name.

        Args:
            tools: Functions, `Tool` objects, members of `Tools` or `SandboxTools`, or lists.
        """
        merged = dict(self._definition.tools)
        for tool in _as_tools(tools, self._definition.config):
            if not same_tool(merged.setdefault(tool._spec.name, tool), tool):
                raise ConfigError(
                    f"Two different tools are named {tool.name}. Leave one out, or "
                    "rename one of your own with tool(it, name=...)."
                )
        return self._redefine(tools=merged)

    def with_final_tool(
        self: SomeAgent, tool: ToolLike | str, after: Iterable[ToolLike | str] = ()
    ) -> SomeAgent:
        """End each run when this tool returns, with its value as `output`. Prose does not end one.

        Args:
            tool: A function or a `Tool`, which is added; or the name of a tool that the agent has.
            after: Tools, or their names. It is refused until each has succeeded in the same run.
        """
        is_one_tool = isinstance(after, str) or not isinstance(after, Iterable)
        needed: list[Any] = [after] if is_one_tool else list(after)
        name = self._name_of_added(tool)
        if name not in self._definition.tools:
            raise ConfigError(f"There is no tool {name} yet. Add it first, or give the function.")
        return self._redefine(final=FinalTool(name, tuple(map(self._name_of_added, needed))))

    def _name_of_added(self, tool: ToolLike | str) -> str:
        if isinstance(tool, str):
            return tool
        made = next(_as_tools([tool], self._definition.config))
        self.with_tool(made)
        return made.name

    def with_examples(self: SomeAgent, examples: ExampleSource) -> SomeAgent:
        """Show the model worked runs to follow: for each prompt, the one or two that fit it best.

        They never enter the history. Add the tools that they call first.

        Args:
            examples: A list of conversations, each as `messages` gives it, or the path of a JSON
                Lines file with one on each line. They replace any that the agent had.
        """
        return self._redefine(examples=read_examples(examples, self._definition.tools))

    def with_user_io_tools(self: SomeAgent) -> SomeAgent:
        """Add the tools with which the model tells the user something, or asks them."""
        return self.with_tools(Tools.USER_MESSAGE, Tools.USER_QUESTION, Tools.USER_CONFIRMATION)

    def with_listener(self: SomeAgent, listener: Listener) -> SomeAgent:
        """Report each event of this agent, and of those that it delegates to.

        Args:
            listener: A plain function of one `Event`. It is called on the thread of the event.
        """
        if not callable(listener) or is_async(listener):
            raise ConfigError(
                "A listener is a plain function of one event. For async code, use stream()."
            )
        return self._redefine(listeners=(*self._definition.listeners, listener))

    def with_hook(self: SomeAgent, event: HookName, hook: Callable[..., Any]) -> SomeAgent:
        """Watch, change or veto prompts or tool calls.

        Args:
            event: "prompt", "before_tool" or "after_tool".
            hook: Gets the prompt; the tool's name and arguments; or those and the result. It
                returns None to let things pass or a value to use instead, or raises `Denied`.
        """
        if event not in HOOK_FIELDS or not callable(hook):
            raise ConfigError(f"A hook is a function for one of: {', '.join(HOOK_FIELDS)}.")
        return self._redefine(hooks=(*self._definition.hooks, (event, hook)))

    def with_user(self: SomeAgent, user: AnyUserInterface) -> SomeAgent:
        """Send messages, questions and approvals somewhere else than the terminal.

        Args:
            user: An object with the methods `tell(message)`, `ask(question)` and
                `approve(request)`, plain or async. The last gets an `Approval`.
        """
        names = ("tell", "ask", "approve")
        if missing := [name for name in names if not hasattr(user, name)]:
            raise ConfigError(f"A user interface needs these methods: {', '.join(missing)}.")
        has_async = any(is_async(getattr(user, name)) for name in names)
        return self._redefine(user=AwaitedUser(user) if has_async else user)

    def with_all_tools(self: SomeAgent) -> SomeAgent:
        """Add the twelve classic members of `Tools`. They can read, write and run any file."""
        return self.with_tools(CLASSIC_TOOLS)

    def with_file_io_tools(self: SomeAgent) -> SomeAgent:
        """Add the sandboxed tools on `sandbox.path`, and the two that reach any file."""
        return self.with_tools(SandboxTools, Tools.READ_ANY_FILE, Tools.WRITE_ANY_FILE)

    def with_sandbox(
        self: SomeAgent, root: str | os.PathLike[str], *tools: SandboxTools
    ) -> SomeAgent:
        """Add file tools that cannot leave one folder.

        Args:
            root: The folder, which must exist.
            tools: Members of `SandboxTools`. Without any, all seven are added.
        """
        folder = _existing_root(root)
        if not all(isinstance(which, SandboxTools) for which in tools):
            raise ConfigError(
                "with_sandbox takes members of SandboxTools. Add others with with_tools."
            )
        return self.with_tools(sandboxed_tool(which, folder) for which in tools or SandboxTools)

    def with_documents(self: SomeAgent, *paths: str | os.PathLike[str]) -> SomeAgent:
        """Let the model search, read and query your documents. Its answers get their sources.

        Args:
            paths: Folders and files. They join those that the agent has been given before.
        """
        definition = self._definition
        tools = dict(definition.tools)
        if earlier := documents_of(tools):
            paths = (*earlier.roots, *paths)
            for each in document_tools(earlier):
                tools.pop(each.name, None)
        collection = DocumentCollection(paths)
        self._redefine(tools=tools, sections={**definition.sections, "documents": documents_brief})
        return self.with_tools(*document_tools(collection))

    def with_coding_tools(self: SomeAgent, root: str | os.PathLike[str] = ".") -> SomeAgent:
        """Add `shell`, `write_stdin` and `edit_file`, confined by the system's sandbox.

        Args:
            root: The folder that they may change.
        """
        tree = os.path.realpath(_existing_root(root))
        return self.with_tools(ShellTool(tree), WriteStdinTool(tree), TreeEditTool(tree))

    def with_forged_tools(self: SomeAgent, folder: str | os.PathLike[str] = ".") -> SomeAgent:
        """Add the tools that `zsmith forge` has made. They run in the sandbox.

        Args:
            folder: The folder in which `zsmith forge` was run.
        """
        toolbox = Toolbox(_existing_root(folder))
        return self.with_tools(ForgedTool(toolbox.folder, script) for script in toolbox.scripts())

    def with_mcp(
        self: SomeAgent,
        server: str | Sequence[str | os.PathLike[str]],
        *,
        name: str = "",
        env: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        tools: Iterable[str] | None = None,
    ) -> SomeAgent:
        """Connect to an MCP server, and add its tools.

        Args:
            server: A command as a list, or a URL.
            name: A prefix for the names of its tools.
            env: Further environment variables, for a command.
            headers: Further HTTP headers, for a URL.
            cwd: The folder in which a command starts.
            tools: Only these of its tools, by the server's own names. Its resources and prompts
                are "read_resource" and "get_prompt".
        """
        extras = headers if isinstance(server, str) else env
        address = mcp_address(server, dict(extras or {}), os.fspath(cwd or ""))
        client = McpClient(address, self._definition.config)
        self.with_tools(mcp_tools(client, name, self._definition.tools, tools))
        self._conversation.close_later(client)
        if client.instructions:
            sections = self._definition.sections
            notes = McpInstructions(client.title, client.instructions)
            self._redefine(sections={**sections, f"mcp {len(sections)}": notes})
        return self

    def with_launch_app_tool(
        self: SomeAgent,
        name: str | None = None,
        description: str | None = None,
        command: str | Sequence[str] | None = None,
    ) -> SomeAgent:
        """Add a tool that runs one program. What is not given comes from the `launch.` keys.

        Args:
            name: The tool's name.
            description: Tells the model what the program does.
            command: The program and its first arguments. The model's arguments follow them.
        """
        config = self._definition.config
        launcher = LaunchTool(
            name or config.text("launch.tool.name"),
            description or config.text("launch.tool.description"),
            command or config.text("launch.command"),
        )
        return self.with_tool(launcher)

    def with_skills(
        self: SomeAgent, source: str | os.PathLike[str] | SkillStore | None = None
    ) -> SomeAgent:
        """List skills in the system prompt, for the model to read with `load_skill`.

        Args:
            source: A folder of skills, or a `SkillStore`. By default, the usual places.
        """
        if source is None:
            source = default_skills(self._definition.config)
        store = source if isinstance(source, SkillStore) else SkillStore(source)
        listed = [skill for skill in store.skills.values() if skill.listed]
        return self._with_offer(SkillOffer(listed, (), store.loads))

    def with_skills_named(self: SomeAgent, *names: str) -> SomeAgent:
        """Offer only some of the skills in the usual places.

        Args:
            names: The skills' names.
        """
        store = default_skills(self._definition.config)
        return self._with_offer(SkillOffer(store.named(names), (), store.loads))

    def with_eager_skills(self: SomeAgent, *skills: str | SkillStore) -> SomeAgent:
        """Put skills into the system prompt whole.

        Args:
            skills: Names of skills in the usual places, or stores to take all of. Without any,
                every skill in the usual places.
        """
        names = [name for name in skills if not isinstance(name, SkillStore)]
        stores = [store for store in skills if isinstance(store, SkillStore)]
        if names or not stores:
            store = default_skills(self._definition.config)
            self._with_offer(SkillOffer((), store.named(names or list(store.skills)), store.loads))
        for store in stores:
            self._with_offer(SkillOffer((), list(store.skills.values()), store.loads))
        return self

    def _with_offer(self: SomeAgent, added: SkillOffer) -> SomeAgent:
        old = self._definition
        offer = old.skills.plus(added)
        self._redefine(
            skills=offer,
            tools={name: tool for name, tool in old.tools.items() if tool is not old.skills},
            sections={**old.sections, "skills": offer.prompt_section},
        )
        return self.with_tool(offer) if offer.needs_tool else self

    def with_episodic_memory(
        self: SomeAgent, store: EpisodicMemoryStore | str | os.PathLike[str] | None = None
    ) -> SomeAgent:
        """Let the agent remember across conversations.

        Args:
            store: A folder, or an `EpisodicMemoryStore`. By default the agent has its own, and
                all agents share what concerns the user.
        """
        if "memory" in self._definition.sections:
            raise ConfigError(f"{self.name} already has a memory. Give it only one.")
        if store is None:
            store = EpisodicMemoryStore.for_agent(self.name)
        elif not isinstance(store, EpisodicMemoryStore):
            store = EpisodicMemoryStore(store)
        memory = AgentMemory(store)
        self.with_tools(memory.tools())
        sections = {**self._definition.sections, "memory": memory.prompt_section}
        return self._redefine(sections=sections)

    def with_shared_episodic_memory(self: SomeAgent) -> SomeAgent:
        """Keep memories of every type in the folder that all agents share."""
        return self.with_episodic_memory(home_path("memory"))

    def with_improvement_log(self: SomeAgent) -> SomeAgent:
        """Let the agent report where its instructions fell short. It never reads those reports."""
        return self.with_tool(ImprovementTool(self._definition.config.agent_path("memory")))

    def with_sub_agent(self: SomeAgent, agent: Delegate) -> SomeAgent:
        """Add the tool `delegate_to_<name>`. Several delegations may run at once.

        Args:
            agent: The agent that gets the tasks, each in a fresh conversation.
        """
        return self.with_tool(SubAgentTool(agent))

    def with_sequential_sub_agent(self: SomeAgent, agent: Delegate) -> SomeAgent:
        """Add the tool `delegate_to_<name>`, whose delegations run one at a time.

        Args:
            agent: The agent that gets the tasks, each in a fresh conversation.
        """
        return self.with_tool(SubAgentTool(agent, parallel=False))


def conversation_of(agent: AgentBuilder) -> Conversation:
    """Return an agent's conversation, for a front end that needs more than the agent's methods.

    Args:
        agent: Any agent.
    """
    return agent._conversation


def _configured_root(config: Config) -> str:
    root = absolute_path(config.text("sandbox.path") or config.agent_path("agent-io"))
    try:
        return make_private_folder(root)
    except OSError as error:
        raise ConfigError(f"Cannot create {root}: {error.strerror}. Set sandbox.path.") from None


def _existing_root(root: str | os.PathLike[str]) -> str:
    folder = absolute_path(root)
    if not os.path.isdir(folder):
        raise ConfigError(f"The sandbox root {folder} is not a folder. Create it first.")
    return folder


def _as_tools(given: Iterable[Any], config: Config) -> Iterator[Tool]:
    for item in given:
        if isinstance(item, Tool):
            yield item
        elif isinstance(item, Tools):
            yield BUILT_IN_TOOLS[item.value]
        elif isinstance(item, SandboxTools):
            yield sandboxed_tool(item, _configured_root(config))
        elif isinstance(item, Iterable) and not isinstance(item, (str, Mapping)):
            yield from _as_tools(item, config)
        elif isinstance(item, type) and issubclass(item, Tool):
            raise ConfigError(f"{item.__name__} is a class. Give an instance: {item.__name__}().")
        else:
            function: Any = item  # FunctionTool says what is wrong with anything else
            yield FunctionTool(function)
