"""Adds the stored plans and the records that are missing. It changes no promise already made.

tools/dev shell python tests/compatibility/add.py
"""

import importlib
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # What pytest's configuration does for the tests.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.append(str(Path(__file__).resolve().parents[1] / "end_to_end" / "support"))
    importlib.import_module("making").add_plans()
    importlib.import_module("promises").add_records()
