"""What the parts of rlxc-verify share."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]


class VerifyError(Exception):
    """The comparison can't be made; the message says why."""
