"""Checks and times rlx beside other engines."""

import os
import sys

# Both peers would otherwise report their use over the network, from threads that disturb timing.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
