#pragma once

#include <nanobind/nanobind.h>

#include <cstring>
#include <string>

namespace rlx::python {

namespace nb = nanobind;

/// A model's names need not be UTF-8. These two carry such bytes there and back, as os.fsdecode.
inline nb::str decoded(const char* text) {
  const auto size = static_cast<Py_ssize_t>(std::strlen(text));
  PyObject* result = PyUnicode_DecodeUTF8(text, size, "surrogateescape");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

inline std::string encoded(nb::handle name) {
  if (!nb::isinstance<nb::str>(name)) {
    throw nb::type_error(
        (std::string("a name must be a str, and this is ") + nb::repr(name).c_str()).c_str());
  }
  const nb::bytes bytes(name.attr("encode")("utf-8", "surrogateescape"));
  if (std::strlen(bytes.c_str()) != bytes.size()) throw nb::value_error("a name holds a null byte");
  return bytes.c_str();
}

}  // namespace rlx::python
