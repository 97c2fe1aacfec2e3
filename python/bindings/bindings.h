#pragma once

// The parts of the module troupe._engine. The Python files beside it give its public names.

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

namespace troupe::python {

namespace nb = nanobind;
using namespace nb::literals;

/// Turns the engine's exceptions into troupe.Error, which then names the caller's file and line.
void translate_errors();
/// Raises troupe.Error with this very message.
[[noreturn]] void raise_error(std::string_view message);

void bind_serving(nb::module_& module);

// troupe.nn. It is the C++ API, and keeps the GIL, as only one thread at a time may use a worker.
void bind_model(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_ops(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace troupe::python
