"""Attention over concatenated rows, and running transformers models without their padding.

For attention, read ``varlen.py`` and ``blocks.py``. For models, start at ``unpadded.py``:
``reading.py`` makes a ``batch.py``, and refuses the ``mistakes.py``. ``models.py`` and ``parts.py``
say which of the ``routes.py`` is exact for it. ``row_mask.py`` and ``sharing.py`` serve the route
that concatenates.
"""
