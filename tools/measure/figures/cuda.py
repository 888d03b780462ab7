"""The CUDA section, from what the comparison on a GPU wrote."""

from collections import defaultdict

from tools.measure.cuda.results import Result, Results
from tools.measure.figures.page import Figures, FiguresError, number, table

_PEERS = {"torch": "PyTorch", "torch.compile": "`torch.compile`"}


def _share(result: Result) -> str:
    return "" if result.bandwidth_share is None else f"{result.bandwidth_share:.0%}"


def _networks(networks: list[list[Result]]) -> str:
    """Every network has the same forms, and the first of them has the peers' times."""
    rows = [
        [
            f"`{forms[0].workload}`",
            *(number(result.microseconds["rlx"]) for result in forms),
            *(number(forms[0].microseconds.get(peer)) for peer in _PEERS),
        ]
        for forms in networks
    ]
    columns = zip(*networks, strict=True)
    errors = [f"{max(result.error for result in column):.1e}" for column in columns]
    rows.append(["largest relative error", *errors, *[""] * len(_PEERS)])
    return table(["Network", *(result.form for result in networks[0]), *_PEERS.values()], rows)


def _others(results: list[Result]) -> str:
    rows = [
        [
            f"`{result.workload}`",
            *(number(result.microseconds.get(engine)) for engine in ("rlx", "torch")),
            _share(result),
        ]
        for result in results
    ]
    return table(["Workload, float32", "rlx", "PyTorch", "Share of a copy's bandwidth"], rows)


def _tokens(results: list[Result]) -> str:
    rows = [
        [
            f"{result.form}, prompt {result.prompt}",
            *(number(result.microseconds.get(engine)) for engine in ("rlx", "transformers")),
            _share(result),
        ]
        for result in results
    ]
    return table(["A token of GPT-2", "rlx", "`transformers`", "Share of bandwidth"], rows)


def section(measured: Results) -> Figures:
    if measured.failed or not measured.results:
        raise FiguresError(f"these failed on the GPU: {', '.join(measured.failed) or 'all'}")
    workloads = defaultdict(list)
    for result in measured.results:
        if result.prompt is None:
            workloads[result.workload].append(result)
    tables = []
    if networks := [forms for forms in workloads.values() if len(forms) > 1]:
        tables.append(_networks(networks))
    if others := [forms[0] for forms in workloads.values() if len(forms) == 1]:
        tables.append(_others(others))
    if tokens := [result for result in measured.results if result.prompt is not None]:
        tables.append(_tokens(tokens))
    return Figures("\n\n".join(tables), measured.machine, f"{measured.rounds} rounds")
