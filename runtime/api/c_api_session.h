#pragma once

#include "runtime/api/c_api.h"
#include "runtime/session/endpoints.h"
#include "runtime/session/session.h"
#include "runtime/session/state.h"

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
