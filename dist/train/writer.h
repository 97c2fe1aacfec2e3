#pragma once

#include <memory>

#include "dist/actor/mailbox.h"
#include "dist/train/messages.h"
#include "dist/train/model.h"

namespace troupe {

/// Owns the model's folder. It writes straight from the weights, which their owners lend it.
class Writer final : public actor::Actor {
 public:
  Writer(actor::System& system, int stage, const Model& model, Path folder, Device& device);

  actor::Inbox<Loans> dense{*this};
  actor::Inbox<Loans> tables{*this};

 private:
  bool fire() override;

  const Model& model_;
  Path folder_;
  std::unique_ptr<Stream> stream_;
  bool has_saved_ = false;
};

}  // namespace troupe
