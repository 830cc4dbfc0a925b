"""The checkout's folders, and scripts run in an interpreter of their own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NIST_DATA = ROOT.parent / "shared" / "data" / "nist-strd"


def printed_by(code, folder, *args):
    """Run `code` from a file in `folder`, since `adapt` reads source. A fallback of `jit` is an error."""
    script = folder / "script.py"
    script.write_text(code, "utf-8")
    # A Dask cluster in an earlier test leaves a setting of glibc's allocator behind.
    env = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    env |= {"MPLBACKEND": "Agg", "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = [sys.executable, "-W", "error::UserWarning", script, *args]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
