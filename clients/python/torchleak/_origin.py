"""How this process began, noted before a test can change it."""

from __future__ import annotations

import os

VARIABLE = "TORCHLEAK_JOB"
# In the copy of a test or a script: the file that says what to measure.
JOB = os.environ.pop(VARIABLE, None)
ENVIRONMENT = dict(os.environ)
try:
    FOLDER: str | None = os.getcwd()
except FileNotFoundError:
    FOLDER = None
