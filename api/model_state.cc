#include "api/model_state.h"

#include "api/access.h"
#include "core/base/numbers_from.h"
#include "core/base/suggest.h"
#include "core/model/model_manifest.h"
#include "dist/shard/model_writer.h"
#include "kernels/kernels.h"

namespace troupe::api::detail {
namespace {

template <class Spec>
auto fields_of_spec(Spec& spec) {
  return std::tie(spec.name, spec.shape, spec.dtype, spec.is_table, spec.initializer.kind,
                  spec.initializer.value, spec.frozen, spec.rate_factor);
}

}  // namespace

ModelState::ModelState(std::shared_ptr<WorkerState> worker, const ModelOptions& options)
    : worker_(std::move(worker)),
      seed_(options.seed),
      dtype_(options.precision == Precision::kFloat32 ? DType::kFloat32 : DType::kFloat64),
      plan_{worker_->cluster()} {
  if (options.load.empty()) return;
  loaded_from_ = std::filesystem::absolute(options.load);
  if (worker_->is_server()) return;
  vocabularies_ = read_manifest(options.load).vocabularies;
  saved_.emplace(weights_file(options.load));
}

void ModelState::declare(const std::function<void(ParameterRegistry&)>& declare) {
  // On a copy, so that a failure leaves no parameter without values.
  auto registry = std::make_unique<ParameterRegistry>(*registry_);
  declare(*registry);
  std::vector<ParameterSpec> added;
  for (int parameter = size(); parameter < registry->size(); ++parameter) {
    ParameterSpec& spec = added.emplace_back(registry->spec(parameter));
    check_no_trainer(fmt::format("'{}' cannot be declared", spec.name));
    constexpr Index kMostValues = Index{1} << 44;
    check_at_most("a parameter's rows or width", std::max(spec.rows(), spec.cols()));
    check_at_most("a parameter's values", spec.size(), kMostValues);
    spec.placement = placement_of(spec);
  }
  add(added);
  registry_ = std::move(registry);
}

troupe::Placement ModelState::placement_of(const ParameterSpec& spec) const {
  using enum troupe::Placement;
  const auto [workers, servers] = plan_.cluster;
  const troupe::Placement asked =
      spec.placement.value_or(spec.is_table && servers > 0 ? kServer : kReplicated);
  if (asked == kServer && servers == 0) {
    throw InputError("'{}' is to be on servers, but there are none; add --servers", spec.name);
  }
  return asked == kSharded && workers == 1 ? kReplicated : asked;
}

void ModelState::add(std::span<const ParameterSpec> specs) {
  Inventory inventory = inventory_;
  Plan plan = plan_;
  bool splits = false;
  for (const ParameterSpec& spec : specs) {
    inventory.push_back({spec, spec.is_table});
    plan.placements.push_back(spec.placement.value_or(troupe::Placement::kReplicated));
    plan.residences.push_back(Residence::kDevice);
    splits |= plan.placements.back() != troupe::Placement::kReplicated;
  }
  std::vector<std::shared_ptr<Weights>> weights = weights_;
  const auto make_shares = [&, rank = worker_->rank()] {
    for (int parameter = size(); parameter < std::ssize(inventory); ++parameter) {
      weights.push_back(
          plan.owners(parameter).contains(rank)
              ? first_share(inventory[parameter].spec, plan.share_of(inventory, parameter, rank))
              : nullptr);
    }
  };
  if (splits && !worker_->is_server()) {
    worker_->roll_call().meet({.kind = Call::Kind::kDeclare, .details = describe(inventory)},
                              shared_from_this());
  }
  splits ? worker_->ranks().agree("the first values of a parameter", make_shares) : make_shares();
  inventory_ = std::move(inventory);
  plan_ = std::move(plan);
  weights_ = std::move(weights);
}

std::shared_ptr<Weights> ModelState::first_share(const ParameterSpec& spec, RowRange rows) {
  if (!loaded_from_.empty() && !saved_) saved_.emplace(weights_file(loaded_from_));
  auto share = std::make_shared<Weights>(spec, rows, worker_->device());
  saved_ ? share->load(*saved_, stream()) : share->initialize(seed_, stream());
  return share;
}

Json ModelState::describe(const Inventory& inventory) const {
  Json parameters = Json::array();
  for (const InventoryItem& item : inventory) {
    const troupe::Placement placement = item.spec.placement.value_or(troupe::Placement::kAuto);
    parameters.push_back({{"spec", pack(fields_of_spec(item.spec))}, {"placement", placement}});
  }
  return {{"seed", seed_.bits()},
          {"dtype", dtype_},
          {"parameters", std::move(parameters)},
          {"load", loaded_from_.string()}};
}

ModelOptions ModelState::options_in(const Json& description) {
  const bool is_double = description.at("dtype").get<DType>() == DType::kFloat64;
  return {description.at("seed").get<std::uint64_t>(),
          is_double ? Precision::kFloat64 : Precision::kFloat32,
          description.at("load").get<std::string>()};
}

void ModelState::catch_up(const Json& description) {
  const Json& parameters = description.at("parameters");
  std::vector<ParameterSpec> added(parameters.size() - weights_.size());
  for (std::size_t at = weights_.size(); ParameterSpec & spec : added) {
    unpack(parameters[at].at("spec"), fields_of_spec(spec));
    spec.placement = parameters[at++].at("placement").get<troupe::Placement>();
  }
  add(added);
}

RowRange ModelState::rows_held_by(int rank, int parameter) const {
  return plan_.owners(parameter).contains(rank) ? plan_.share_of(inventory_, parameter, rank)
                                                : RowRange();
}

Tensor ModelState::read_rows(int parameter, std::span<const Index> rows) {
  if (is_split(parameter)) return worker_->roll_call().read(shared_from_this(), parameter, rows);
  Tensor copy(worker_->device(), dtype_, std::ssize(rows), spec(parameter).cols());
  share(parameter).read_rows(rows, copy.view(), stream());
  return copy;
}

ModelState::Whole ModelState::whole(int parameter) {
  if (!is_split(parameter) && share(parameter).scale() == 1) {
    return {share(parameter).values(), share(parameter).version()};
  }
  Copy& copy = copies_[parameter];
  if (copy.generation != generation_) {
    // It stays in its place, since a stream keeps a packed copy for each place that it has seen.
    const Index rows = spec(parameter).rows();
    if (copy.values.view().rows != rows) {
      copy.values = Tensor(worker_->device(), dtype_, rows, spec(parameter).cols());
    }
    if (is_split(parameter)) {
      stream().launch(
          kernels::copy(read_rows(parameter, numbers_from(0, rows)).view(), copy.values.view()));
    } else {
      share(parameter).read_rows(numbers_from(0, rows), copy.values.view(), stream());
    }
    copy.generation = generation_;
    copy.version = new_version();
  }
  return {copy.values.view(), copy.version};
}

std::vector<double> ModelState::values(int parameter) {
  return read_values(stream(),
                     read_rows(parameter, numbers_from(0, spec(parameter).rows())).view());
}

void ModelState::set_values(int parameter, std::span<const double> values) {
  const ParameterSpec& own = spec(parameter);
  check_no_trainer(fmt::format("'{}' cannot be set", own.name));
  if (std::ssize(values) != own.size()) {
    throw InputError("'{}' has {} values, but {} were given", own.name, own.size(), values.size());
  }
  if (is_split(parameter)) {
    worker_->roll_call().meet({.kind = Call::Kind::kSet, .details = parameter}, shared_from_this());
  }
  take_values(parameter, values);
}

void ModelState::take_values(int parameter, std::span<const double> values) {
  const ParameterSpec& own = spec(parameter);
  std::vector<double> received(worker_->is_server() ? own.size() : 0);
  if (plan_.placements[parameter] == troupe::Placement::kServer) {
    comm::Round round;
    for (int server = plan_.cluster.workers; worker_->rank() == 0 && server < plan_.cluster.ranks();
         ++server) {
      round.send(server, values);
    }
    round.receive(0, std::span(received));
    worker_->ranks().run(std::move(round), "the values of a parameter");
    values = received;
  }
  note_change();
  if (!weights_[parameter]) return;
  weights_[parameter] = std::make_shared<Weights>(own, share(parameter).range(), worker_->device());
  weights_[parameter]->initialize(
      [&](Index row, std::vector<double>& rows) {
        std::ranges::copy(values.subspan(row * own.cols(), own.cols()), std::back_inserter(rows));
      },
      stream());
}

std::shared_ptr<void> ModelState::hand_over(std::span<const Loan> shares,
                                            const std::shared_ptr<void>& storage) {
  for (int parameter = 0; parameter < size(); ++parameter) {
    if (!weights_[parameter]) continue;
    Weights* place = std::get<Weights*>(shares[parameter].share);
    *place = std::move(*weights_[parameter]);
    weights_[parameter] = {storage, place};
  }
  note_change();
  std::shared_ptr<void> claim = std::make_shared<bool>();
  trainer_ = claim;
  return claim;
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
    std::erase(lost, spec(parameter).name);
  }
  if (lost.empty()) return;
  throw InputError("{}: saving here would lose '{}', which was loaded from it but never declared",
                   folder.string(), lost.front());
}

void ModelState::save(const Path& folder) {
  worker_->roll_call().meet(
      {.kind = Call::Kind::kSave, .details = {{"model", describe()}, {"folder", folder.string()}}},
      shared_from_this());
  write(folder);
}

void ModelState::write(const Path& folder) {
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
    loans.push_back(weights ? Loan{weights.get(), &stream()} : Loan());
  }
  write_weights({inventory_, {}, plan_, worker_->ranks(), worker_->peers(), stream(), stream()},
                loans, weights_file(folder));
  worker_->ranks().agree(kWhat, [&] {
    if (is_first) replace_file(manifest_file(folder), manifest);
  });
}

}  // namespace troupe::api::detail
