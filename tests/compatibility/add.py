"""Records what the C headers have gained. It changes no promise already made.

    tools/dev shell python tests/compatibility/add.py [--release]

With --release it also records today's format of plans, and stores the plans that are missing. Until
then that format may change freely, and the tests make those plans afresh.
"""

import importlib
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    if sys.argv[1:] not in ([], ["--release"]):
        raise SystemExit(__doc__)
    # What pytest's configuration does for the tests.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.path.append(str(Path(__file__).resolve().parents[1] / "end_to_end" / "support"))
    promises = importlib.import_module("promises")
    promises.record_c_interface()
    if sys.argv[1:]:
        importlib.import_module("making").add_plans()
        promises.record_schema()
