"""Running a chapter in this process: a kernel for each would import torch all over again."""

import difflib
import traceback

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from tests.chapters import code_cells

NOT_SIMULATED = ("nested_tensor(", "generate_batch(")


def fresh_shell():
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.init_create_namespaces()
    shell.init_user_ns()
    shell.init_sys_modules()
    shell.user_module.__spec__ = None  # a spawned worker asks for it
    shell.showtraceback = lambda *args, **kwargs: None
    shell.displayhook.write_output_prompt = lambda: None
    shell.displayhook.write_format_data = lambda data, _=None: shell.display_pub.publish(data)
    return shell


def text_of(outputs):
    """What was printed, and then what was displayed."""
    printed = [output.get("text", "") for output in outputs]
    shown = [output.get("data", {}).get("text/plain", "") for output in outputs]
    return "".join(printed + shown)


def faults_of(notebook):
    """Run the cells, and describe each that raises or prints other than what is stored."""
    shell = fresh_shell()
    for cell in code_cells(notebook):
        with capture_output() as captured:
            error = shell.run_cell(cell.source).error_in_exec
        if any(call in cell.source for call in NOT_SIMULATED):
            continue
        if error:
            yield f"{cell.source}\n{''.join(traceback.format_exception(error)[-6:])}"
            return
        now = text_of([{"text": captured.stdout}, *({"data": o.data} for o in captured.outputs)])
        stored = text_of(cell.outputs)
        if now != stored and "nbval-ignore-output" not in cell.metadata.get("tags", []):
            yield "\n".join([cell.source, *difflib.ndiff(stored.splitlines(), now.splitlines())])
