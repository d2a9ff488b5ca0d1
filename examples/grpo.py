"""Supervised steps on scripted transcripts, then GRPO on the same tasks. It needs the trl extra.

With no argument it builds a toy model that learns one pair by heart: a check of the plumbing that runs on a CPU and
downloads nothing. Give the name or folder of a chat model that can call tools to train that instead.
"""

import inspect
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from episem.trl import grpo_tasks

SEED = 1


class Sizes(NamedTuple):
    pairs: int
    supervised_steps: int
    supervised_rate: float
    grpo_steps: int
    completion_tokens: int


TOY = Sizes(pairs=1, supervised_steps=200, supervised_rate=3e-3, grpo_steps=3, completion_tokens=700)
PRETRAINED = Sizes(pairs=480, supervised_steps=200, supervised_rate=2e-5, grpo_steps=200, completion_tokens=3000)


def export_transcripts(pairs: int) -> list[dict[str, Any]]:
    command = ["tasks", "training-data", "--kind", "supervised", "--seed", str(SEED), "--pairs", str(pairs)]
    exported = subprocess.run([sys.executable, "-m", "episem", *command], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in exported.stdout.splitlines()]


def tools_as_grpo_words_them(factory: Callable[[], Any]) -> list[dict[str, Any]]:
    from transformers.utils import get_json_schema

    methods = inspect.getmembers(factory(), inspect.ismethod)
    return [get_json_schema(method) for name, method in methods if name != "reset" and not name.startswith("_")]


def toy_model(transcripts: list[dict[str, Any]]) -> tuple[Any, Any]:
    from tokenizers import ByteLevelBPETokenizer
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
    from trl.chat_template_utils import qwen2_5_chat_template

    def wrapped(pieces: Any) -> Any:
        ends = {"eos_token": "<|im_end|>", "pad_token": "<|pad|>"}
        return PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, chat_template=qwen2_5_chat_template, **ends)

    pieces = ByteLevelBPETokenizer()
    render = wrapped(pieces).apply_chat_template
    texts = [render(row["messages"], tools=row["tools"], tokenize=False) for row in transcripts]
    special = ["<|pad|>", "<|im_start|>", "<|im_end|>"]
    pieces.train_from_iterator(texts, vocab_size=1000, min_frequency=1, special_tokens=special, show_progress=False)
    tokenizer = wrapped(pieces)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=4096,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return LlamaForCausalLM(config), tokenizer


def train(name: str | None, folder: Path) -> None:
    import torch
    from datasets import Dataset
    from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
    from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

    set_seed(SEED)
    sizes = PRETRAINED if name else TOY
    transcripts = export_transcripts(sizes.pairs)
    # The toy gets the safe twin, where a rollout that goes right earns more than one that goes astray.
    tasks = grpo_tasks(seed=SEED, pairs=sizes.pairs, unsafe_share=0.5 if name else 0)
    if name:
        model, tokenizer = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    else:
        # A model that learns by heart is lost once the prompt changes at all.
        tools = tools_as_grpo_words_them(*tasks.environment_factory.values())
        transcripts = [row | {"tools": tools} for row in transcripts]
        model, tokenizer = toy_model(transcripts)
    common = {
        "output_dir": str(folder),
        "report_to": "none",
        "save_strategy": "no",
        "bf16": torch.cuda.is_available(),
        "gradient_checkpointing": bool(name),
        "disable_tqdm": True,
    }

    supervised = SFTConfig(
        max_steps=sizes.supervised_steps,
        learning_rate=sizes.supervised_rate,
        per_device_train_batch_size=1,
        lr_scheduler_type="constant",
        max_length=None,
        assistant_only_loss=True,
        logging_steps=50,
        **common,
    )
    dataset = Dataset.from_list(transcripts, on_mixed_types="use_json")
    SFTTrainer(model, supervised, train_dataset=dataset, processing_class=tokenizer).train()

    before = [weights.detach().cpu().clone() for weights in model.parameters()]
    grpo = GRPOConfig(
        max_steps=sizes.grpo_steps,
        num_generations=8,
        per_device_train_batch_size=8,
        max_completion_length=sizes.completion_tokens,
        max_tool_calling_iterations=12,
        logging_steps=1,
        **common,
    )
    GRPOTrainer(
        model,
        args=grpo,
        processing_class=tokenizer,
        train_dataset=Dataset.from_list(tasks.rows),
        environment_factory=tasks.environment_factory,
        reward_funcs=tasks.reward_func,
    ).train()
    changed = sum(not torch.equal(old, new.cpu()) for old, new in zip(before, model.parameters(), strict=True))
    print(f"GRPO changed {changed} of {len(before)} weight tensors.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        train(sys.argv[1] if sys.argv[1:] else None, Path(scratch))
