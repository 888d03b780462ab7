"""From what a session's constructor is given to its first plan."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rlxc._compile import compile_plan, declaration_of
from rlxc._errors import CompileError, CompileWarning, with_flags
from rlxc._manifest import Manifest
from rlxc._model import Model, load, settings_of
from rlxc._onnx_outputs import is_zip_map_notice
from rlxc._options import LoadOptions
from rlxc._ort import option_contents, signature
from rlxc._ort.feeds import Feeds
from rlxc._ort.recording import Recorder
from rlxc._ort.signature import Declaration, Signature
from rlxc._ort.source import Source
from rlxc._ort.variants import Variants
from rlxc._plan import Plan
from rlxc._sources import _WHOLE_FILE, named_constants

# With these, a plan's inputs and outputs are not the model's, or it remembers earlier runs.
_OWN_SIGNATURE = ("generate", "state", "grad", "flags")
_TINY_MODEL = b"g (float[1] x) => (y) { y = Identity(x) }"
_FLAG_OF_FEEDS = re.compile("--(dim|shape|const)")


@dataclass
class Loaded:
    variants: Variants
    signature: Signature
    target: str
    recorder: Recorder | None = None


def from_plan(plan: Any, options: Mapping[str, Any], sess_options: object) -> Loaded:
    model = load(plan, **options)
    option_contents.require_no_initializers(sess_options, [tensor.name for tensor in model.inputs])
    variants = Variants(model, Source(None), None, options)
    return Loaded(variants, signature.of_plan(model, None), model.target)


def require_device(loaded: Loaded, device: int) -> None:
    """Loading a plan has tried the GPU. Where there is none yet, that of a tiny model does."""
    if loaded.variants.first is None:
        plan, _ = compile_plan(_TINY_MODEL, {"target": "cuda"})
        load(Model(plan, settings_of({})), device=device)


def _attempt(
    source: Source, options: Mapping[str, Any]
) -> tuple[tuple[Plan, Manifest] | None, Declaration | None]:
    """The plan, unless it must wait for a feed, and the declaration if the plan follows it."""
    keeps_signature = not any(options.get(name) for name in _OWN_SIGNATURE)
    keeps_signature &= _WHOLE_FILE not in options["constants"]
    try:
        plan, manifest = compile_plan(source.model(), options)
    except CompileError as error:
        may_wait = keeps_signature and _FLAG_OF_FEEDS.search(with_flags(error))
        declaration = declaration_of(source.model()) if may_wait else None
        if declaration is None or not Feeds(declaration, options).is_wanting(error):
            raise
        return None, declaration
    return (plan, manifest), manifest.model if keeps_signature else None


def from_model(source: Source, given: Mapping[str, Any], sess_options: object) -> Loaded:
    """`given` holds the options of `compile`, checked."""
    options = {**given, "constants": named_constants(given.get("constants", {}))}
    if external := option_contents.external_initializers(sess_options):
        options["constants"] = external | dict(options["constants"])
    compiled, declaration = _attempt(source, options)
    if compiled is not None and compiled[1].data_files_read:
        option_contents.require_own_data_files(sess_options, source.path)

    stored = compiled[1].initializers if compiled else (declaration or {})["initializers"]
    replaced = option_contents.added_initializers(sess_options, stored)
    shapes = [value["shape"] or () for value in (declaration or {}).get("inputs", ())]
    fixed = option_contents.fixed_dimensions(
        sess_options, {size for shape in shapes for size in shape}
    )
    if replaced or fixed:
        options["constants"] = replaced | dict(options["constants"])
        options["dims"] = fixed | dict(options.get("dims", {}))
        compiled, declaration = _attempt(source, options)

    model, data_files = None, []
    if compiled is not None:
        plan, manifest = compiled
        source.require_same_data(manifest)
        data_files = manifest.data_files
        for notice in manifest.notices:
            if not is_zip_map_notice(notice):
                warnings.warn(notice, CompileWarning, stacklevel=4)
        for_load = {name: options[name] for name in options if name in LoadOptions.__annotations__}
        model = load(Model(plan, settings_of(options)), **for_load)
    target = model.target if model else options.get("target", "cpu")
    if declaration is None:
        assert model is not None
        variants = Variants(model, Source(None), None, options)
        return Loaded(variants, signature.of_plan(model, options), target)
    feeds = Feeds(declaration, options)
    return Loaded(
        Variants(model, source, feeds, options),
        signature.of_declaration(declaration, model, options),
        target,
        Recorder.start(source.model(), data_files, feeds.types),
    )
