#include "python/bindings/bindings.h"

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind declares it so.
NB_MODULE(_engine, module) {
  using namespace troupe::python;
  nb::set_leak_warnings(false);  // Objects that a program still holds at its exit are no leak.
  module.attr("version") = TROUPE_VERSION;
  translate_errors();
  bind_serving(module);
  bind_model(module);
  bind_graph(module);
  bind_ops(module);
  bind_layers(module);
  bind_training(module);
}
