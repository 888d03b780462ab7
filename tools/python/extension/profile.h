#pragma once

#include <nanobind/nanobind.h>

namespace rlx::python {

/// Adds the class Profile, which records the thunks that sessions run.
void bindProfile(nanobind::module_& module);

}  // namespace rlx::python
