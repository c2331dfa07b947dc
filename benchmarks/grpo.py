"""A few real steps of TRL's GRPO trainer on `made.serve.ToolEnv`, with a model that is small enough for a CPU.

pip install trl
python benchmarks/grpo.py OUT

SmolLM2-135M has never called a tool. It is given Qwen's chat template, and first shown some calls of each number,
so that its rollouts differ in reward. A model that can call tools needs only the last function.
"""

import sys
from functools import partial
from pathlib import Path

import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig, GRPOTrainer
from trl.chat_template_utils import qwen2_5_chat_template

import made

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CANDIDATES = 4
EXAMPLES = 16
STEPS = 3
new_env = partial(made.serve.ToolEnv, "quickstart", candidates=CANDIDATES, budget=1)


def teach_the_format(model, tokenizer):
    env = new_env()
    optimiser = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for seed in range(EXAMPLES):
        question = [{"role": "user", "content": env.reset(seed=1000 + seed)}]
        call = {"name": "submit", "arguments": {"candidate": 1 + seed % CANDIDATES}}
        answer = [{"role": "assistant", "content": "", "tool_calls": [{"type": "function", "function": call}]}]
        encode = partial(tokenizer.apply_chat_template, tools=[env.details, env.submit], return_tensors="pt")
        start = encode(question, add_generation_prompt=True)["input_ids"].shape[1]
        tokens = encode(question + answer)["input_ids"]
        logits = model(tokens[:, :-1], logits_to_keep=tokens.shape[1] - start).logits
        loss = torch.nn.functional.cross_entropy(logits[0], tokens[0, start:])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        print(f"Example {seed + 1}: loss {loss.item():.3f}", flush=True)


def train(model, tokenizer, out):
    rows = [{"prompt": [{"role": "user", "content": ""}], "seed": seed} for seed in range(STEPS)]
    settings = GRPOConfig(
        str(out / "trainer"),
        max_steps=STEPS,
        num_generations=4,
        per_device_train_batch_size=4,
        max_completion_length=100,
        max_tool_calling_iterations=1,
        logging_steps=1,
        save_strategy="no",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        report_to="none",
    )
    GRPOTrainer(
        model,
        args=settings,
        processing_class=tokenizer,
        train_dataset=Dataset.from_list(rows),
        environment_factory=partial(new_env, out=out / "episodes"),
    ).train()


if __name__ == "__main__":
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(MODEL, chat_template=qwen2_5_chat_template, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    teach_the_format(model, tokenizer)
    train(model, tokenizer, out := Path(sys.argv[1]))
    print(made.load_results(out / "episodes"))
