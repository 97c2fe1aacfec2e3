#include "python/bindings/loaded_model.h"

#include <unistd.h>

#include <set>
#include <sstream>

#include "dist/comm/thread_transport.h"
#include "dist/train/trainer.h"
#include "kernels/cpu/cpu_device.h"

namespace troupe::python {
namespace {

void as_lone_rank(const std::function<void(comm::Communicator&)>& body) {
  comm::run_on_threads(1, [&](comm::Transport& transport) {
    comm::Communicator ranks(transport);
    body(ranks);
  });
}

/// The names of the format's columns that a value is computed from.
std::set<std::string> columns_behind(Value value, const Model& model) {
  const std::vector<data::Column> columns = model.encoding.format->columns();
  const Graph& graph = model.network->graph;
  const std::vector<bool> is_needed = graph.ancestors(std::array{value});
  std::set<std::string> names;
  for (const Network::Input& input : model.network->inputs) {
    if (!is_needed[graph.producer(input.leaf.id())]) continue;
    for (const Network::Input& part : input.parts()) {
      const data::Field& field = model.encoding.fields[part.field];
      names.insert(columns[field.column].name);
      if (field.encoder && field.encoder->second_column) {
        names.insert(columns[*field.encoder->second_column].name);
      }
    }
  }
  return names;
}

}  // namespace

LoadedModel::LoadedModel(const Path& folder, std::vector<std::string> settings,
                         DeviceRequest::Kind device, int threads)
    : settings_(std::move(settings)),
      model_(load_model(folder, settings_)),
      weights_(std::make_shared<SafetensorsReader>(weights_file(folder))),
      threads_(threads),
      host_(make_cpu_device(threads)),
      owner_of_gpu_(::getpid()) {
  model_.encoding.format->keep_joined_tables();
  as_lone_rank([&](comm::Communicator& ranks) {
    gpu_ = choose_device({.kind = device, .predicts_with = folder}, ranks).gpu;
  });
  // Damaged weights should show now, and not at the first request.
  idle_[""].push_back(std::make_unique<Inference>(model_, weights_, Runner::Purpose::kPredict,
                                                  gpu_ ? *gpu_ : *host_));
}

LoadedModel::~LoadedModel() { leave_inherited_gpu(); }

std::vector<data::TableColumn> LoadedModel::columns_for(const std::string& layer) const {
  const data::Format& format = *model_.encoding.format;
  std::vector<data::TableColumn> columns = format.columns_to_predict(wanted_column(model_));
  if (layer.empty()) return columns;
  const Value value = model_.network->layer_output(layer);
  // In the other formats, columns go together.
  if (model_.document.config.data().format() != config::Data::TABLE) return columns;
  const std::set<std::string> needed = columns_behind(value, model_);
  std::erase_if(columns, [&](const data::TableColumn& one) { return !needed.contains(one.name); });
  return columns;
}

std::map<std::string, std::string> LoadedModel::constants_for(const std::string& layer) const {
  std::map<std::string, std::string> constants;
  if (layer.empty()) return constants;
  for (const data::TableColumn& column : columns_for("")) {
    constants[data::lowercase(column.heading())] =
        column.type == data::ColumnType::kNumber ? data::kPlaceholder : "";
  }
  for (const data::TableColumn& column : columns_for(layer)) {
    constants.erase(data::lowercase(column.heading()));
  }
  return constants;
}

void LoadedModel::leave_inherited_gpu() {
  if (!gpu_ || owner_of_gpu_ == ::getpid()) return;
  for (auto& [layer, inferences] : idle_) {
    for (std::unique_ptr<Inference>& inference : inferences) std::ignore = inference.release();
  }
  idle_.clear();
  std::ignore = gpu_.release();
}

LoadedModel::Lease LoadedModel::borrow(const std::string& layer) {
  leave_inherited_gpu();
  Lease lease{layer};
  if (const auto found = idle_.find(layer); found != idle_.end() && !found->second.empty()) {
    lease.inference = std::move(found->second.back());
    found->second.pop_back();
  }
  return lease;
}

void LoadedModel::give_back(Lease lease) {
  if (lease.inference) idle_[lease.layer].push_back(std::move(lease.inference));
}

data::Warnings LoadedModel::predict(Lease& lease, const PredictOptions& options,
                                    const std::function<data::Warnings(Predictor&)>& read) {
  if (!lease.inference) {
    lease.inference =
        std::make_unique<Inference>(model_, weights_, Runner::Purpose::kPredict,
                                    gpu_ ? *gpu_ : *host_, options.only_value(*model_.network));
  }
  Predictor predictor(model_, *lease.inference, options);
  data::Warnings warnings = read(predictor);
  std::ranges::move(predictor.warnings(), std::back_inserter(warnings));
  return warnings;
}

std::pair<std::string, std::string> LoadedModel::evaluate(const Path& folder,
                                                          const std::vector<std::string>& files,
                                                          const std::string& cache,
                                                          bool by_class) const {
  EvalRequest request{folder, settings_, files, by_class};
  if (!cache.empty()) request.settings.push_back("data.cache=" + cache);
  std::ostringstream warnings;
  Console console(warnings);
  Requests requests;
  std::string metrics;
  as_lone_rank([&](comm::Communicator& ranks) {
    Device& device = gpu_ && owner_of_gpu_ == ::getpid() ? *gpu_ : *host_;
    metrics = troupe::evaluate(
        request, {ranks, device, *host_, console, requests, "", nullptr, {threads_, threads_}});
  });
  return {metrics, warnings.str()};
}

}  // namespace troupe::python
