#pragma once

namespace rlx::runtime {

/// Loads the shared library `fileName` for good, and returns its export `symbol`. It is sought
/// beside the runtime, then in ../lib, then where the system looks. After null, dlerror() says why.
void* loadModuleEntry(const char* fileName, const char* symbol);

}  // namespace rlx::runtime
