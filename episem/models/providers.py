"""Servers that a prefix on the model's name stands for."""

import os
from typing import NamedTuple

from episem.core import extras
from episem.core.settings import Api
from episem_tasks.errors import EpisemError


class Provider(NamedTuple):
    base_url: str
    """Of its OpenAI-compatible API, if it has one."""
    key_variables: tuple[str, ...]
    needs_key: bool = True
    api: Api = "chat"
    """Its own protocol, which its maker's SDK speaks."""
    seller: str = ""
    """Its name in the table of prices."""
    cloud: str = ""
    """For a cloud that sells other makers' models, and whose address depends on the account."""


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",), api="responses", seller="openai"),
    "anthropic": Provider("https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",), api="anthropic", seller="anthropic"),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        api="gemini",
        seller="google",
    ),
    "azure": Provider("", ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), True, "responses", "azure", "azure"),
    "bedrock": Provider("", ("AWS_BEARER_TOKEN_BEDROCK",), False, "anthropic", "aws", "bedrock"),
    "vertex": Provider("", ("CLOUDSDK_AUTH_ACCESS_TOKEN",), False, "anthropic", "google", "vertex"),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), seller="openrouter"),
    "deepseek": Provider("https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",), seller="deepseek"),
    "ollama": Provider("http://localhost:11434/v1", ("OLLAMA_API_KEY",), needs_key=False),
    "vllm": Provider("http://localhost:8000/v1", ("VLLM_API_KEY",), needs_key=False),
}


def located(provider: Provider) -> Provider:
    """With a cloud's address, from the environment as its SDK reads it."""
    if not provider.cloud:
        return provider
    if provider.cloud == "azure":
        if not (resource := os.environ.get("AZURE_OPENAI_ENDPOINT", "").strip()):
            raise EpisemError("Set AZURE_OPENAI_ENDPOINT to your resource, such as https://NAME.openai.azure.com.")
        return provider._replace(
            base_url=resource.rstrip("/").removesuffix("/v1").removesuffix("/openai") + "/openai/v1"
        )
    import anthropic

    if provider.cloud == "bedrock":
        extras.require("bedrock", "A model on Bedrock")
    try:
        with anthropic.AnthropicBedrock() if provider.cloud == "bedrock" else anthropic.AnthropicVertex() as client:
            # Vertex's regions cost more than the table says.
            seller = provider.seller if getattr(client, "region", "global") == "global" else ""
            return provider._replace(base_url=str(client.base_url), seller=seller)
    except Exception as error:  # The SDK, botocore and google-auth each have their own.
        raise EpisemError(f"{provider.cloud.capitalize()} is not set up. {error}") from None
