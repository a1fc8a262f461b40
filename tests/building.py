"""Building the site from the stored outputs, for the tests that look at it."""

import os
import subprocess
import sysconfig
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The exact words of torch's messages, and its private names, are known for that version only.
ON_PINNED_TORCH = f"torch=={version('torch').split('+')[0]}" in (
    (ROOT / "requirements.txt").read_text("utf-8").split()
)


def build_site(source, output, **variables):
    program = Path(sysconfig.get_path("scripts")) / "jupyter-book"
    options = ["--warningiserror", "--keep-going", "--path-output", output]
    done = subprocess.run(
        [program, "build", source, *options],
        env={**os.environ, "VARLEN_STORED_OUTPUTS": "1", "PYTHONUTF8": "1", **variables},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return output / "_build" / "html"
