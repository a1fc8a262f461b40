"""The ``caller`` turns ``trials`` into calls, and guards the ``state`` and the ``lookups``."""
