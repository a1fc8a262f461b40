"""Choose a ``lineup``, run the ``probes`` on it, then try ``training`` and a longer ``reach``."""
