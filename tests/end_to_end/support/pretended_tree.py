"""The programs, the package and the provider, with the pretended device as their CUDA module."""

import ctypes
import os
import shutil
from pathlib import Path

from harness import BIN

BUILD = BIN.parent
# A runtime looks for its modules beside its own file, so these can't be links.
_HOLD_A_RUNTIME = ("rlx-run", "rlx-bench", "librlx.so", "librlx_provider.so", "_native")


def _mirror(source, target):
    target.mkdir(parents=True)
    for entry in source.iterdir():
        if entry.name.startswith(_HOLD_A_RUNTIME) and entry.suffix != ".pyi":
            shutil.copy(entry, target)
        elif entry.name not in ("bin", "lib", "librlx_cuda.so"):
            (target / entry.name).symlink_to(entry)


def lay_out(folder):
    """Makes `folder` one for PYTHONPATH. Its rlxc/bin is one for RLX_BIN."""
    package = folder / "rlxc"
    _mirror(BUILD / "python" / "rlxc", package)
    _mirror(BUILD / "bin", package / "bin")
    _mirror(BUILD / "lib", package / "lib")
    (package / "lib" / "librlx_cuda.so").symlink_to(BUILD / "tests" / "librlx_pretended.so")
    return folder


def module():
    """In a process whose PYTHONPATH starts with such a folder."""
    folder = Path(os.environ["PYTHONPATH"].split(os.pathsep)[0])
    loaded = ctypes.CDLL(str(folder / "rlxc" / "lib" / "librlx_cuda.so"))
    loaded.rlx_pretended_stream.restype = ctypes.c_void_p
    loaded.rlx_pretended_copied_bytes.restype = ctypes.c_int64
    return loaded


class OnDevice:
    """A NumPy array that DLPack and the pretended device both take to be on a GPU."""

    _CUDA = 2

    def __init__(self, array):
        self.array = array
        address = ctypes.c_void_p(array.ctypes.data)
        module().rlx_pretend_on_device(address, ctypes.c_size_t(array.nbytes))

    def __dlpack_device__(self):
        return self._CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.stream = stream
        capsule = self.array.__dlpack__()
        opened = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = opened(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # In a DLTensor the device's type follows the pointer to the data.
        ctypes.c_int32.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = self._CUDA
        return capsule
