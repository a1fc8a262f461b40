"""The list that a widget's ``lengths`` gives out."""

from collections.abc import Iterable
from typing import Any, NoReturn, SupportsIndex


class ShownLengths(list[int]):
    """A list that refuses to change in place, which the picture would not notice.

    ``+=`` and ``*=`` work, because Python assigns their result.
    """

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise TypeError(
            "These lengths cannot be changed in place, because the picture would not follow. "
            f"Assign a whole list, as in .lengths = {self[:3]}, or change a list(...) of them."
        )

    __setitem__ = __delitem__ = append = extend = insert = _refuse
    pop = remove = clear = sort = reverse = _refuse

    def __iadd__(self, more: Iterable[int]) -> list[int]:  # type: ignore[override, misc]
        return [*self, *more]

    def __imul__(self, times: SupportsIndex) -> list[int]:  # type: ignore[override]
        return list(self) * times

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # A copy belongs to no picture, so it is a plain list.
