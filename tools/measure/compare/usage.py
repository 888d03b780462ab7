"""Runs the command in its arguments, then prints its seconds and peak resident bytes.

A child inherits its parent's peak, so the parent must be a process as small as this one.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
    kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(time.perf_counter() - start, kibibytes * 1024)
    if status < 0:
        sys.exit(f"{sys.argv[1]} was ended by signal {-status}")
    sys.exit(status)
