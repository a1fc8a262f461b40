"""The ``reader`` cuts ``outputs`` into rows by their ``layouts``, for ``tolerance`` to judge."""
