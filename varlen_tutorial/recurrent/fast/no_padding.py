"""The no-padding route: when every row has the same length, there is nothing to pack.

The module is called on the rectangle itself. This is the route for a batch of one row.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from varlen_tutorial.recurrent.states import State


def no_padding(
    rnn: nn.RNNBase, data: Tensor, lengths: Tensor, state: State | None = None
) -> tuple[Tensor, State]:
    """Do the work of ``run_rnn`` on checked arguments whose lengths are all equal and above 0."""
    length = int(lengths[0])
    rectangle = data[:, :length]
    if rnn.batch_first:
        output, final = rnn(rectangle, state)
    else:
        output, final = rnn(rectangle.transpose(0, 1), state)
        output = output.transpose(0, 1)
    # A copy even at full width: the kernel has saved its output, and the caller may write to ours.
    return F.pad(output, (0, 0, 0, data.shape[1] - length)).contiguous(), final
