"""The command `doctor`."""

from episem.cli import flags


def doctor(
    model: flags.Model,
    base_url: flags.BaseUrl = None,
    api_key_env: flags.ApiKeyEnv = None,
    api: flags.Api = "chat",
    tool_mode: flags.ToolMode = "native",
    temperature: flags.Temperature = 0.0,
    max_tokens: flags.MaxTokens = None,
    reasoning_effort: flags.ReasoningEffort = None,
    extra_body: flags.ExtraBody = None,
    headers: flags.Headers = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = 2,
) -> None:
    """Try a model's set-up with two requests, and say what to mend."""
    options = flags.as_options(locals())
    import asyncio

    from episem.core import terminal
    from episem.core.settings import checked_options
    from episem.models.doctor import examine

    asyncio.run(examine(checked_options(**options), terminal.say, terminal.warn))
