#include "api/model_state.h"

#include <numeric>

#include "api/replication.h"
#include "core/base/suggest.h"
#include "core/model/model_manifest.h"
#include "dist/shard/model_writer.h"

namespace troupe::api::detail {

std::vector<Index> count_up(Index count, Index first) {
  std::vector<Index> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

ModelState::ModelState(std::shared_ptr<WorkerState> worker, const ModelOptions& options)
    : worker_(std::move(worker)),
      seed_(options.seed),
      dtype_(options.precision == Precision::kFloat32 ? DType::kFloat32 : DType::kFloat64) {
  if (options.load.empty()) return;
  vocabularies_ = read_manifest(options.load).vocabularies;
  saved_.emplace(weights_file(options.load));
  loaded_from_ = std::filesystem::absolute(options.load);
}

void ModelState::declare(const std::function<void(ParameterRegistry&)>& declare) {
  // On a copy, so that a failure leaves no parameter without values.
  auto registry = std::make_unique<ParameterRegistry>(*registry_);
  declare(*registry);
  std::vector<std::shared_ptr<Weights>> added;
  for (int parameter = size(); parameter < registry->size(); ++parameter) {
    const ParameterSpec& spec = registry->spec(parameter);
    check_no_trainer(fmt::format("'{}' cannot be declared", spec.name));
    auto weights = std::make_shared<Weights>(spec, RowRange::all(spec.rows()), worker_->device());
    saved_ ? weights->load(*saved_, stream()) : weights->initialize(seed_, stream());
    added.push_back(std::move(weights));
  }
  weights_.insert(weights_.end(), added.begin(), added.end());
  registry_ = std::move(registry);
}

Tensor ModelState::read_rows(int parameter, std::span<const Index> rows) const {
  Tensor copy(worker_->device(), dtype_, std::ssize(rows), registry().spec(parameter).cols());
  weights(parameter).read_rows(rows, copy.view(), stream());
  return copy;
}

ModelState::Whole ModelState::whole(int parameter) {
  const Weights& own = weights(parameter);
  if (own.scale() == 1) return {own.values(), own.version()};
  Copy& copy = copies_[parameter];
  if (std::exchange(copy.of_version, own.version()) != own.version()) {
    // It stays in its place, since a stream keeps a packed copy for each place that it has seen.
    const ParameterSpec& spec = own.spec();
    if (copy.values.view().rows != spec.rows()) {
      copy.values = Tensor(worker_->device(), dtype_, spec.rows(), spec.cols());
    }
    own.read_rows(count_up(spec.rows()), copy.values.view(), stream());
  }
  return {copy.values.view(), own.version()};
}

std::vector<double> ModelState::values(int parameter) const {
  return read_values(stream(),
                     read_rows(parameter, count_up(registry().spec(parameter).rows())).view());
}

void ModelState::set_values(int parameter, std::span<const double> values) {
  const ParameterSpec& spec = registry().spec(parameter);
  check_no_trainer(fmt::format("'{}' cannot be set", spec.name));
  if (std::ssize(values) != spec.size()) {
    throw InputError("'{}' has {} values, but {} were given", spec.name, spec.size(),
                     values.size());
  }
  weights_[parameter] =
      std::make_shared<Weights>(spec, RowRange::all(spec.rows()), worker_->device());
  weights_[parameter]->initialize(
      [&](Index row, std::vector<double>& piece) {
        std::ranges::copy(values.subspan(row * spec.cols(), spec.cols()),
                          std::back_inserter(piece));
      },
      stream());
  note_change();
}

void ModelState::hand_over(int parameter, std::shared_ptr<Weights> share,
                           std::weak_ptr<void> trainer) {
  *share = std::move(*weights_[parameter]);
  weights_[parameter] = std::move(share);
  trainer_ = std::move(trainer);
  note_change();
}

void ModelState::check_no_trainer(std::string_view action) const {
  if (!trainer_.expired()) throw InputError("{} while the model has a Trainer", action);
}

data::Vocabulary& ModelState::vocabulary(const std::string& name) {
  check_storable(name, "a name");
  if (saved_ && !vocabularies_.contains(name)) {
    throw InputError("the loaded model has no vocabulary '{}'; {}", name,
                     suggest_key(name, vocabularies_));
  }
  return vocabularies_[name];
}

void ModelState::check_nothing_is_lost(const Path& folder) const {
  if (!std::filesystem::exists(weights_file(folder))) return;
  if (!std::filesystem::exists(manifest_file(folder))) {
    throw InputError("{} is in the way, and is no part of a model", weights_file(folder).string());
  }
  std::error_code is_gone;
  if (!saved_ || !std::filesystem::equivalent(folder, loaded_from_, is_gone)) return;
  std::vector<std::string> lost = saved_->names();
  for (int parameter = 0; parameter < size(); ++parameter) {
    std::erase(lost, registry().spec(parameter).name);
  }
  if (lost.empty()) return;
  throw InputError("{}: saving here would lose '{}', which was loaded from it but never declared",
                   folder.string(), lost.front());
}

void ModelState::save(const Path& folder) const {
  constexpr std::string_view kWhat = "the saving of the model";
  const bool is_first = worker_->rank() == 0;
  std::string manifest;
  worker_->ranks().agree(kWhat, [&] {
    if (!is_first) return;
    if (folder.empty()) throw InputError("a model needs a folder to be saved in");
    if (revalidate(manifest_file(folder)) && read_manifest(folder).has_config) {
      throw InputError("{}: the folder holds a model that was trained from a config",
                       folder.string());
    }
    check_nothing_is_lost(folder);
    manifest = ModelManifest{.vocabularies = vocabularies_}.to_text();
    // Or a kill before the end would leave weights that are in the way of the next attempt.
    if (std::filesystem::exists(weights_file(folder))) return;
    make_folder(folder);
    replace_file(manifest_file(folder), manifest);
  });
  std::vector<Loan> loans;
  for (const std::shared_ptr<Weights>& weights : weights_) {
    loans.push_back({weights.get(), &stream()});
  }
  write_weights(Replication(registry(), *worker_).context, loans, weights_file(folder));
  worker_->ranks().agree(kWhat, [&] {
    if (is_first) replace_file(manifest_file(folder), manifest);
  });
}

}  // namespace troupe::api::detail
