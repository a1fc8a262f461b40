"""The leak checker: run a model twice, change one thing in between, and compare real positions.

Start at ``check.py``. The other files are in the order in which it needs them:

    rows.py         the samples as rows, and more rows made from them
    trials.py       one batch to try, and the arguments that it becomes
    modules.py      the ``nn.Module``s behind a callable
    state.py        saving and restoring what a forward pass can change
    lookups.py      keeping indices inside their tables
    runner.py       calling the model, from the same state every time
    rounding.py     how coarsely the model rounds
    lineup.py       which rows can take part
    outputs.py      whatever the model returned, as named tensors
    layouts.py      which part of an output belongs to which row
    reader.py       each row's real values
    tolerance.py    telling a difference from rounding
    probes.py       the experiments in eval mode
    blind_spots.py  what the experiments could not have shown
    training.py     the experiments in training mode
    untrained.py    the weights that are still zero
    tracing.py      the first submodule that goes wrong
    fixes.py        the likely fix, and its section
    findings.py     the leaks, in words
    report.py       the findings, as text and as HTML
"""

from varlen_tutorial.diagnosis.invariance.check import check_batch_invariance
from varlen_tutorial.diagnosis.invariance.report import Finding, InvarianceReport

__all__ = ["Finding", "InvarianceReport", "check_batch_invariance"]
