"""The leak checker: run a model twice, change one thing in between, and compare real positions.

Start at ``check.py``. It goes through five stages, and each uses only those before it:

    inputs/     what was given: the model's modules and arguments, and the samples as rows
    running/    building one batch and calling the model on it, without leaving a trace
    comparing/  picking out each row's real values, and telling a difference from rounding
    probing/    the experiments
    reporting/  where a leak starts, its likely fix, and what could not be checked
"""

from varlen_tutorial.diagnosis.invariance.check import check_batch_invariance
from varlen_tutorial.diagnosis.invariance.reporting.report import Finding, InvarianceReport

__all__ = ["Finding", "InvarianceReport", "check_batch_invariance"]
