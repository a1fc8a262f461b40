"""A ``collate_fn`` that pads the fields you name and leaves the rest to torch."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from torch.utils.data import default_collate

from varlen_tutorial.sequences.padding import pad


class Collate:
    """Join dict or tuple samples into a batch, padding their ragged fields.

    It is a class and not a closure so that it can be pickled, which ``DataLoader``
    workers need on Windows and macOS. Its batches can be pinned.

    Each field in ``padded`` comes back as a :class:`Padded`, with lengths of its own.
    The others come back as from ``default_collate``, which transposes Python lists of
    equal length, so name every field that is a sequence. Dict samples give a dict,
    and tuples a tuple, named if they are.

    Args:
        padded: Maps each ragged field's key, or position in a tuple, to its pad value.

    Raises:
        ValueError: When called, if a field that is not in ``padded`` is ragged, if a
            field in ``padded`` is missing or cannot be padded, or if the samples do
            not all have the same fields.
        TypeError: If ``padded`` is not a mapping or, when called, if a sample is not
            a dict or a tuple, or a field holds something that is not numbers or text.

    Example:
        >>> collate = Collate({"ids": 0, "tags": -100})
        >>> batch = collate(
        ...     [
        ...         {"ids": [5, 7], "tags": [1, 0], "label": 3},
        ...         {"ids": [4], "tags": [1], "label": 2},
        ...     ]
        ... )
        >>> batch["tags"].data.tolist(), batch["tags"].lengths.tolist()
        ([[1, 0], [1, -100]], [2, 1])
        >>> batch["label"]
        tensor([3, 2])
    """

    def __init__(self, padded: Mapping[Any, float]) -> None:
        if not isinstance(padded, Mapping):
            raise TypeError(
                "padded must map each ragged field to its pad value, as in "
                f"{{'ids': 0}}, or {{0: 0}} for tuples, but is {padded!r}."
            )
        self.padded = dict(padded)

    def __call__(self, samples: Sequence[Any]) -> Any:
        """Join ``samples``, a list of dicts or of tuples, into one batch."""
        columns = _columns(samples)
        for field in self.padded:
            if field not in columns:
                raise ValueError(
                    f"padded names the field {field!r}, but the samples' fields are "
                    f"{list(columns)}."
                )
        batch = {field: self._join(field, values) for field, values in columns.items()}
        if isinstance(samples[0], Mapping):
            return batch
        if hasattr(samples[0], "_fields"):
            return type(samples[0])(*batch.values())
        return tuple(batch.values())

    def __repr__(self) -> str:
        return f"Collate({self.padded})"

    def _join(self, field: Hashable, values: list[Any]) -> Any:
        if field not in self.padded:
            _check_not_ragged(field, values)
        try:
            if field in self.padded:
                return pad(values, padding_value=self.padded[field])
            return default_collate(values)
        except (TypeError, ValueError, RuntimeError) as error:
            kind = ValueError if isinstance(error, ValueError) else TypeError
            raise kind(f"In field {field!r}: {error}") from error


def _columns(samples: Sequence[Any]) -> dict[Hashable, list[Any]]:
    """Turn a list of samples into one list of values for each field."""
    if len(samples) == 0:
        raise ValueError("samples is empty, and a batch needs at least one sample.")
    records = [_fields(sample, index) for index, sample in enumerate(samples)]
    for index, record in enumerate(records):
        if record.keys() != records[0].keys():
            raise ValueError(
                f"Sample {index} of the batch has the fields {list(record)}, but "
                f"sample 0 has {list(records[0])}. Give every sample the same fields."
            )
    return {field: [record[field] for record in records] for field in records[0]}


def _fields(sample: Any, index: int) -> Mapping[Any, Any]:
    if isinstance(sample, Mapping):
        return sample
    if isinstance(sample, tuple | list):
        return dict(enumerate(sample))
    raise TypeError(
        f"Sample {index} of the batch is of type {type(sample).__name__}, not a dict "
        "or a tuple. If each sample is a single sequence, use collate_fn=pad."
    )


def _check_not_ragged(field: Hashable, values: list[Any]) -> None:
    first = _shape(values[0])
    for index, value in enumerate(values):
        if _shape(value) != first:
            raise ValueError(
                f"Field {field!r} is ragged: its shape is {first} in sample 0 of the "
                f"batch and {_shape(value)} in sample {index}. If it is a sequence of "
                f"numbers, give Collate its pad value: {{{field!r}: 0}}, or -100 for labels. "
                "If not, turn it into one, or keep it out of the sample."
            )


def _shape(value: Any) -> tuple[Any, ...]:
    """A tensor's shape, and the nearest thing to one for what is not a tensor."""
    if isinstance(value, Mapping):
        return ({key: _shape(item) for key, item in value.items()},)
    if isinstance(value, tuple | list):
        inner = [_shape(item) for item in value] or [()]
        is_even = all(shape == inner[0] for shape in inner)
        return (len(value), *inner[0]) if is_even else (inner,)
    return tuple(getattr(value, "shape", ()))
