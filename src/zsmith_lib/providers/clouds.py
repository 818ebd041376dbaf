"""What Azure, Vertex and Bedrock add to a vendor's usual wire: routes and credentials."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from ..config.config import Config
from .aws import aws_login, aws_profile, signature_headers
from .key_command import KeyCommand
from .target import Target

VERTEX_URL = "https://aiplatform.googleapis.com"
# By wire: the API's version, and whose models it serves.
_VERTEX_PUBLISHERS = {"anthropic": ("v1", "anthropic"), "gemini": ("v1beta1", "google")}
_VERTEX_MULTI_REGIONS = ("us", "eu")
_CLAUDE_VERSION_ON_VERTEX = "2026-10-21"  # as Anthropic's SDK sends it there
_GCLOUD_TOKEN = "gcloud auth application-default print-access-token"
_CLOUD_NAME = r"[a-z0-9][a-z0-9-]*"
_VERTEX_PROJECT = r"[a-z0-9][a-z0-9.:-]*"  # older ones start with a domain
_AZURE_API_VERSION = r"[\w-]+"
_FIRST_AZURE_VERSION_FOR_RESPONSES = "2025-04-01"  # with summaries of the reasoning
_MANTLE_REGION = r"//bedrock-mantle\.([a-z0-9-]+)\."


def first_variable(names: Sequence[str]) -> tuple[str, str]:
    """Return the value and the `$NAME` of the first variable that is set, or two empty texts."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            return value, f"${name}"
    return "", ""


def _setting_or_variable(config: Config, key: str, *variables: str) -> str:
    return config.text(key) or first_variable(variables)[0]


def on_azure(target: Target, config: Config) -> Target:
    """With an API version, use the dated routes, unless the model's wire is newer than that."""
    from urllib.parse import quote

    version = _setting_or_variable(config, "azure.api.version", "OPENAI_API_VERSION")
    base, is_usual, route = target.url.partition("/openai/v1/")
    if not is_usual or version in ("", "v1", "preview"):
        return target
    if not re.fullmatch(_AZURE_API_VERSION, version):
        config.reject("azure.api.version", "a date such as 2024-10-21, or leave it out")
    if target.wire == "openai-chat":
        route = f"deployments/{quote(target.model, safe='')}/{route}"
    elif version < _FIRST_AZURE_VERSION_FOR_RESPONSES:
        return target
    joint = "&" if "?" in route else "?"
    return target._replace(url=f"{base}/openai/{route}{joint}api-version={version}")


def on_vertex(target: Target, config: Config) -> Target:
    """Put the project and the location into the route, and by default ask gcloud for a token."""
    project = _setting_or_variable(
        config, "vertex.project", "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"
    )
    location = _setting_or_variable(
        config, "vertex.location", "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"
    )
    location = location or "global"
    if not re.fullmatch(_VERTEX_PROJECT, project):
        config.reject("vertex.project", "your project's id, or export GOOGLE_CLOUD_PROJECT")
    if not re.fullmatch(_CLOUD_NAME, location):
        config.reject("vertex.location", "a location such as global or europe-west4")
    base = re.sub(r"/v1\w*/(messages|models)$", "", target.url)
    if base == VERTEX_URL:
        base = _vertex_host(location)
    version, publisher = _VERTEX_PUBLISHERS[target.wire]
    url = f"{base}/{version}/projects/{project}/locations/{location}/publishers/{publisher}/models"
    target = target._replace(url=url, has_model_in_url=True)
    if not config.is_set("anthropic.version"):
        target = target._replace(claude=target.claude._replace(version=_CLAUDE_VERSION_ON_VERTEX))
    if target.key_source:
        return target
    command = KeyCommand(_GCLOUD_TOKEN, f"`{_GCLOUD_TOKEN}`")
    advice = "Run `gcloud auth application-default login`, or set vertex.api_key_command."
    return target._replace(
        key=command.token, forget_key=command.forget, key_source="gcloud", key_advice=advice
    )


def _vertex_host(location: str) -> str:
    if location == "global":
        return VERTEX_URL
    if location in _VERTEX_MULTI_REGIONS:
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"


def bedrock_region(config: Config) -> str:
    region = _setting_or_variable(config, "bedrock.region", "AWS_REGION", "AWS_DEFAULT_REGION")
    name = _setting_or_variable(config, "bedrock.profile", "AWS_PROFILE") or "default"
    return region or aws_profile(name).get("region", "")


def on_bedrock(target: Target, config: Config) -> Target:
    """Without an API key, sign each request with AWS credentials, if there are any."""
    if target.key_source:
        return target
    in_host = re.search(_MANTLE_REGION, target.url)
    region = in_host[1] if in_host else bedrock_region(config)
    if not re.fullmatch(_CLOUD_NAME, region):
        return target
    login = aws_login(config.text("bedrock.profile"))
    if not login:
        return target

    def sign(url: str, body: Sequence[bytes]) -> dict[str, str]:
        return signature_headers(login.get(), region, "bedrock-mantle", url, body)

    advice = f"Check {login.source}."
    return target._replace(
        sign=sign, forget_key=login.forget, key_source=login.source, key_advice=advice
    )
