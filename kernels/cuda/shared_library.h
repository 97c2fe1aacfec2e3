#pragma once

#include <dlfcn.h>

#include <string>

namespace troupe::cuda {

/// An optional library of NVIDIA's. It stays loaded.
class SharedLibrary {
 public:
  /// `given` is a user's choice of file, or empty. Without one, a process that is linked with the
  /// library, and so has `symbol`, keeps to that.
  SharedLibrary(const std::string& given, const std::string& usual_file, const char* symbol) {
    if (given.empty() && dlsym(RTLD_DEFAULT, symbol) != nullptr) return;
    handle_ = dlopen((given.empty() ? usual_file : given).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) why_missing_ = dlerror();  // NOLINT(concurrency-mt-unsafe)
  }

  /// Empty if it loaded, and had all that was looked for.
  [[nodiscard]] const std::string& why_missing() const { return why_missing_; }

  template <class Function>
  Function* find(const char* name) {
    void* symbol = why_missing_.empty() ? dlsym(handle_, name) : nullptr;
    if (symbol == nullptr && why_missing_.empty()) why_missing_ = std::string("it lacks ") + name;
    return reinterpret_cast<Function*>(symbol);
  }

 private:
  void* handle_ = RTLD_DEFAULT;
  std::string why_missing_;
};

}  // namespace troupe::cuda

/// In a struct that has a SharedLibrary named `library`: a member that is one of its functions.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a name that is declared.
#define TROUPE_FUNCTION(member, name) decltype(&(name)) member = library.find<decltype(name)>(#name)
