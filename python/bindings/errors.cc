#include "core/base/error.h"
#include "python/bindings/bindings.h"

namespace troupe::python {
namespace {

void set_error(std::string_view message) {
  const nb::object type = nb::module_::import_("troupe._errors").attr("Error");
  PyErr_SetObject(type.ptr(), nb::cast(readable(message)).ptr());
}

/// Under a launcher only the message of a rank's error is shown, and not its traceback.
std::string line_of_caller() {
  PyFrameObject* frame = PyEval_GetFrame();
  if (frame == nullptr) return "";
  const nb::object code = nb::handle(reinterpret_cast<PyObject*>(frame)).attr("f_code");
  return fmt::format("{}:{}: ", nb::cast<std::filesystem::path>(code.attr("co_filename")).string(),
                     PyFrame_GetLineNumber(frame));
}

}  // namespace

void raise_error(std::string_view message) {
  set_error(message);
  nb::raise_python_error();
}

void translate_errors() {
  nb::register_exception_translator([](const std::exception_ptr& failure, void* /*payload*/) {
    try {
      std::rethrow_exception(failure);
    } catch (const std::bad_alloc&) {
      PyErr_NoMemory();
    } catch (const std::length_error&) {
      PyErr_NoMemory();
    } catch (const std::exception& error) {
      set_error(line_of_caller() + error.what());
    }
  });
}

}  // namespace troupe::python
