"""What JupyterLab shows in place of a widget whose kernel has gone."""

from IPython.core.getipython import get_ipython
from IPython.display import display

_STAND_IN = ".jp-OutputArea-child:has(.varlen-stand-in)"
_NEXT = "+ * > .jp-OutputArea-output"
# A live widget has elements in it. A dead one has only the text of the error.
_BEFORE_DEAD = f"{_STAND_IN}:has({_NEXT}):not(:has({_NEXT} > *))"
_STYLE = (
    f"{_STAND_IN}:not({_BEFORE_DEAD}), {_BEFORE_DEAD} + * {{ display: none }} "
    f"{_BEFORE_DEAD} .varlen-stand-in {{ display: block !important }}"
)


def leave_stand_in(still: str) -> None:
    """Put a hidden still picture just before the widget that is about to be displayed.

    A saved notebook keeps only a widget's id. When it is reopened with a new kernel,
    JupyterLab shows "model not found", and ignores the picture stored with the widget.
    This output then takes the error's place.
    """
    kernel = getattr(get_ipython(), "kernel", None)
    # An editor names the cell that it runs. The book's build and nbval do not, and need none.
    if kernel is None or "cellId" not in kernel.get_parent().get("metadata", {}):
        return
    hint = "<p><i>This is a still picture. Run the cells down to this one to play with it.</i></p>"
    html = (
        f"<style>{_STYLE}</style>"
        f'<div class="varlen-stand-in mathjax_ignore" style="display: none">{still}{hint}</div>'
    )
    display({"text/html": html}, raw=True)
