"""Choose the system prompt, the built-in tools and their descriptions for a model's profile."""

from msgspec.structs import replace

from memex_cli.config.settings import PolicyName
from memex_cli.events import ToolSchema
from memex_cli.models.profile import ModelProfile
from memex_cli.models.small import setup as small
from memex_cli.prompts import prompt, tool_description
from memex_cli.protocols import Tool
from memex_cli.tools.typed import Redescribed

_NOT_TRAINED_ON = ("workdir", "reason", "kind")


def system_prompt(profile: ModelProfile, policy: PolicyName) -> str:
    """Return the prompt. It holds nothing that differs between runs, so it stays in the cache."""
    if profile.trained.prompt:
        return profile.trained.prompt
    if profile.is_small:
        return prompt("small")
    if profile.is_brief:
        memory = {"indexed": ["brief_archive"], "chain": ["brief_archive", "chain"]}.get(policy, [])
        return "\n".join(map(prompt, ["brief", *memory]))
    memory = {"indexed": ["archive"], "chain": ["archive", "chain"]}.get(policy, ["no_archive"])
    return "\n\n".join(map(prompt, ["system", *memory]))


def tools_for(profile: ModelProfile, tools: list[Tool]) -> list[Tool]:
    """Return those of the built-in tools that a model gets, as they are described to it."""
    if profile.is_small:
        return small.plain_tools(tools)
    unused = "edit_file" if profile.edits_by_patch else "apply_patch"
    tools = [tool for tool in tools if tool.schema.name != unused]
    if profile.trained.tools:
        tools = [tool for tool in tools if tool.schema.name in profile.trained.tools]
    return [Redescribed(_schema_for(profile, tool.schema), tool) for tool in tools]


def _schema_for(profile: ModelProfile, schema: ToolSchema) -> ToolSchema:
    if profile.name == "trained":
        properties = schema.parameters["properties"].items()
        known = {name: value for name, value in properties if name not in _NOT_TRAINED_ON}
        return replace(schema, parameters=schema.parameters | {"properties": known})
    if profile.is_brief:
        return schema
    return replace(schema, description=tool_description(schema.name) or schema.description)
