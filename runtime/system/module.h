#pragma once

namespace rlx::runtime {

/// Loads the shared library `fileName` for good, and returns its export `symbol`. It is sought
/// beside the file that holds the runtime, in ../lib and lib from there, and then where the system
/// looks. After null, dlerror() says why.
void* loadModuleEntry(const char* fileName, const char* symbol);

}  // namespace rlx::runtime
