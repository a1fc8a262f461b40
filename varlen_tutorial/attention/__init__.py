"""Attention over concatenated rows, and running transformers models that way.

Read ``varlen.py``, ``blocks.py`` and ``short_rows.py`` first. Then ``row_mask.py``, ``models.py``
and ``unpadded.py``.
"""
