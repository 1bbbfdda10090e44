"""Set Manywatt up in .venv on first use, then run it.

python run.py map examples/app1000.stg    any manywatt command
python run.py test                        the tests; further arguments go to pytest
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install_requirement(requirement: str) -> None:
    """Install the pinned versions, unless that was done since the pins last changed."""
    inputs = [(ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")]
    digest = hashlib.sha256(b"".join([*inputs, os.fsencode(ROOT), requirement.encode()]))
    stamp = VENV / f"installed-{digest.hexdigest()[:16]}"
    if stamp.exists() and PYTHON.exists():
        return
    print(f"Installing into {VENV}. This happens once.", file=sys.stderr, flush=True)
    if not any(PYTHON.parent.glob("pip*")) or not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--constraint", "constraints.txt", "--editable", requirement]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's message is above.")
    for earlier in VENV.glob("installed-*"):
        if earlier.read_text() == requirement:
            earlier.unlink()
    stamp.write_text(requirement)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 15):  # noqa: UP036
        sys.exit("Manywatt needs Python 3.15 or later.")
    if arguments[:1] == ["test"]:
        install_requirement(".[test]")
        os.chdir(ROOT)
        options = ["-m", "pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
        options += ["--no-loadscope-reorder", *arguments[1:]]
    else:
        install_requirement(".")
        # Without -P, a user's own random.py in the current directory would replace Python's.
        options = ["-P", "-m", "manywatt", *arguments]
    command = [str(PYTHON), *options]
    if os.name != "nt":
        os.execv(PYTHON, command)
    # Windows has no exec. Ctrl-C reaches the child too, which needs time to clean up.
    with subprocess.Popen(command) as child:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return child.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
