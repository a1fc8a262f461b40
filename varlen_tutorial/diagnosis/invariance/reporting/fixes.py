"""The likely fix for a leak, and the section that explains it."""

from collections.abc import Collection

from torch import nn

from varlen_tutorial.diagnosis.invariance.reporting.faults import Fault
from varlen_tutorial.diagnosis.invariance.running.trials import Change

# By name: the section to read, and what to do.
FIXES = {
    "rnn": ("pack-padded", "Pack the batch before the RNN, with pack_padded_sequence or run_rnn."),
    "rnn, left": (
        "pack-padded",
        "The RNN reads the padding first. Move it to the right with pad(unpad(data, mask)), and "
        "pack the batch, as run_rnn does.",
    ),
    "window": (
        "convolutions",
        "Its window reaches into the padding. Call fill_padding just before it, and update the "
        "lengths after any stride.",
    ),
    "window, left": (
        "convolutions",
        "Its window reaches into the padding. Call fill_padding just before it. If it has a "
        "stride, move the padding to the right with pad(unpad(data, mask)).",
    ),
    "window, copied edge": (
        "convolutions",
        "Its padding_mode copies the edge of the batch, which is not the edge of the row. Use "
        'padding_mode="zeros", and call fill_padding just before it.',
    ),
    "max pool": (
        "convolutions",
        "Its window reaches into the padding, where even 0 beats a negative value. Call "
        "fill_padding with -torch.inf just before it and with 0 after it, and update the lengths "
        "after any stride.",
    ),
    "norm": (
        "normalisation",
        "Its statistics count the padding. Normalise real steps only, or use LayerNorm.",
    ),
    "flip": (
        "reversing",
        "flip moves the padding to the other end of the row. Use reverse_rows, in both directions.",
    ),
    "attention": (
        "mask-conventions",
        "The attention's mask is missing or inverted. An attention_mask is 1 at real tokens, the "
        "attn_mask of scaled_dot_product_attention is True at real keys, and scores of your own "
        "need -inf at padded keys. If your mask looks for a pad id, pass that id as padding_value.",
    ),
    "torch's attention": (
        "mask-conventions",
        "The attention needs a bool key padding mask that is True at the padding; a decoder needs "
        "memory_key_padding_mask too. If your mask looks for a pad id other than 0, pass that id "
        "as padding_value.",
    ),
    "no key": (
        "no-key",
        "Attention gives NaN when a query sees no key. Check that the mask is not inverted: "
        "torch's modules want True at the padding.",
    ),
    "no key, left": (
        "no-key",
        "Attention gives NaN when a query sees no key, as padding on the left does under a causal "
        "mask. Let every query see itself, and check that the mask is not inverted.",
    ),
    "positions": (
        "positions",
        "The positions depend on the padded width. Work them out from each row's own length.",
    ),
    "positions, left": (
        "counted-positions",
        "The positions count the padding. Pad on the right, or count real tokens only, with "
        "position_ids(mask). Some pretrained models ignore position_ids, or count differently.",
    ),
    "padding": (
        "pooling",
        "A mean, max, sum, softmax or [:, -1] over time may be reading the padding. Mask it with "
        "the lengths, as masked_mean does. Update them after any layer that changes the width.",
    ),
    "padding, left": (
        "pooling-either-side",
        "A mean, max, sum or softmax over time may be reading the padding: mask it, as masked_mean "
        "does. On the left, a row's first step is not at 0, and its last is at -1.",
    ),
    "learnt": (
        "normalisation",
        "Something that the model updates in its forward pass, such as a running mean or a "
        "codebook, learns from the padding. Update it from data[mask] only.",
    ),
    "boundaries": (
        "boundaries",
        "The rows lie end to end with no boundaries, so each one reads the others. Keep attention "
        "within each row, start the positions again at each, and run an RNN or a convolution on "
        "the rows apart.",
    ),
    "time first": (
        "state-layout",
        "It may be taking the batch axis for time. Build it with batch_first=True, or transpose.",
    ),
    "batch norm": (
        "normalisation",
        "It uses the batch's statistics in eval mode. Keep running statistics.",
    ),
    "batch statistic": (
        "normalisation",
        "Something is worked out from the whole batch, such as a mean, a largest value or a scale. "
        "Work it out for each row, from its real steps.",
    ),
    "mixed rows": (
        "state-layout",
        "Something mixes the rows. Look for a view or reshape that should be a transpose (h_n has "
        "its rows on dim 1), a missing batch_first=True, or a limit that the whole batch shares.",
    ),
    "crowd": (
        "normalisation",
        "The rows compete for something, such as the places of an expert. Lift that limit in eval "
        "mode, or give each row its own.",
    ),
    "order": (
        "undoing-a-sort",
        "If the model sorts its rows, undo that exactly once, with the inverse order "
        "(restore_order). If not, look for something that is indexed or broadcast along the batch "
        "axis.",
    ),
}


def likely_fix(
    change: Change, others: Collection[Change], fault: Fault | None, side: str, no_key: bool
) -> tuple[str, str]:
    """The fix for a leak under ``change``, in an output that ``others`` also upset."""
    name = "no key" if no_key else _name_of_fix(change, others, fault)
    return FIXES.get(f"{name}, {side}", FIXES[name])


def _name_of_fix(change: Change, others: Collection[Change], fault: Fault | None) -> str:
    kind, module = (fault.kind, fault.place.module) if fault else ("", None)
    mixes_rows = Change.OTHER_VALUES in others or Change.BATCH_SIZE in others
    if change in (Change.LEARNT_VALUE, Change.LEARNT_WIDTH):
        return "learnt"
    if change is Change.CROWD:
        return "crowd"
    if fault and fault.joined and (mixes_rows or change is Change.ORDER):
        return "boundaries"
    if mixes_rows:  # such a model usually reads the padding too, which is then only a symptom
        if kind == "rnn" or isinstance(module, nn.MultiheadAttention):
            return "time first"
        if kind == "norm":
            return "batch norm"
        return "mixed rows" if Change.ORDER in others or kind else "batch statistic"
    if change is Change.ORDER:
        return "order"
    if isinstance(module, nn.MultiheadAttention):
        return "torch's attention"
    if getattr(module, "padding_mode", "zeros") != "zeros":
        return "window, copied edge"
    return kind if kind in FIXES else "padding"
