#pragma once

// While Python exits, it unwinds any daemon thread that wants the GIL, and that aborts the process
// if the thread is inside C++. Such a thread waits for the end here, as Python 3.14 has it do.

#include <cxxabi.h>
#include <unistd.h>

#include "python/bindings/bindings.h"

namespace troupe::python {

/// `body` is one call of Python's C API.
auto or_wait_for_exit(const auto& body) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    while (true) ::pause();
  }
}

class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    or_wait_for_exit([this] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_;
};

/// Calls a function of the user's.
nb::object call(nb::handle function, auto&&... arguments) {
  const nb::tuple all = nb::make_tuple(std::forward<decltype(arguments)>(arguments)...);
  PyObject* result =
      or_wait_for_exit([&] { return PyObject_CallObject(function.ptr(), all.ptr()); });
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

}  // namespace troupe::python
