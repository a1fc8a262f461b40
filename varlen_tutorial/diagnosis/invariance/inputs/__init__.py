"""What was given: a ``model``, and ``samples``, which become ``rows``."""
