// The C++ library's last words before an abort name the exception's type, and would bring 45 KB of
// demangler into librlx.so for that. With this in its place they give the mangled name.
#include <cstddef>

// NOLINTNEXTLINE(readability-identifier-naming): the name is the ABI's.
extern "C" char* __cxa_demangle(const char* /*mangled*/, char* /*buffer*/, size_t* /*length*/,
                                int* status) {
  if (status != nullptr) *status = -1;
  return nullptr;
}
