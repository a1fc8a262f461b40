"""The likely fix for a leak, and the section that explains it."""

from typing import NamedTuple

from torch import nn
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.conv import _ConvNd

from varlen_tutorial.contents import SECTIONS, Section
from varlen_tutorial.diagnosis.invariance.trials import Change


class Fix(NamedTuple):
    text: str
    section: Section


_PADDING_FIXES: list[tuple[tuple[type[nn.Module], ...], Fix]] = [
    (
        (nn.RNNBase,),
        Fix(
            "Pack the batch before the RNN, with pack_padded_sequence or run_rnn.",
            SECTIONS["pack-padded"],
        ),
    ),
    (
        (nn.MaxPool1d, nn.MaxPool2d),
        Fix(
            "Its window reaches into the padding, where even 0 beats a negative value. Call "
            "fill_padding with -torch.inf just before it and with 0 after it, and update the "
            "lengths after any stride.",
            SECTIONS["convolutions"],
        ),
    ),
    (
        (_ConvNd, nn.AvgPool1d),
        Fix(
            "Its window reaches into the padding. Call fill_padding just before it, and update "
            "the lengths after any stride.",
            SECTIONS["convolutions"],
        ),
    ),
    (
        (nn.MultiheadAttention,),
        Fix(
            "The attention needs a bool key padding mask that is True at the padding; a decoder "
            "needs memory_key_padding_mask too. If your mask looks for a pad id other than 0, "
            "pass that id as padding_value.",
            SECTIONS["mask-conventions"],
        ),
    ),
    (
        (_NormBase, nn.GroupNorm),
        Fix(
            "Its statistics count the padding. Normalise real steps only, or use LayerNorm.",
            SECTIONS["normalisation"],
        ),
    ),
]
_PADDING = Fix(
    "A mean, max, sum, softmax, flip or [:, -1] over time may be reading the padding. Mask it "
    "with the lengths, as masked_mean does. Update them after any layer that changes the width.",
    SECTIONS["pooling"],
)
_TIME_FIRST = Fix(
    "It may be taking the batch axis for time. Build it with batch_first=True, or transpose.",
    SECTIONS["state-layout"],
)
_MIXED_ROWS = Fix(
    "Something mixes the rows. Look for a view or reshape that should be a transpose (h_n has its "
    "rows on dim 1), a missing batch_first=True, or a statistic of the whole batch.",
    SECTIONS["state-layout"],
)
_BATCH_STATISTICS = Fix(
    "It uses the batch's statistics in eval mode. Keep running statistics.",
    SECTIONS["normalisation"],
)
_ORDER = Fix(
    "If the model sorts its rows, undo that exactly once, with the inverse order (restore_order). "
    "If not, look for something that is indexed or broadcast along the batch axis.",
    SECTIONS["undoing-a-sort"],
)
_NO_KEY = Fix(
    "Attention gives NaN when a query sees no key. Check that the mask is not inverted: torch's "
    "modules want True at the padding.",
    SECTIONS["no-key"],
)


def likely_fix(
    change: Change, module: nn.Module | None, mixes_rows: bool, nan_with_attention: bool
) -> Fix:
    """The fix for a leak that starts in ``module``'s own code.

    A model that mixes its rows usually reads their padding too, and that is then only a symptom.
    """
    if nan_with_attention:
        return _NO_KEY
    if mixes_rows:
        if isinstance(module, nn.RNNBase | nn.MultiheadAttention):
            return _TIME_FIRST
        return _BATCH_STATISTICS if isinstance(module, _NormBase) else _MIXED_ROWS
    if change is Change.ORDER:
        return _ORDER
    return next((fix for kinds, fix in _PADDING_FIXES if isinstance(module, kinds)), _PADDING)
