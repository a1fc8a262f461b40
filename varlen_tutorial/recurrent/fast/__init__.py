"""``fast_rnn``: the result of ``run_rnn``, by a quicker route.

Read the files in this order:

- ``choice.py`` picks a route, and ``obstacles.py`` says when none is safe.
- ``layout.py`` puts the tokens in packed order, once for each direction.
- ``layers.py`` runs a route layer by layer, and pads the result.
- ``pieces.py`` carries the state from one stretch of time to the next.
- ``frozen_gates.py`` is one route: torch's fused LSTM, on a few rectangles.
- ``by_hand.py`` is another: our own loop, with the equations in ``cells/``.
- ``no_padding.py`` and ``lean_packing.py`` just call the module, where that is quickest.
"""

from varlen_tutorial.recurrent.fast.choice import fast_rnn

__all__ = ["fast_rnn"]
