// The module rlxc._native, which rlxc/_native.pyi describes.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include "tools/cache/cache_folder.h"
#include "tools/python/extension/arrays.h"
#include "tools/python/extension/gil.h"
#include "tools/python/extension/interrupt.h"
#include "tools/python/extension/plan.h"
#include "tools/python/extension/profile.h"
#include "tools/python/extension/session.h"
#include "tools/python/extension/text.h"

namespace rlx::python {
namespace {

const char* exceptionName(rlx_status status) {
  switch (status) {
    case RLX_INVALID_ARGUMENT: return "InputError";
    case RLX_CANCELLED: return "CancelledError";
    case RLX_TIMED_OUT: return "TimedOutError";
    default: return "Error";
  }
}

void translateError(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::module_ errors = nb::module_::import_("rlxc._errors");
    const nb::object type = errors.attr(exceptionName(error.status()));
    PyErr_SetObject(type.ptr(), type.attr("_from_program")(decoded(error.what())).ptr());
  }
}

int memoryFile() {
  const int descriptor = memfd_create("rlxc", MFD_CLOEXEC);
  if (descriptor >= 0) return descriptor;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

nb::list describe(const MappedPlan::Side& side) {
  nb::list tensors;
  for (const rlx_tensor_info& tensor : side.tensors) {
    nb::list dimensions;
    for (const rlx_dim& dimension : std::span(tensor.dims, tensor.rank)) {
      dimensions.append(nb::make_tuple(decoded(dimension.name), dimension.min, dimension.max));
    }
    tensors.append(nb::make_tuple(decoded(tensor.name), numpyType(tensor.dtype), dimensions,
                                  tensor.optional != 0));
  }
  return tensors;
}

nb::dict metadataOf(const MappedPlan& self) {
  nb::dict entries;
  for (const auto& [key, value] : self.plan().metadata()) entries[decoded(key)] = decoded(value);
  return entries;
}

nb::list endpointsOf(const MappedPlan& self, rlx_endpoint_kind kind) {
  nb::list names;
  for (const rlx_endpoint_info& endpoint : self.plan().endpoints()) {
    if (endpoint.kind == kind) names.append(decoded(endpoint.name));
  }
  return names;
}

auto contentOf(const MappedPlan& self) {
  return nb::ndarray<nb::numpy, const uint8_t>(self.content().data(), {self.content().size()});
}

void verifyWeights(const MappedPlan& self) {
  const ReleasedGil released;
  self.plan().verifyWeights();
}

void bindPlan(nb::module_& module) {
  using Self = const MappedPlan&;
  nb::class_<MappedPlan>(module, "Plan")
      .def_static("load", &MappedPlan::load)
      .def(nb::init<const nb::bytes&>())
      .def("content", contentOf, nb::rv_policy::reference_internal)
      .def("verify_weights", verifyWeights)
      .def("inputs", [](Self self) { return describe(self.inputs()); })
      .def("outputs", [](Self self) { return describe(self.outputs()); })
      .def("metadata", metadataOf)
      .def("target", [](Self self) { return self.plan().info().target; })
      .def("has_cache", [](Self self) { return self.plan().info().cache_count > 0; })
      .def("has_state", [](Self self) { return self.plan().info().state_count > 0; })
      .def("has_native_code", [](Self self) { return self.plan().info().native_code_bytes > 0; })
      .def("hooks", [](Self self) { return endpointsOf(self, RLX_HOOK); })
      .def("infeeds", [](Self self) { return endpointsOf(self, RLX_INFEED); })
      .def("outfeeds", [](Self self) { return endpointsOf(self, RLX_OUTFEED); });
}

void bindSession(nb::module_& module) {
  nb::class_<Threads>(module, "Threads").def(nb::init<int>());
  const auto any = nb::arg().none();
  nb::class_<PythonSession>(module, "Session")
      .def(nb::init<const MappedPlan&, const Threads&, double, int, bool, const nb::dict&,
                    const std::vector<std::string>&, int, const nb::tuple&>(),
           nb::keep_alive<1, 2>())
      .def("try_run", &PythonSession::tryRun, any, any, any, any, any)
      .def("cancel", &PythonSession::cancel, any)
      .def("native_state",
           [](const PythonSession& self) { return static_cast<int>(self.nativeState()); })
      .def("cancel_next", &PythonSession::cancelNext)
      .def("set_seed", &PythonSession::setSeed)
      .def("reset_state", &PythonSession::resetState)
      .def("save_state", &PythonSession::saveState)
      .def("restore_state", &PythonSession::restoreState)
      .def("push", &PythonSession::push)
      .def("close", &PythonSession::close)
      .def("pop", &PythonSession::pop);
}

void bindCache(nb::module_& module) {
  module.attr("MOST_CACHE_BYTES") = cache::kMostBytes;
  module.def("cache_folder", [] { return nb::bytes(cache::defaultFolder().c_str()); });
  module.def("make_room", [](const nb::bytes& folder, uint64_t mostBytes) {
    cache::makeRoom(folder.c_str(), mostBytes);
  });
}

void bindArrays(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray").def_prop_ro("dtype", [](const DeviceArray& self) {
    return numpyType(self.dtype);
  });
  module.def("from_dlpack", fromDlpack);
}

}  // namespace
}  // namespace rlx::python

NB_MODULE(_native, module) {  // NOLINT(readability-identifier-naming)
  using namespace rlx::python;
  // Daemon threads, and forked children, rightly hold sessions to the end.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translateError);
  initializeNumpy();
  InterruptScope::initialize();
  module.def("version", rlx_version);
  module.def("memory_file", memoryFile);
  bindPlan(module);
  bindSession(module);
  bindProfile(module);
  bindCache(module);
  bindArrays(module);
}
