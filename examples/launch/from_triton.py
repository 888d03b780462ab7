"""Makes a Launch node of a Triton kernel, with no GPU."""

import triton
import triton.language as tl
from onnx import helper
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def add(x, y, z, n, size: tl.constexpr):
    at = tl.program_id(0) * size + tl.arange(0, size)
    tl.store(z + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


signature = {"x": "*fp32", "y": "*fp32", "z": "*fp32", "n": "i32", "size": "constexpr"}
kernel = triton.compile(ASTSource(add, signature, {"size": 1024}), GPUTarget("cuda", 90, 32))
node = helper.make_node(
    "Launch",
    ["grid", "x", "y", "n"],
    ["z"],
    domain="ai.rlx",
    image=kernel.asm["cubin"],
    entry=kernel.metadata.name,
    block=[32 * kernel.metadata.num_warps],
    shared_bytes=kernel.metadata.shared,
    arguments=["input", "input", "output", "int32", "null", "null"],
)
