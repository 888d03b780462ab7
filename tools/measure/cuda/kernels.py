"""Shows where a GPU's time goes."""

import collections
from collections.abc import Callable

import torch


def print_kernels(work: Callable[[], object], repeats: int = 1) -> None:
    """The microseconds and the launches of each kernel, for one of the work's `repeats`."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        work()
        torch.cuda.synchronize()
    times = collections.defaultdict(list)
    for event in profile.events():
        if event.device_time > 0:
            name = event.name.replace("rlx::cuda::(anonymous namespace)::", "")
            times[name[:90]].append(event.device_time)
    for kernel, each in sorted(times.items(), key=lambda entry: -sum(entry[1])):
        print(f"    {sum(each) / repeats:7.1f} {len(each) / repeats:5.3g} x {kernel}")
