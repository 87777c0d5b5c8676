"""Folders that sit beside the package in a clone and inside it in a wheel."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE if (_PACKAGE / "migrations").is_dir() else _PACKAGE.parent.parent

MIGRATIONS = _ROOT / "migrations"
EXAMPLES = _ROOT / "examples"
