#pragma once

// A model that generates as two graphs, for a search that runs outside them. The start graph's
// outputs have the names and shapes of the step graph's inputs.

#include "core/export/exported_model.h"
#include "core/export/onnx_graph.h"

namespace troupe::onnx {

/// From the sources to a beam of one hypothesis each.
FinishedGraph lower_start(const ExportedModel& model, const StepFunction& step);

/// From a beam to the logits of its next tokens and its next states.
FinishedGraph lower_step(const ExportedModel& model, const StepFunction& step);

}  // namespace troupe::onnx
