#include "dist/train/writer.h"

#include <variant>

namespace troupe {

bool Writer::fire() {
  if (!orders.has_message() || !answers.has_credit() || !outcomes.has_credit()) return false;
  const checkpoint::Answer answer = writer_.carry_out(orders.front());
  orders.release();
  if (!std::holds_alternative<std::monostate>(answer)) answers.send(answer);
  if (const auto* outcome = std::get_if<checkpoint::Outcome>(&answer)) {
    outcomes.send(last_outcome_ = *outcome);
  }
  return true;
}

}  // namespace troupe
