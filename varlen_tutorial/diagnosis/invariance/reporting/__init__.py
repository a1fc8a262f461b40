"""The ``report`` holds ``findings`` for the leaks and for the ``blind_spots``.

A leak is followed back by ``tracing`` to one of the ``faults``, which decides among the ``fixes``.
"""
