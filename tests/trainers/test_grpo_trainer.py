"""TRL's own trainer, with a script in place of sampling. `tests/integrations/test_trl.py` needs no TRL."""

import json
import re

import pytest

from episem.trl import grpo_tasks
from tests.support.trainers import SETTINGS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def tiny_model():
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
    from trl.chat_template_utils import qwen2_5_chat_template

    pieces = ByteLevelBPETokenizer()
    texts = [json.dumps(row["prompt"]) + row["pair"] for row in grpo_tasks(**SETTINGS).rows]
    pieces.train_from_iterator(texts, vocab_size=2000, special_tokens=["<|pad|>", "<|im_start|>", "<|im_end|>"])
    ends = {"eos_token": "<|im_end|>", "pad_token": "<|pad|>"}
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, chat_template=qwen2_5_chat_template, **ends)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), max_position_embeddings=10**5, **sizes)), tokenizer


def test_it_gives_what_gymnasium_gives(played):
    trl = pytest.importorskip("trl")
    from datasets import Dataset

    (agent, expected), tasks, found = played, grpo_tasks(**SETTINGS), {}
    model, tokenizer = tiny_model()

    def written(ids):
        text = tokenizer.decode(ids)
        request = next(each for each in agent.sessions if each in text)
        message = agent.move(request, re.findall(r"<tool_response>\n(.*?)\n</tool_response>", text, re.DOTALL))
        calls = (each["function"] for each in message.get("tool_calls", ()))
        tagged = (
            f'<tool_call>\n{{"name": "{each["name"]}", "arguments": {each["arguments"]}}}\n</tool_call>'
            for each in calls
        )
        return tokenizer.encode((message["content"] or "\n".join(tagged)) + "<|im_end|>")

    class Scripted(trl.GRPOTrainer):
        def _generate_single_turn(self, prompt_ids, images, num_generations):
            return list(map(written, prompt_ids)), None, None

    def reward(prompts, completions, environments, **columns):
        rewards = tasks.reward_func(completions=completions, environments=environments)
        found[prompts[0][1]["content"]] = rewards[0], environments[0]._score(completions[0]).info
        return rewards

    config = trl.GRPOConfig(
        "out",
        num_generations=2,
        per_device_train_batch_size=2,
        num_train_epochs=1,
        max_completion_length=50_000,
        use_cpu=True,
        bf16=False,
        report_to="none",
        save_strategy="no",
    )
    Scripted(
        model,
        reward,
        config,
        Dataset.from_list(tasks.rows),
        processing_class=tokenizer,
        environment_factory=tasks.environment_factory,
    ).train()
    assert [found[request] for request in agent.sessions] == expected
