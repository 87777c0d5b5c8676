"""Run psitrial from a clone, on Windows, macOS or Linux. It installs what a task needs into `.venv`.

python tasks.py demo [--serve]   two trials on simulated participants
python tasks.py serve            the service, at http://127.0.0.1:8000
python tasks.py test             the tests; further arguments go to pytest
python tasks.py drills           races, kills, random walks, browsers and clusters; not on Windows
python tasks.py lint             ruff, mypy and the import contracts
python tasks.py pin              write the versions in `.venv` to constraints.txt
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTEST = ["pytest", "--numprocesses=2", "--dist=loadfile"]
# For each task: the extra that it needs, and its commands.
TASKS = {
    "demo": ("", [["psitrial", "demo"]]),
    "serve": ("", [["psitrial", "serve"]]),
    "test": ("[test]", [[*PYTEST, "-m", "not drill"]]),
    "drills": ("[test]", [[*PYTEST, "-m", "drill"]]),
    "lint": ("[lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]),
}

# Where a pinned version has no wheel, pip takes the newest that has one.
NOT_INTEL_MAC = '(sys_platform != "darwin" or platform_machine != "x86_64")'
BEFORE_3_15 = 'python_version < "3.15"'
PINNED_WHERE = {
    "argon2-cffi-bindings": NOT_INTEL_MAC,
    "contourpy": BEFORE_3_15,
    "cryptography": NOT_INTEL_MAC,
    "llvmlite": NOT_INTEL_MAC,
    "numba": NOT_INTEL_MAC,
    "numpy": f"{BEFORE_3_15} and {NOT_INTEL_MAC}",
    "scipy": BEFORE_3_15,
}


def run(program: str, *arguments: str) -> None:
    process = subprocess.Popen([str(SCRIPTS / program), *arguments], cwd=str(ROOT))
    try:
        process.wait()
    except KeyboardInterrupt:
        process.wait()  # it got the same Ctrl-C, and ends in its own time
    if process.returncode:
        sys.exit(process.returncode)


def install(extra: str) -> None:
    settings, version = VENV / "pyvenv.cfg", f"version = 3.{sys.version_info.minor}."
    if not (settings.exists() and version in settings.read_text("utf-8") and any(SCRIPTS.glob("pip*"))):
        venv.create(str(VENV), clear=True, with_pip=True, symlinks=os.name != "nt")
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    installed = VENV / f"installed{extra}-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if not installed.exists():
        print("Installing into .venv. This takes a minute or two, once.", file=sys.stderr)
        options = [
            "--quiet",
            "--disable-pip-version-check",
            "--prefer-binary",
            "--constraint=constraints.txt",
        ]
        run("python", "-m", "pip", "install", *options, "--editable", f".{extra}")
        installed.touch()


def pin() -> None:
    freeze = [str(SCRIPTS / "python"), "-m", "pip", "freeze", "--exclude-editable"]
    pins = subprocess.check_output(freeze).decode().split()
    lines = [" ; ".join(filter(None, [line, PINNED_WHERE.get(line.partition("==")[0])])) for line in pins]
    (ROOT / "constraints.txt").write_text("\n".join(lines) + "\n", "utf-8")


def main(task: str = "", *arguments: str) -> None:
    if sys.version_info[:2] < (3, 11):  # noqa: UP036 (an older Python must get this far)
        sys.exit(f"psitrial needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    if task == "pin":
        pin()
    elif task in TASKS:
        extra, commands = TASKS[task]
        install(extra)
        if extra == "[test]":
            os.environ["PYTHONUTF8"] = "1"  # the tests' own files are UTF-8 on Windows too
        for command in commands:
            run(*command, *arguments)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
