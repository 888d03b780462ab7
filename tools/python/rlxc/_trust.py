"""Whether a plan's machine code may run. It can do all that a program can."""

import warnings

from rlxc import _native

# rlx_native_policy and rlx_native_state.
_IF_EXECUTABLE, _ALWAYS, _NEVER = 0, 1, 2
IN_USE, _UNTRUSTED = 1, 2


class _Process:
    has_advised = False


def policy(choice: bool | None, is_own: bool) -> int:
    if choice is None:
        return _ALWAYS if is_own else _IF_EXECUTABLE
    return _ALWAYS if choice else _NEVER


def advise_once(session: _native.Session, chosen_policy: int) -> None:
    is_unasked = chosen_policy == _IF_EXECUTABLE and not _Process.has_advised
    if is_unasked and session.native_state() == _UNTRUSTED:
        _Process.has_advised = True
        warnings.warn(
            "a plan runs without its machine code, as it didn't come from an executable file\n"
            "  if you trust it, chmod +x makes it faster, as does native_code=True",
            stacklevel=5,
        )
