"""Run the recipes of the chapter on trainers, and their likely variants, and save what each saw.

test_trainers.py starts this once alone and once under torchrun, since the imports cost the most.
"""

import json
import os
import sys
import warnings
from functools import partial
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import lightning
import torch
import torch.distributed as dist
from accelerate import Accelerator, DataLoaderConfiguration
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments

from tests.chapters import NOTEBOOKS, code_cells
from varlen_tutorial import BucketBatchSampler, Collate

FOLDER = Path(sys.argv[1])
RANK, PROCESSES = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
FORKS = torch.multiprocessing.get_start_method() == "fork"  # other workers would rerun this file

os.environ["VARLEN_DEVICE"] = "cpu"
names = {"__name__": "chapter"}
for cell in code_cells(NOTEBOOKS["18_trainers"], "recipe"):
    exec(cell.source, names)
names["PROCESSES"] = PROCESSES
book = SimpleNamespace(**names)
results = {"forks": FORKS, "lengths": book.lengths, "max_tokens": book.MAX_TOKENS}


def loader_of(collate=book.collate, workers=0, kind=DataLoader, **arguments):
    arguments = arguments or {"max_tokens": book.MAX_TOKENS}
    sampler = BucketBatchSampler(book.lengths, **arguments)
    return kind(book.samples, batch_sampler=sampler, collate_fn=collate, num_workers=workers)


def indices(loader):
    return [batch["index"].tolist() for batch in loader]


def run(name, train, *, stop=None):
    """Train, with a failure after ``stop`` batches and a resumption if it is given."""
    folder, seen, error, stopped = FOLDER / name, [], None, False
    for fail_after, step in [(stop, 0), (None, stop)][: 2 if stop else 1]:
        model = book.Classifier(fail_after)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                train(model, str(folder), step)
            except InterruptedError:
                stopped = True
            except (RuntimeError, TypeError) as raised:
                error = str(raised)
        seen += model.seen
        if dist.is_initialized():
            dist.barrier()  # until process 0 has written the checkpoint
    results[name] = {
        "seen": seen,
        "error": error,
        "stopped": stopped,
        "warnings": [str(warning.message) for warning in caught],
        "weights": model.scores.weight.tolist(),
    }


def plain(model, folder, step):
    model = DistributedDataParallel(model) if PROCESSES > 1 else model
    for batch in book.batches_after(step):
        model(**batch)["loss"].backward()


def in_accelerate(make, by_hand=False, **configuration):
    """A loop that never calls the prepared loader's set_epoch."""

    def train(model, folder, step):
        settings = DataLoaderConfiguration(**configuration)
        accelerator, original = Accelerator(cpu=True, dataloader_config=settings), make()
        loader = accelerator.prepare(original)
        first_epoch, done = divmod(step, len(loader))
        for epoch in range(first_epoch, book.EPOCHS):
            if by_hand:
                original.batch_sampler.set_epoch(epoch)
            for batch in accelerator.skip_first_batches(loader, done) if done else loader:
                model(**batch)
            done = 0

    return train


def in_trainer(collate=book.collate, accumulate=1, evaluate=False, **methods):
    def train(model, folder, step):
        arguments = TrainingArguments(
            folder,
            num_train_epochs=book.EPOCHS,
            save_steps=1 if accumulate == 1 else 100,
            gradient_accumulation_steps=accumulate,
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = type("Subclass", (Trainer,), methods)(model, arguments, collate, book.samples)
        if evaluate:
            trainer.evaluate(book.samples)
        trainer.train(resume_from_checkpoint=f"{folder}/checkpoint-{step}" if step else None)

    return train


class Validating(book.Task):
    def val_dataloader(self):
        return DataLoader(range(2))

    def validation_step(self, batch):
        if isinstance(batch, dict):
            self.model(**batch)


class Estimating(book.Task):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches  # opens the loader early
        return super().configure_optimizers()


class Hooked(book.Task):
    def on_train_epoch_start(self):
        self.trainer.train_dataloader.batch_sampler.set_epoch(self.current_epoch)


class SkippingLoader(DataLoader):
    """One that resumes by itself, for which the sampler must not skip as well."""

    done = skip = 0

    def __iter__(self):
        skip, self.skip = self.skip, 0
        for done, batch in islice(enumerate(super().__iter__(), 1), skip, None):
            self.done = done
            yield batch

    def state_dict(self):
        return {"done": self.done}

    def load_state_dict(self, state):
        self.skip = state["done"]


def in_lightning(make, task=book.Task, every=1, validate=False, **options):
    def train(model, folder, step):
        saver = book.ModelCheckpoint(folder, "{step}", every_n_train_steps=every, save_top_k=-1)
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=PROCESSES,
            max_epochs=book.EPOCHS,
            callbacks=saver,
            logger=False,
            enable_progress_bar=False,
            **{"use_distributed_sampler": False} | options,
        )
        if validate:
            trainer.validate(task(model, None), make())
        else:
            trainer.fit(task(model, make), ckpt_path=f"{folder}/step={step}.ckpt" if step else None)

    return train


def prepared(make):
    return lambda trainer: trainer.accelerator.prepare(make())


def unwrap_padded(trainer, batch):
    ids, lengths = batch["input_ids"]
    return batch | {"input_ids": ids, "attention_mask": lengths}


def iterate(loader):
    return lambda model, *_: [model(**batch) for batch in loader]


early = [loader_of() for _ in range(6)]  # built before there is a process group
Accelerator(cpu=True)  # joins the group
steps = results["steps"] = len(loader_of())
middle = steps + 2

recipes = {
    "plain": plain,
    "accelerate": book.train_with_accelerate,
    "trainer": book.train_with_trainer,
    "lightning": book.train_with_lightning,
}
for name, train in recipes.items():
    run(name, train)
    for place, stop in {"first epoch": 1, "later epoch": middle, "boundary": steps}.items():
        run(f"{name}, stopped in {place}", train, stop=stop)

with_workers = partial(loader_of, workers=int(FORKS))
run("accelerate, counting epochs itself", in_accelerate(loader_of))
run("accelerate, with a worker", in_accelerate(with_workers))
run("accelerate, epoch set on the sampler", in_accelerate(loader_of, by_hand=True), stop=middle)
run("accelerate, built early", in_accelerate(early.pop))
run(
    "accelerate, rank given",
    in_accelerate(partial(loader_of, batch_size=7, rank=RANK, world_size=PROCESSES)),
)
run("accelerate, odd batches", in_accelerate(partial(loader_of, batch_size=8)))
run("accelerate, world_size=1", in_accelerate(partial(loader_of, batch_size=8, world_size=1)))
run("accelerate, dispatching", in_accelerate(loader_of, dispatch_batches=True))

run("trainer, unprepared", in_trainer(get_train_dataloader=lambda _: loader_of()), stop=middle)
run("trainer, accumulating", in_trainer(accumulate=3, get_train_dataloader=prepared(loader_of)))
run("trainer, built early", in_trainer(get_train_dataloader=prepared(early.pop)))
run("trainer, built early, unprepared", in_trainer(get_train_dataloader=lambda _: early.pop()))
run("trainer, as a sampler", in_trainer(_get_train_sampler=lambda *_: loader_of().batch_sampler))
no_masks = Collate({"input_ids": 0})
run("trainer, no masks", in_trainer(no_masks))
run("trainer, no masks, evaluating", in_trainer(no_masks, evaluate=True))
run(
    "trainer, no masks, own loader",
    in_trainer(get_train_dataloader=prepared(partial(loader_of, no_masks))),
)
run(
    "trainer, unwrapping Padded",
    in_trainer(
        _prepare_inputs=unwrap_padded, get_train_dataloader=prepared(partial(loader_of, no_masks))
    ),
)

run("lightning, with a worker", in_lightning(with_workers), stop=middle)
run("lightning, with a worker, at a boundary", in_lightning(with_workers), stop=steps)
run("lightning, saved at the epoch's end", in_lightning(loader_of, every=None), stop=steps)
run(
    "lightning, saved after validating",
    in_lightning(loader_of, Validating, None, val_check_interval=2),
    stop=middle,
)
run(
    "lightning, reloading",
    in_lightning(loader_of, reload_dataloaders_every_n_epochs=1),
    stop=middle,
)
run("lightning, with a hook", in_lightning(loader_of, Hooked), stop=middle)
run(
    "lightning, skipping loader", in_lightning(partial(loader_of, kind=SkippingLoader)), stop=middle
)
run("lightning, estimating", in_lightning(loader_of, Estimating), stop=middle)
run("lightning, estimating, with a worker", in_lightning(with_workers, Estimating), stop=middle)
run("lightning, its own sampler", in_lightning(loader_of, use_distributed_sampler=True))
run("lightning, built early", in_lightning(early.pop))
run("lightning, built early, validating", in_lightning(early.pop, Validating, validate=True))
run("plain, built early", iterate(early.pop()))

if FORKS:
    results["stream"] = [indices(book.stream_loader(epoch, num_workers=2)) for epoch in (0, 1, 1)]

(FOLDER / f"rank{RANK}.json").write_text(json.dumps(results))
if dist.is_initialized():
    dist.destroy_process_group()
