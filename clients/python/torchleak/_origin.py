"""How this process began, noted before a test can change it."""

from __future__ import annotations

import json
import os
from typing import Any

VARIABLE = "TORCHLEAK_JOB"
# In the copy of a test or a script: the file that says what to measure.
JOB = os.environ.pop(VARIABLE, None)
job: dict[str, Any] = {}
if JOB:
    with open(JOB) as file:
        job = json.load(file)
PROCESS = os.getpid()
ENVIRONMENT = dict(os.environ)
try:
    FOLDER: str | None = os.getcwd()
except FileNotFoundError:
    FOLDER = None
