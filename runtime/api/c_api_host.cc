// The C API: hooks, streams and state.
#include "runtime/api/c_api_session.h"

using namespace rlx::runtime;
using rlx::fb::EndpointKind;

rlx_status rlx_plan_endpoint(const rlx_plan* plan, size_t index, rlx_endpoint_info* info) {
  return guarded([&] {
    const auto* endpoints = given(plan, "plan").plan->root().endpoints();
    requireBelow(index, flatbuffers::VectorLength(endpoints));
    const rlx::fb::Endpoint& endpoint = *endpoints->Get(index);
    handOut(
        {.name = endpoint.name()->c_str(), .kind = static_cast<rlx_endpoint_kind>(endpoint.kind())},
        info);
  });
}

rlx_status rlx_session_set_hook(rlx_session* session, const char* name, rlx_hook hook, void* user) {
  return guarded([&] {
    given(session, "session").aloneOrInCallback([&] {
      session->session.endpoints().setHook(name, hook, user);
    });
  });
}

rlx_status rlx_session_push(rlx_session* session, const char* name, const rlx_tensor* chunk,
                            double timeout_seconds) {
  return guarded([&] {
    Endpoints& endpoints = given(session, "session").session.endpoints();
    endpoints.push(&given(name, "name"), given(chunk, "chunk"), timeout_seconds);
  });
}

rlx_status rlx_session_close(rlx_session* session, const char* name) {
  return guarded([&] {
    Endpoints& endpoints = given(session, "session").session.endpoints();
    endpoints.find(&given(name, "name"), EndpointKind::Infeed).queue->close();
  });
}

rlx_status rlx_session_pop(rlx_session* session, const char* name, rlx_tensor* chunk,
                           double timeout_seconds) {
  return guarded([&] {
    rlx_tensor& popped = given(chunk, "chunk");
    Endpoints& endpoints = given(session, "session").session.endpoints();
    popped =
        endpoints.find(&given(name, "name"), EndpointKind::Outfeed).queue->pop(timeout_seconds);
  });
}

void rlx_session_reset_state(rlx_session* session) {
  if (session == nullptr) return;
  session->aloneOrLater([=] {
    session->owesState = false;
    session->state.reset();
  });
}

rlx_status rlx_session_save_state(const rlx_session* session, void* bytes, size_t capacity,
                                  size_t* size) {
  return guarded([&] {
    // What callers can see of the session doesn't change.
    auto& handle = const_cast<rlx_session&>(given(session, "session"));
    std::vector<std::byte> saved;
    handle.aloneOrInCallback([&] {
      handle.settleState();
      saved = handle.state.save();
    });
    given(size, "size") = saved.size();
    if (bytes == nullptr) return;
    if (capacity < saved.size()) {
      fail(RLX_OUT_OF_MEMORY, "the state needs %zu bytes, but was given %zu", saved.size(),
           capacity);
    }
    std::memcpy(bytes, saved.data(), saved.size());
  });
}

rlx_status rlx_session_restore_state(rlx_session* session, const void* bytes, size_t size) {
  return guarded([&] {
    given(session, "session").alone([&] {
      session->settleState();
      session->state.restore({&given(static_cast<const std::byte*>(bytes), "bytes"), size});
    });
  });
}
