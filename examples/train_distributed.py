"""Train a tagger on ragged rows in several processes.

    torchrun --nproc-per-node 2 examples/train_distributed.py

torchrun fails on Windows. Started with plain ``python``, on any system, the script makes
two processes itself. Add ``--cuda`` to give each process a GPU. Every step has the gradient
that one process would get from all the processes' rows in a single batch.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from varlen_tutorial import BucketBatchSampler, BucketLoader, Collate, masked_loss, run_rnn

EPOCHS = 3
PROCESSES = 2  # without torchrun
BATCH_SIZE = 8  # in each process


def load_samples() -> list[dict[str, Tensor]]:
    """Your data goes here. In this toy, a digit's tag says if it beats the last."""
    generator = torch.Generator().manual_seed(0)  # the same data in every process
    lengths = list(range(1, 21)) * 6 + [0] * 24  # some batches will hold only empty rows
    rows = [torch.randint(10, (n,), generator=generator) for n in lengths]
    samples = [{"ids": ids, "tags": (ids.diff(prepend=ids[:1]) > 0).long()} for ids in rows]
    for sample in samples:
        sample["tags"][:1] = -100  # a first digit has none to beat, so it has no label
    return samples


class Tagger(nn.Module):
    """Scores two tags at every step."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(10, 8)
        self.rnn = nn.GRU(8, 16, bidirectional=True)
        self.head = nn.Linear(2 * 16, 2)

    def forward(self, ids: Tensor, lengths: Tensor) -> Tensor:
        """Turn ids of shape (B, T) into scores of shape (B, T, 2)."""
        output, _ = run_rnn(self.rnn, self.embedding(ids), lengths)
        scores: Tensor = self.head(output)
        return scores


def train(device: torch.device) -> None:
    """Run this process's share of the training."""
    samples = load_samples()
    # The loader finds this process's rank in the process group.
    sampler = BucketBatchSampler([len(s["ids"]) for s in samples], batch_size=BATCH_SIZE)
    loader = BucketLoader(
        samples, batch_sampler=sampler, collate_fn=Collate({"ids": 0, "tags": -100})
    )
    torch.manual_seed(0)
    model = DistributedDataParallel(Tagger().to(device))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.02)
    summed_loss = nn.CrossEntropyLoss(reduction="sum")

    for epoch in range(EPOCHS):
        loader.set_epoch(epoch)
        epoch_totals = torch.zeros(2, device=device)
        for batch in loader:
            # Never skip a batch, even of empty rows: the others would wait for ever.
            ids, lengths = batch["ids"].to(device)
            tags, _ = batch["tags"].to(device)
            loss = masked_loss(summed_loss, model(ids, lengths), tags, lengths)

            # Count the labels. The lengths would also count real tokens that have none.
            totals = torch.stack([loss.detach(), (tags != -100).sum().to(loss)])
            dist.all_reduce(totals)  # now the loss and the labels of all processes

            # DDP averages gradients over the processes. We want the mean over labels.
            optimiser.zero_grad()
            (loss * dist.get_world_size() / totals[1].clamp(min=1)).backward()
            optimiser.step()
            epoch_totals += totals
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: loss {epoch_totals[0] / epoch_totals[1]:.3f} a label")


def join_and_train(local_rank: int, cuda: bool, meeting_file: str | None = None) -> None:
    """Find the other processes, as torchrun describes them or else through a file."""
    device = torch.device("cuda", local_rank) if cuda else torch.device("cpu")
    if cuda:
        torch.cuda.set_device(device)
    backend = "nccl" if cuda and dist.is_nccl_available() else "gloo"
    if meeting_file:
        store = dist.FileStore(meeting_file, PROCESSES)
        dist.init_process_group(backend, store=store, rank=local_rank, world_size=PROCESSES)
    else:
        dist.init_process_group(backend)
    train(device)
    dist.destroy_process_group()


def main() -> None:
    """Be one of torchrun's processes, or start our own."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuda", action="store_true", help="one GPU a process")
    cuda = parser.parse_args().cuda
    if "LOCAL_RANK" in os.environ:
        join_and_train(int(os.environ["LOCAL_RANK"]), cuda)
    else:
        with TemporaryDirectory() as folder:
            meeting_file = str(Path(folder) / "meeting")
            torch.multiprocessing.spawn(join_and_train, (cuda, meeting_file), PROCESSES)


if __name__ == "__main__":
    main()
