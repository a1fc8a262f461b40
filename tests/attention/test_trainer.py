"""The lines that the book gives for transformers' Trainer."""

import copy

import pytest
import torch
from torch.testing import assert_close
from transformers import Trainer, TrainingArguments

from tests.attention.zoo import LABELS, ROWS, gradients, loss_alone, tiny_lm
from tests.teaching.test_loading_chapters import definitions

CHAPTER = definitions("16_no_padding", {"UnpaddedTrainer", "collate"}, Trainer=Trainer)
UnpaddedTrainer, collate = CHAPTER["UnpaddedTrainer"], CHAPTER["collate"]


@pytest.mark.filterwarnings("error:The rows run one at a time")
@pytest.mark.parametrize(("family", "checkpointing"), [("gpt2", False), ("llama", True)])
def test_an_accumulated_step_equals_one_large_batch(family, checkpointing, tmp_path, device):
    no_dropout = dict.fromkeys(["attn_pdrop", "resid_pdrop", "embd_pdrop"], 0.0)
    model = tiny_lm(family, **no_dropout)
    start = copy.deepcopy(model)
    loss = loss_alone(start)
    slopes = gradients(loss, start)
    samples = [{"input_ids": x, "labels": y} for x, y in zip(ROWS, LABELS, strict=True)]
    arguments = TrainingArguments(
        tmp_path,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=3,
        activation_checkpointing=checkpointing,
        max_steps=1,
        optim="sgd",
        learning_rate=1.0,
        max_grad_norm=0,
        save_strategy="no",
        use_cpu=device.type != "cuda",
    )
    trainer = UnpaddedTrainer(model, arguments, data_collator=collate, train_dataset=samples)
    assert trainer.evaluate(samples)["eval_loss"] == pytest.approx(loss.item(), abs=1e-4)
    assert trainer.train().training_loss == pytest.approx(loss.item(), abs=1e-4)
    with torch.no_grad():
        expected = {name: weight - slopes[name] for name, weight in start.named_parameters()}
    assert_close(dict(model.cpu().named_parameters()), expected, atol=1e-4, rtol=1e-4)
