"""Commands run where no cache can be written."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_report_is_written_without_a_home_directory(tmp_path):
    # Not even root can create a directory below a regular file.
    (tmp_path / "file").touch()
    unwritable = str(tmp_path / "file" / "home")
    environment = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], unwritable
    )
    environment.pop("MPLCONFIGDIR", None)
    arguments = ["thermal", "solve", "--package", EXAMPLES / "soc.toml", "--report", "heat.html"]
    process = subprocess.run(
        [sys.executable, "-m", "manywatt", *arguments, "--grid", "8x8"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "Traceback" in process.stderr) == (0, False), process.stderr
    assert "<img" in (tmp_path / "heat.html").read_text(encoding="utf-8")
