"""Tells the user's code from libraries' and from the probe's own."""

from __future__ import annotations

import os
import re
import sysconfig
from types import CodeType
from typing import Any

# `warnings` passes over frames whose file name holds these two words, so a warning still names the job's line.
HOOK_FILE = "<loadertop hook, which warnings skip like importlib._bootstrap>"
OWN_FILES = (os.path.dirname(os.path.abspath(__file__)) + os.sep, HOOK_FILE)
TORCH_DATA = os.path.join("torch", "utils", "data", "")

_STANDARD_FILES = (sysconfig.get_path("stdlib") + os.sep, "<frozen")
# The recorder asks too, and the job's Python may be another than its own.
_ANY_STANDARD_FILE = re.compile(r"/lib(64)?/python3\.\d+t?/")


def is_library(file: str) -> bool:
    is_standard = file.startswith(_STANDARD_FILES) or _ANY_STANDARD_FILE.search(file) is not None
    return is_standard or "-packages" + os.sep in file or TORCH_DATA in file


def is_users(code: CodeType, module: dict[str, Any]) -> bool:
    if code.co_filename.startswith(OWN_FILES):
        return False
    return not is_library(code.co_filename) or module.get("__name__") in ("__main__", "__mp_main__")
