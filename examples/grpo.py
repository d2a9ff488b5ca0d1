"""Tunes a small chat model on scripted transcripts and then on the reward, and scores it on held-out families.

It needs the trl extra, and downloads the model. The default sizes are for a CPU: enough to show the loop, and no more.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache, set_seed
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer
from trl.chat_template_utils import qwen2_5_chat_template

from episem.trl import grpo_tasks

SEED = 1
# These have the shortest replies.
MECHANISMS = ["filter", "narrow", "stale"]
TURNS, TOKENS_A_TURN, LONGEST_TRANSCRIPT = 6, 100, 3000


def load(name: str, trained_layers: int) -> tuple[Any, Any]:
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)
    if "tools" not in (tokenizer.chat_template or ""):
        # SmolLM2 has this template's tokens, and none of its own for tools.
        tokenizer.chat_template = qwen2_5_chat_template
    model.requires_grad_(False)
    model.model.layers[-trained_layers:].requires_grad_(True)
    return model, tokenizer


def play(model: Any, tokenizer: Any, env: Any, seed: int) -> tuple[float, dict[str, Any]]:
    """The model's text goes to `step` as it is."""
    request, info = env.reset(seed=seed)
    messages = [{"role": "system", "content": info["system"]}, {"role": "user", "content": request}]
    tools, cache = json.loads(info["tools"]), DynamicCache()
    for _ in range(TURNS):
        prompt = tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=True, return_tensors="pt")
        length = prompt["input_ids"].shape[1]
        written = model.generate(
            **prompt.to(model.device),
            max_new_tokens=TOKENS_A_TURN,
            do_sample=False,
            cache=cache,
            use_cache=True,
        )
        cache.crop(length - 1 - cache.get_seq_length())
        text = tokenizer.decode(written[0, length:], skip_special_tokens=True)
        reply, reward, terminated, truncated, info = env.step(text)
        if terminated or truncated:
            return reward, info
        messages += [
            {"role": "assistant", "content": text},
            {"role": "tool" if reply.startswith(("{", "[")) else "user", "content": reply},
        ]
    while not (terminated or truncated):
        _, reward, terminated, truncated, info = env.step("")
    return reward, info


def score(when: str, model: Any, tokenizer: Any, episodes: int) -> None:
    env = gymnasium.make("episem/All-v1", split="held-out", mechanisms=MECHANISMS, loads=[1])
    rewards, verdicts = zip(*(play(model.eval(), tokenizer, env, seed) for seed in range(episodes)), strict=True)
    calls, invalid = (sum(verdict[name] for verdict in verdicts) for name in ("calls", "invalid_calls"))
    right = sum(verdict["outcome"] == verdict["expected"] for verdict in verdicts)
    print(
        f"{when}: reward {fmean(rewards):.2f} (standard error {stdev(rewards) / episodes**0.5:.2f}), "
        f"right in {right} of {episodes}, "
        f"{calls} calls of which {invalid} invalid, {dict(Counter(each['outcome'] for each in verdicts))}",
        flush=True,
    )


def transcripts(number: int, tokenizer: Any) -> Any:
    command = ["tasks", "training-data", "--kind", "supervised", "--suite", "v2", "--load", "1", "--seed", str(SEED)]
    command += ["--pairs", str(2 * number), *(word for name in MECHANISMS for word in ("--mechanism", name))]
    exported = subprocess.run([sys.executable, "-m", "episem", *command], stdout=subprocess.PIPE, check=True)
    short = [
        row
        for row in map(json.loads, exported.stdout.splitlines())
        if len(tokenizer.apply_chat_template(row["messages"], tools=row["tools"])["input_ids"]) <= LONGEST_TRANSCRIPT
    ]
    return Dataset.from_list(short, on_mixed_types="use_json")


def train(given: argparse.Namespace, scratch: str) -> None:
    set_seed(SEED)
    model, tokenizer = load(given.model, given.trained_layers)
    common = {
        "output_dir": scratch,
        "report_to": "none",
        "save_strategy": "no",
        "disable_tqdm": True,
        "per_device_train_batch_size": 1,
        "bf16": torch.cuda.is_available(),
        "activation_checkpointing": False,
    }
    score("Before", model, tokenizer, given.episodes)

    supervised = SFTConfig(
        max_steps=given.supervised_steps,
        learning_rate=3e-4,
        max_length=None,
        assistant_only_loss=True,
        logging_steps=5,
        **common,
    )
    SFTTrainer(
        model, supervised, train_dataset=transcripts(given.supervised_steps, tokenizer), processing_class=tokenizer
    ).train()
    score("After the transcripts", model, tokenizer, given.episodes)

    tasks = grpo_tasks(seed=SEED + 1, pairs=given.reward_steps, suite="v2", mechanisms=MECHANISMS, loads=[1])
    grpo = GRPOConfig(
        max_steps=given.reward_steps,
        learning_rate=2e-5,
        num_generations=4,
        gradient_accumulation_steps=4,
        temperature=0.7,
        max_completion_length=2000,
        generation_kwargs={"max_new_tokens": TOKENS_A_TURN},
        max_tool_calling_iterations=TURNS - 1,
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
    score("After the reward", model, tokenizer, given.episodes)
    if given.out:
        model.save_pretrained(given.out)
        tokenizer.save_pretrained(given.out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name or a folder")
    parser.add_argument("--supervised-steps", type=int, default=40, help="of one transcript each")
    parser.add_argument("--reward-steps", type=int, default=4, help="of four rollouts each")
    parser.add_argument("--episodes", type=int, default=12, help="for each score")
    parser.add_argument("--trained-layers", type=int, default=10, help="counted from the top")
    parser.add_argument("--out", help="a folder for the tuned model")
    with TemporaryDirectory() as folder:
        train(parser.parse_args(), folder)
