#include "api/server.h"

#include <map>

#include "api/trainer_state.h"

namespace troupe::api::detail {
namespace {

class Server {
 public:
  explicit Server(std::shared_ptr<WorkerState> state) : state_(std::move(state)) {}

  void carry_out(const Call& call) {
    std::erase_if(trainers_, [&](const auto& entry) { return !models().contains(entry.first); });
    switch (call.kind) {
      case Call::Kind::kDeclare:
        model_of(call, call.details);
        return;
      case Call::Kind::kSet:
        return models().at(call.model)->take_values(call.details.get<int>(), {});
      case Call::Kind::kSave:
        return model_of(call, call.details.at("model"))
            ->write(call.details.at("folder").get<std::string>());
      case Call::Kind::kTrain:
        trainers_.erase(call.model);
        trainers_.try_emplace(call.model, model_of(call, call.details.at("model")),
                              TrainerSettings::from_json(call.details.at("settings")));
        return;
      case Call::Kind::kStep:
        return take_step(trainers_.at(call.model), call.number);
      case Call::Kind::kCheckpoint:
        return trainers_.at(call.model).write_checkpoint();
      case Call::Kind::kRead:
      case Call::Kind::kSum:
      case Call::Kind::kEnd:
        return;
    }
  }

 private:
  std::map<int, std::shared_ptr<ModelState>>& models() { return state_->roll_call().models(); }

  /// With all the parameters that the workers' model has by now.
  std::shared_ptr<ModelState> model_of(const Call& call, const Json& description) {
    std::shared_ptr<ModelState>& model = models()[call.model];
    if (!model) model = std::make_shared<ModelState>(state_, ModelState::options_in(description));
    model->catch_up(description);
    return model;
  }

  static void take_step(TrainerState& trainer, double rate) {
    StepPasses none(*trainer.model());
    trainer.take_step(none, rate);
    trainer.follow_votes();
  }

  std::shared_ptr<WorkerState> state_;
  std::map<int, TrainerState> trainers_;  ///< By the model's number.
};

}  // namespace

void serve(const std::shared_ptr<WorkerState>& server) {
  Server own(server);
  while (true) {
    const Call call = server->roll_call().next();
    if (call.kind == Call::Kind::kEnd) return;
    try {
      own.carry_out(call);
    } catch (const comm::SharedError&) {
      continue;  // The workers have it too, and their program decides whether the job goes on.
    }
  }
}

}  // namespace troupe::api::detail
