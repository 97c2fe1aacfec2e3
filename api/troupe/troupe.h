#pragma once

// Troupe's C++ API, and the only header to include. The manual is docs/api.md. Whatever goes wrong
// is thrown as a std::runtime_error whose message is fit to show to a user.

#include <troupe/cells.h>
#include <troupe/custom_op.h>
#include <troupe/graph.h>
#include <troupe/model.h>
#include <troupe/ops.h>
#include <troupe/predictor.h>
#include <troupe/pretrained.h>
#include <troupe/structured.h>
#include <troupe/text.h>
#include <troupe/trainer.h>
#include <troupe/transformer.h>
#include <troupe/worker.h>

namespace troupe {
// Its own namespace keeps the API apart from the library's inner classes of the same names.
using namespace api;
}  // namespace troupe
