"""The plans of one session: that of the model as declared, and those that feeds have called for."""

import hashlib
import itertools
import os
import pickle
import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from rlxc._arrays import as_dictionary, as_input
from rlxc._compile import compile_plan
from rlxc._errors import CompileError, Error, InputError
from rlxc._model import Model, settings_of
from rlxc._onnx_outputs import OnnxOutputs
from rlxc._options import listed
from rlxc._ort.feeds import Feeds, Fixing, Request, asks_for_sizes, asks_for_value
from rlxc._ort.source import Source
from rlxc._ort.values import as_text, dtype_named, unwrapped

MOST_VARIANTS = 8
_MOST_REMEMBERED = 256
_USES = itertools.count()
_Result = TypeVar("_Result")


class _Turns:
    """Threads that bring the same new feed compile it once between them."""

    lock = threading.Lock()


os.register_at_fork(after_in_child=lambda: setattr(_Turns, "lock", threading.Lock()))


class Variant:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.outputs = OnnxOutputs(model._plan.native)
        self.inputs = {tensor.name for tensor in model.inputs}
        self.last_use = next(_USES)


@dataclass(frozen=True)
class _Route:
    fixing: Fixing
    request: Request


def _remember(memory: dict[Any, Any], key: Hashable, value: object) -> None:
    if len(memory) >= _MOST_REMEMBERED:
        memory.clear()
    memory[key] = value


class Variants:
    """`feeds` is None where the model can't be compiled again, and `first` where it must be."""

    def __init__(
        self, first: Model | None, source: Source, feeds: Feeds | None, options: Mapping[str, Any]
    ) -> None:
        self.first = None if first is None else Variant(first)
        self._source = source
        self._feeds = feeds
        if first is not None and feeds is not None:
            feeds.note_plan(first)
        self._options = options
        self._compiled: dict[Hashable, Variant] = {}
        self._refusals: dict[Hashable, CompileError] = {}
        # For the names and shapes of a feed, what served last time.
        self._routes: dict[Hashable, _Route] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_compiled": {}, "_refusals": {}, "_routes": {}}

    def all(self) -> list[Variant]:
        """The first, and then the others from the one that was used last."""
        others = sorted(self._compiled.copy().values(), key=lambda variant: -variant.last_use)
        return [self.first, *others] if self.first else others

    def run(
        self, execute: Callable[..., _Result], feed: Mapping[str, object], *arguments: object
    ) -> _Result:
        """Calls `execute(variant, feed, *arguments)` until a variant takes the feed."""
        if self.first is not None and not self._routes:
            try:
                return execute(self.first, feed, *arguments)
            except Error as error:
                if not (isinstance(error, InputError) or self._is_curable(error)):
                    raise
        values = {name: as_text(unwrapped(value)) for name, value in as_dictionary(feed).items()}
        given = {name: value for name, value in values.items() if value is not None}
        if self._feeds is not None:
            return self._search(self._feeds, given, lambda *found: execute(*found, *arguments))
        assert self.first is not None
        return execute(self.first, given, *arguments)

    def _is_curable(self, error: Error) -> bool:
        return self._feeds is not None and self._feeds.is_wanting(error)

    def _search(
        self, feeds: Feeds, feed: dict[str, Any], execute: Callable[..., _Result]
    ) -> _Result:
        """Fixes ever more of the feed, for as long as a failure asks for that."""
        if self.first is None:
            feeds.require_complete(feed)
        feed = {name: value for name, value in feed.items() if name not in feeds.unread}
        key = (*feed, *feeds.shapes_of(feed).values())
        route = self._routes.get(key) or _Route(
            Fixing.RANKS, feeds.request(feed, Fixing.RANKS, set())
        )
        while True:
            try:
                variant = self._variant(route.request, feeds, feed)
                # What the model declares and the plan lacks, it has frozen or doesn't read.
                taken = variant.inputs.union(feed.keys() - feeds.types.keys())
                result = execute(variant, {name: feed[name] for name in feed if name in taken})
            except Error as error:
                fixing, frozen = route.fixing, set(route.request.frozen)
                if asked := {name for name in feed.keys() - frozen if asks_for_value(error, name)}:
                    frozen |= asked
                elif asks_for_sizes(error) and fixing < Fixing.SWITCHES:
                    fixing = Fixing(fixing + 1)
                    frozen |= feeds.switches_of(feed) if fixing == Fixing.SWITCHES else set()
                else:
                    raise
                route = _Route(fixing, feeds.request(feed, fixing, frozen))
            else:
                _remember(self._routes, key, route)
                return result

    def _variant(self, request: Request, feeds: Feeds, feed: Mapping[str, Any]) -> Variant:
        if self.first is not None and request == Request():
            return self.first
        constants = {
            name: as_input(feed[name], name, dtype_named(feeds.types[name]), False)
            for name in request.frozen
        }
        key = (request, hashlib.sha256(pickle.dumps(constants)).digest() if constants else None)
        variant = self._compiled.get(key)
        if variant is None:
            with _Turns.lock:
                variant = self._compiled.get(key) or self._compile(key, request, constants)
        variant.last_use = next(_USES)
        if self.first is not None:
            variant.model._hooks = self.first.model._hooks
        return variant

    def _compile(self, key: Hashable, request: Request, constants: Mapping[str, Any]) -> Variant:
        if key in self._refusals:
            raise self._refusals[key].with_traceback(None)
        own = self._options
        options = {
            **own,
            "keep_inputs": [*listed(own.get("keep_inputs", ())), *request.kept],
            "shapes": {**own.get("shapes", {}), **dict(request.shapes)},
            "constants": {**own.get("constants", {}), **constants},
        }
        try:
            plan, manifest = compile_plan(self._source.model(), options)
        except CompileError as error:
            if self._is_curable(error):
                _remember(self._refusals, key, error)
            raise
        self._source.require_same_data(manifest)
        if len(self._compiled) >= MOST_VARIANTS:
            del self._compiled[min(self._compiled, key=lambda old: self._compiled[old].last_use)]
        variant = self._compiled[key] = Variant(Model(plan, settings_of(options)))
        return variant
