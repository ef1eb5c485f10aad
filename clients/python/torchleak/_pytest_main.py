"""Starts the copy of pytest. `-m` would first put the user's folder on the path."""

import json
import os
import sys

if __name__ == "__main__":
    with open(os.environ["TORCHLEAK_JOB"]) as job:
        sys.path[:] = json.load(job)["path"]
    from torchleak._pytest_copy import main

    main()
