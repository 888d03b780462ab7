"""A stand-in for onnxruntime.InferenceSession."""

from __future__ import annotations

import difflib
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from rlxc._errors import Error
from rlxc._model import Model
from rlxc._options import CompileOptions, StrPath, checked
from rlxc._ort import loading, option_contents, termination
from rlxc._ort.binding import IOBinding
from rlxc._ort.errors import Fail, translated
from rlxc._ort.options import SessionOptions
from rlxc._ort.profile import Profile
from rlxc._ort.providers import CPU, CUDA, ProviderOptions, Providers, requested_gpu
from rlxc._ort.signature import ModelMetadata, NodeArg
from rlxc._ort.source import Source
from rlxc._ort.values import OrtValue
from rlxc._ort.variants import Variant
from rlxc._plan import MAGIC

if TYPE_CHECKING:
    import onnx
    from typing_extensions import Unpack


class Process:
    """What ONNX Runtime keeps for all the sessions of a process."""

    seed: int | None = None
    threads = 0
    """Of the sessions that ask for no threads of their own."""
    background: ThreadPoolExecutor | None = None


os.register_at_fork(after_in_child=lambda: setattr(Process, "background", None))


def _is_plan(source: object) -> bool:
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):
        with open(source, "rb") as file:
            source = file.read(len(MAGIC))
    return isinstance(source, bytes) and source.startswith(MAGIC)


def _own_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """ONNX Runtime ignores any that it doesn't know. One that is nearly ours stays an error."""
    known = CompileOptions.__annotations__
    foreign = [name for name in keywords if not difflib.get_close_matches(name, known, 1, 0.75)]
    for name in foreign:
        warnings.warn(f"InferenceSession has no keyword {name!r}, and ignores it", stacklevel=3)
    return checked({name: keywords[name] for name in keywords if name not in foreign}, known)


class InferenceSession:
    """Takes what onnxruntime's class takes, or a plan, and the options of `rlxc.compile`.

    An option of ONNX Runtime's that changes answers is obeyed or refused. As there, a provider that
    can't be used is passed over with a warning. Where a feed breaks what the plan assumes, the
    session compiles another plan.
    """

    def __init__(
        self,
        path_or_bytes: StrPath | bytes | onnx.ModelProto,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        enable_fallback: int = 1,
        # These two choose among ONNX Runtime's rewrites and threads, and so change no answer.
        disabled_optimizers: Iterable[str] | None = None,
        read_config_from_model: int = 0,
        **options: Unpack[CompileOptions],
    ) -> None:
        option_contents.check_settings(sess_options)
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        # Libraries read these three.
        self._model_path = os.fspath(path_or_bytes) if is_path else None  # type: ignore[arg-type]
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        self._providers: list[str] = []

        self._falls_back = bool(int(enable_fallback))
        self._profile: Profile | None = None
        if getattr(sess_options, "enable_profiling", False):
            self._profile = Profile(sess_options.profile_file_prefix)
        self._profiling_start_time_ns = self._profile.start_time_ns if self._profile else 0
        has_own_threads = getattr(sess_options, "use_per_session_threads", True)
        threads = getattr(sess_options, "intra_op_num_threads", 0)
        self._options = {
            "threads": max(threads, 0) if has_own_threads else Process.threads,
            "seed": Process.seed,
            **_own_keywords(options),
        }
        self._source = None if _is_plan(path_or_bytes) else Source(path_or_bytes)
        self._load(
            path_or_bytes, providers or option_contents.providers(sess_options), provider_options
        )
        if self._profile:
            self._profile.note("session_initialization")

    def _load(
        self, plan: Any, providers: Providers | None, settings: ProviderOptions | None
    ) -> None:
        """`plan` counts only for a session that has no model."""
        options, sess_options = self._options, self._sess_options
        try:
            gpu = requested_gpu(providers or (), settings or ())
            loaded = None
            if self._source is None:
                loaded = loading.from_plan(plan, {"device": gpu, **options}, sess_options)
            elif gpu is not None and "target" not in options:
                on_gpu = {"device": gpu, **options, "target": "cuda"}
                try:
                    loaded = loading.from_model(self._source, on_gpu, sess_options)
                    loading.require_device(loaded, gpu)
                except Error as error:
                    if not self._falls_back or option_contents.forbids_the_cpu(sess_options):
                        raise
                    loaded = None
                    warnings.warn(f"rlxc can't use CUDA, and uses the CPU: {error}", stacklevel=3)
            if loaded is None:
                assert self._source is not None
                loaded = loading.from_model(self._source, options, sess_options)
        except Error as error:
            raise translated(error) from None
        self._loaded = loaded
        self._providers = [CUDA, CPU] if loaded.target == "cuda" else [CPU]
        self._provider_options: dict[str, dict[str, str]] = {name: {} for name in self._providers}
        if CUDA in self._providers:
            self._provider_options[CUDA]["device_id"] = str(options.get("device", gpu or 0))

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_profile": None}
        if not isinstance(self._sess_options, SessionOptions):  # ONNX Runtime's can't be pickled.
            state["_sess_options"] = SessionOptions()
        return state

    @property
    def model(self) -> Model:
        """The `rlxc.Model` of the model as declared or, if there is none, of the last feed."""
        for variant in self._loaded.variants.all():
            return variant.model
        raise Fail("the model is compiled when it is first run")

    def _execute(
        self,
        variant: Variant,
        feed: Mapping[str, object],
        names: Sequence[str] | None,
        run_options: object,
    ) -> list[Any]:
        if (profile := self._profile) is not None:
            profile.watch(variant.model)
            start = time.monotonic_ns()
        if run_options is None:
            arrays = variant.model.run(feed, names or None)
        else:
            option_contents.require_no_adapter(run_options)
            arrays = termination.run(variant.model, feed, names or None, run_options)
        if profile is not None:
            profile.collect(variant.model)
            profile.note("model_run", start)
        return variant.outputs.values(arrays, names)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: object = None,
    ) -> list[Any]:
        """The outputs so named, in that order, or all. A ZipMap's is a list of dictionaries."""
        loaded = self._loaded
        if loaded.recorder is not None:
            loaded.recorder.add(input_feed)
        try:
            return loaded.variants.run(self._execute, input_feed, output_names, run_options)
        except Error as error:
            raise translated(error) from None

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: object = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. No error is ""."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, failure)
            except Exception:  # Nobody waits for this thread's result.
                traceback.print_exc()

        cores = len(os.sched_getaffinity(0))
        Process.background = Process.background or ThreadPoolExecutor(cores, "rlxc run_async")
        Process.background.submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(lambda names, feed: self.run(names, feed, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._loaded.signature.inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._loaded.signature.initializers)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._loaded.signature.outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """Of all that, a plan keeps only `custom_metadata_map`."""
        return self._loaded.signature.metadata

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again."""
        self._load(None if self._source else self.model, providers, provider_options)

    def enable_fallback(self) -> None:
        self._falls_back = True

    def disable_fallback(self) -> None:
        self._falls_back = False

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def end_profiling(self) -> str:
        """The name of the file that it has written, or "" unless `enable_profiling` was set."""
        profile, self._profile = self._profile, None
        models = (variant.model for variant in self._loaded.variants.all())
        return profile.end(models) if profile else ""
