"""What a callable takes, and the ``nn.Module``s behind it.

``lambda data, lengths: model(data, mask_of(lengths))`` has no ``.eval()``, but the model inside it
still has to be put in eval mode, protected and named.
"""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from torch import Tensor, nn


class Signature(NamedTuple):
    """The arguments that a model names."""

    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()
    takes_keywords: bool = False
    """Whether it has ``**kwargs``."""

    def accepts(self, name: str) -> bool:
        return name in self.names or self.takes_keywords

    def wants_mask(self, position: int) -> bool:
        name = "".join(self.names[position : position + 1]).lower()
        if "mask" in name and "pad" in name:
            raise TypeError(
                f"{name} may be True at the padding or at real steps. Say which, with a function "
                "such as lambda data, mask: model(data, ~mask). Our mask is True at real steps."
            )
        return "mask" in name

    @property
    def wants_attention_mask(self) -> bool:
        """False for ``forward(data, lengths, attention_mask=None)``, which wants its lengths."""
        others = [name for name in self.names[1:2] if name != "attention_mask"]
        wants_lengths = any(name in self.required or "len" in name for name in others)
        return "attention_mask" in self.names and not wants_lengths


def signature_of(model: Any) -> Signature:
    try:
        function = model.forward if isinstance(model, nn.Module) else model
        arguments = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # built-in and traced functions may have none
        return Signature()
    named = [x for x in arguments if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
    takes_keywords = any(x.kind is x.VAR_KEYWORD for x in arguments)
    children = list(model.children()) if isinstance(model, nn.Module) else []
    if takes_keywords and not named and len(children) == 1:  # a wrapper, as from torch.compile
        return signature_of(children[0])
    required = tuple(x.name for x in named if x.default is x.empty)
    return Signature(tuple(x.name for x in named), required, takes_keywords)


def configured_pad_id(modules: Iterable[nn.Module]) -> int:
    """The pad id in a pretrained model's configuration, or else 0."""
    configs = (getattr(module, "config", None) for module in modules)
    ids = (getattr(config, "pad_token_id", None) for config in configs)
    return next((pad_id for pad_id in ids if isinstance(pad_id, int) and pad_id >= 0), 0)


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
