// Runs model.plan, made from relay.onnxtxt, with a custom call, a hook and two streams.
#include <cstdio>
#include <rlx/rlx.hpp>

void twice(const rlx::Call& call) {
  const rlx::TensorView x = call.input(0);
  float* y = call.result(0).as<float>();
  for (size_t i = 0; i < x.size(); ++i) y[i] = 2 * x.as<float>()[i];
}

int main() {
  rlx::SessionOptions options;
  options.customCalls.push_back({"twice", twice});
  rlx::Session session(rlx::Plan::load("model.plan"), options);
  session.setHook("watch", [](std::string_view, const rlx::TensorView& tensor) {
    return tensor.as<float>()[0] > 5 ? rlx::HookResult::Stop : rlx::HookResult::GoOn;
  });

  const int64_t most = 10;
  session.setInput("most", &most, {});
  const float chunks[][2] = {{1, 2}, {3, 4}, {5, 6}};
  for (const float* chunk : chunks) session.push("in", chunk, {2});
  session.close("in");
  session.run();
  while (const auto chunk = session.pop("out")) std::printf("%g\n", chunk->as<float>()[0]);  // 2, 6
}
