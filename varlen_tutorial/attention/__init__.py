"""Attention over concatenated rows, and running transformers models that way.

Read ``varlen.py`` and ``blocks.py`` first, then ``row_mask.py``, ``models.py`` and ``unpadded.py``.
"""
