"""The lean-packing route: torch's own packed loop, for the batches on which it is hard to beat.

This is ``run_rnn`` with the arguments checked once and the positions worked out once. That saves
about as much as choosing a route costs, which matters in a call that takes a millisecond.
"""

from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from varlen_tutorial.recurrent.states import State
from varlen_tutorial.sequences.packing import packed_order
from varlen_tutorial.sequences.padding import place_tokens, take_tokens


def lean_packing(
    rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None = None
) -> tuple[Tensor, State]:
    """Do the work of ``run_rnn`` on checked CPU arguments with no empty row."""
    rows, width, _ = data.shape
    order, batch_sizes, _, _, positions = packed_order(lengths, width)
    output, final = rnn(PackedSequence(take_tokens(data, positions), batch_sizes, order), state)
    return place_tokens(output.data, positions, (rows, width), 0), final
