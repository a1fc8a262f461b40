"""Finding the ``nn.Module``s behind a callable.

``lambda data, lengths: model(data, mask_of(lengths))`` has no ``.eval()``, but the model inside it
still has to be put in eval mode, protected and named.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from torch import Tensor, nn


def modules_of(model: Any) -> dict[nn.Module, str]:
    """Every module that ``model`` is, holds or refers to, with its name. Parents come first."""
    roots: dict[nn.Module, str] = {}
    for name, module in _reachable("", model, depth=4):
        roots.setdefault(module, name)
    names: dict[nn.Module, str] = {}
    for root in sorted(roots, key=lambda root: -len(list(root.modules()))):
        for name, module in root.named_modules(prefix=roots[root]):
            names.setdefault(module, name)
    return names


def _reachable(name: str, value: Any, depth: int) -> Iterator[tuple[str, nn.Module]]:
    if isinstance(value, nn.Module):
        yield name, value
    elif depth:
        for inner_name, inner in _references(name, value).items():
            yield from _reachable(inner_name, inner, depth - 1)


def _references(name: str, value: Any) -> dict[str, Any]:
    """What ``value`` refers to, under the names that its author would recognise."""
    if inspect.ismethod(value):
        return {name: value.__self__, "function": value.__func__}
    if isinstance(value, partial):
        return {**_references("args", value.args), **value.keywords, name: value.func}
    if inspect.isfunction(value):
        references = {"defaults": value.__defaults__, **(value.__kwdefaults__ or {})}
        with suppress(ValueError):  # it names a variable that has no value yet
            variables = inspect.getclosurevars(value)
            references |= {**variables.globals, **variables.nonlocals}
        return references
    if isinstance(value, list | tuple | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {f"{name}[{key!r}]": item for key, item in islice(items, 32)}  # it may be a data set
    if isinstance(value, Tensor | type) or inspect.ismodule(value):
        return {}
    return dict(getattr(value, "__dict__", {}))
