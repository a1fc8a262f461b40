"""The catalogue of errors, and ``explain``, which looks one up."""

from varlen_tutorial.diagnosis.errors.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
