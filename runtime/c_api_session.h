#pragma once

#include "runtime/c_api.h"
#include "runtime/endpoints.h"
#include "runtime/session.h"
#include "runtime/state.h"

// NOLINTNEXTLINE(readability-identifier-naming): named by the C API.
struct rlx_session {
  rlx_session(const std::shared_ptr<const rlx::runtime::Plan>& source,
              const rlx::runtime::Session::Options& options)
      : plan(*source), session(source, options), state(plan, session) {}

  const rlx::runtime::Plan& plan;
  rlx::runtime::Session session;
  rlx::runtime::State state;
  bool owesState = false;  ///< A run was enqueued, and its outputs are not yet the state.
};
