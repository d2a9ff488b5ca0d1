"""Servers that a prefix on the model's name stands for."""

from typing import NamedTuple


class Provider(NamedTuple):
    base_url: str
    key_variables: tuple[str, ...]
    needs_key: bool = True


OPENAI = Provider("https://api.openai.com/v1", ("OPENAI_API_KEY",))

PROVIDERS = {
    "openai": OPENAI,
    "anthropic": Provider("https://api.anthropic.com/v1", ("ANTHROPIC_API_KEY",)),
    "gemini": Provider("https://generativelanguage.googleapis.com/v1beta/openai", ("GEMINI_API_KEY", "GOOGLE_API_KEY")),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "deepseek": Provider("https://api.deepseek.com/v1", ("DEEPSEEK_API_KEY",)),
    "ollama": Provider("http://localhost:11434/v1", ("OLLAMA_API_KEY",), needs_key=False),
    "vllm": Provider("http://localhost:8000/v1", ("VLLM_API_KEY",), needs_key=False),
}
