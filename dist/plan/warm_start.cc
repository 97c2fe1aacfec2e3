#include "dist/plan/warm_start.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "core/base/suggest.h"
#include "core/config/configured_model.h"
#include "dist/plan/continued_run.h"

namespace troupe {
namespace {

constexpr Index kRowsBetweenReleases = 1 << 14;

std::string layer_of(const std::string& parameter) {
  return parameter.substr(0, parameter.rfind('.'));
}

/// The fields whose ids number the parameter's rows, or a bias's columns, by where each starts.
/// Only a group of columns has several.
std::map<Index, int> fields_of(const Network& network, int parameter) {
  std::map<Index, int> fields;
  for (const Network::Input& input : network.inputs) {
    if (input.table != parameter || input.crosses) continue;
    for (const Network::Input& part : input.parts()) fields.emplace(part.first_row, part.field);
  }
  for (const auto& head : network.heads) {
    for (const Value leaf : {head->weight, head->bias}) {
      if (leaf && network.parameters.index_of(leaf) == parameter) fields.emplace(0, head->field);
    }
  }
  return fields;
}

auto scaling_of(const data::Field& field) {
  return std::tuple(field.width, field.log, field.standardize, field.quantiles);
}

std::vector<ParameterSpec> parameters_of(const Model& model, const SafetensorsReader& weights) {
  std::vector<ParameterSpec> specs;
  if (!model.network) {
    for (const std::string& name : weights.names()) specs.push_back({name, weights.shape_of(name)});
  }
  for (int index = 0; model.network && index < model.network->parameters.size(); ++index) {
    specs.push_back(model.network->parameters.spec(index));
  }
  return specs;
}

}  // namespace

WarmStart::WarmStart(const config::Train& train)
    : folder_(train.has_continue_from() ? Path(train.continue_from()) / "model"
                                        : Path(train.init_from().model())),
      checkpoint_(train.has_continue_from() ? open_continued_run(train) : nullptr),
      packs_rows_(train.table_dtype() != config::Train::SAME),
      model_(is_regular_file(folder_) ? Model() : Model(load_model(folder_))),
      weights_(model_.network ? weights_file(folder_) : folder_) {
  const config::InitFrom& options = train.init_from();
  std::vector<std::string> layers;
  for (const ParameterSpec& spec : parameters_of(model_, weights_)) {
    layers.push_back(layer_of(spec.name));
    if (std::ranges::count(options.except(), layers.back()) == 0) offered_[spec.name] = spec;
  }
  for (const std::string& layer : options.except()) {
    if (std::ranges::count(layers, layer) > 0) continue;
    throw InputError("{} has no layer '{}' with parameters; {}", folder_.string(), layer,
                     suggest(layer, layers));
  }
}

Path WarmStart::file() const {
  if (checkpoint_) return checkpoint::manifest_file(checkpoint_->folder());
  return model_.network ? weights_file(folder_) : folder_;
}

RunOffset WarmStart::offset() const {
  if (!checkpoint_) return {};
  const checkpoint::RunState& state = checkpoint_->manifest().state;
  return {state.offset.steps + state.step, state.offset.updates + state.updates,
          state.offset.examples + state.totals.examples};
}

Index WarmStart::Growth::new_place(Index old) const {
  for (const auto [first, count] : insertions) {
    if (old >= first) old += count;
  }
  return old;
}

Index WarmStart::Growth::old_place(Index place) const {
  Index earlier = 0;
  for (const auto [first, count] : insertions) {
    if (place < first) break;
    if (place < first + count) return -1;
    earlier += count;
  }
  return place - earlier;
}

std::map<Index, int> WarmStart::old_fields_of(const std::string& parameter) const {
  if (!model_.network) return {};
  return fields_of(*model_.network, model_.network->parameters.index_of(parameter));
}

std::map<std::string, data::Vocabulary> WarmStart::lend_vocabularies(
    data::Encoding& encoding) const {
  std::map<std::string, data::Vocabulary> vocabularies;
  for (const auto& [name, spec] : offered_) {
    for (const auto& [first_row, index] : old_fields_of(name)) {
      const data::Field& field = model_.encoding.fields[index];
      vocabularies[field.vocabulary] = model_.encoding.vocabulary(index);
      if (field.subwords) encoding.set_subwords(field.vocabulary, field.subwords->model());
    }
  }
  return vocabularies;
}

void WarmStart::lend_statistics(data::Encoding& encoding) const {
  if (!model_.network) return;
  for (const data::Field& field : encoding.fields) {
    const std::optional<int> index = model_.encoding.find(field.name);
    if (!index || !field.needs_statistics()) continue;
    const data::Field& old = model_.encoding.fields[*index];
    if (scaling_of(old) != scaling_of(field)) continue;
    encoding.statistics[field.name] = model_.encoding.statistics.at(field.name);
  }
}

void WarmStart::match(const Model& target) {
  std::set<std::string> fresh;
  std::set<std::string> unnamed_rows;
  const ParameterRegistry& parameters = target.network->parameters;
  for (int index = 0; index < parameters.size(); ++index) {
    const ParameterSpec& spec = parameters.spec(index);
    const auto offer = offered_.find(spec.name);
    if (offer == offered_.end()) {
      fresh.insert(layer_of(spec.name));
      continue;
    }
    check_fits(spec, taken_[spec.name] = growth_of(target, index));
    if (checkpoint_) check_continues(target, index);
    if (model_.network) continue;
    offer->second.dtype = spec.dtype;
    static_cast<void>(weights_.tensor({spec.name, spec.dtype, spec.shape}));  // Checks the dtype.
    if (!fields_of(*target.network, index).empty()) unnamed_rows.insert(layer_of(spec.name));
  }
  if (taken_.empty()) {
    throw InputError("no parameter of {} has a name that this model has", folder_.string());
  }
  description_ = fmt::format("{} of the {} parameters {} from {}", taken_.size(), parameters.size(),
                             checkpoint_ ? "go on" : "start",
                             (checkpoint_ ? checkpoint_->folder() : folder_).string());
  if (!fresh.empty()) description_ += fmt::format("; {} start afresh", fmt::join(fresh, ", "));
  for (const data::Field& field : target.encoding.fields) {
    const std::optional<int> old = model_.network ? model_.encoding.find(field.name) : std::nullopt;
    if (!old || scaling_of(model_.encoding.fields[*old]) == scaling_of(field)) continue;
    description_ += format_message(
        "\nwarning: '{}' is scaled differently from what those weights expect", field.name);
  }
  if (unnamed_rows.empty()) return;
  description_ += fmt::format(
      "\nwarning: the file names no tokens, so the rows of {} are taken to be in this run's order",
      fmt::join(unnamed_rows, ", "));
}

Index WarmStart::rows_of(const std::string& parameter) const {
  return taken_.contains(parameter) ? weights_.info_of(parameter).rows() : 0;
}

// A checkpoint has rows as they are stored, with their moments.
void WarmStart::check_continues(const Model& target, int parameter) const {
  const ParameterSpec& spec = target.network->parameters.spec(parameter);
  const int old = model_.network->parameters.index_of(spec.name);
  const bool thaws = spec.frozen != offered_.at(spec.name).frozen;
  if (!thaws &&
      (!packs_rows_ || target.network->is_sparse(parameter) == model_.network->is_sparse(old))) {
    return;
  }
  throw InputError(
      "'{}' is {} in only one of the two runs; train.init_from starts from the model alone",
      spec.name, thaws ? "frozen" : "trained by rows in bfloat16");
}

std::string WarmStart::how_to_leave_out(const std::string& parameter) const {
  if (checkpoint_) return "a layer with a new name starts afresh";
  return fmt::format("`except: [{}]` starts it afresh", layer_of(parameter));
}

void WarmStart::check_fits(const ParameterSpec& spec, const Growth& growth) const {
  const ParameterSpec& old = offered_.at(spec.name);
  std::vector<Index> shape = old.shape;
  for (const auto [first, count] : growth.insertions) {
    if (!shape.empty()) shape.front() += count;
  }
  if (shape == spec.shape && old.admission.has_value() == spec.admission.has_value()) return;
  throw InputError("'{}' is {} in {} and {} here; {}", spec.name, old.shape, folder_.string(),
                   spec.shape, how_to_leave_out(spec.name));
}

WarmStart::Growth WarmStart::growth_of(const Model& target, int parameter) const {
  const std::string& name = target.network->parameters.spec(parameter).name;
  const std::map<Index, int> old_fields = old_fields_of(name);
  const std::map<Index, int> new_fields = fields_of(*target.network, parameter);
  const bool is_keyed = target.network->parameters.spec(parameter).admission.has_value();
  if (old_fields.empty() || new_fields.empty() || is_keyed) return {};
  const auto vocabularies = [](const std::map<Index, int>& fields, const Model& model) {
    std::vector<std::string> names;
    for (const auto& [row, field] : fields) {
      names.push_back(model.encoding.fields[field].vocabulary);
    }
    return names;
  };
  if (std::max(old_fields.size(), new_fields.size()) > 1 &&
      vocabularies(old_fields, model_) != vocabularies(new_fields, target)) {
    throw InputError("'{}' has rows for other columns in {}; {}", name, folder_.string(),
                     how_to_leave_out(name));
  }
  Growth growth;
  for (auto old = old_fields.begin(); const auto& [first_row, new_field] : new_fields) {
    const int old_field = (old++)->second;
    const std::vector<std::string>& before = model_.encoding.vocabulary(old_field).tokens();
    const std::vector<std::string>& now = target.encoding.vocabulary(new_field).tokens();
    if (std::ranges::mismatch(before, now).in1 != before.end()) {
      throw InputError(
          "'{}' has rows for other tokens in {}; give the field '{}' the vocabulary '{}'", name,
          folder_.string(), target.encoding.fields[new_field].name,
          model_.encoding.fields[old_field].vocabulary);
    }
    growth.insertions.push_back(
        {first_row + std::ssize(before), std::ssize(now) - std::ssize(before)});
  }
  return growth;
}

bool WarmStart::initialize(Weights& share, const AppendRow& append_fresh_row,
                           Stream& stream) const {
  const ParameterSpec& spec = share.spec();
  if (!taken_.contains(spec.name)) return false;
  if (checkpoint_) {
    restore(share, append_fresh_row, stream);
    return true;
  }
  const ParameterSpec& old = offered_.at(spec.name);
  SavedTensor saved = weights_.tensor({old.name, old.dtype, old.shape});
  const bool is_bias = spec.shape.size() == 1;
  const Growth rows = is_bias ? Growth() : taken_.at(spec.name);
  const Growth cols = is_bias ? taken_.at(spec.name) : Growth();
  Index rows_read = 0;
  const auto append_row = [&](Index row, std::vector<double>& values) {
    append_fresh_row(row, values);
    const Index old_row = rows.old_place(row);
    if (old_row < 0) return;
    const ConstView stored = saved.read(old_row, 1);
    with_real_type(old.dtype, [&]<class T>() {
      for (Index col = 0; double& value : std::span(values).last(spec.cols())) {
        const Index place = cols.old_place(col++);
        if (place >= 0) value = stored.row<T>(0)[place];
      }
    });
    if (++rows_read % kRowsBetweenReleases == 0) weights_.release_pages();
  };
  share.initialize(append_row, stream);
  return true;
}

void WarmStart::restore(Weights& share, const AppendRow& append_fresh_row, Stream& stream) const {
  const ParameterSpec& spec = share.spec();
  const Growth& growth = taken_.at(spec.name);
  if (offered_.at(spec.name).shape == spec.shape) return checkpoint_->restore(share, stream);

  share.initialize(append_fresh_row, stream, checkpoint_->scale_of(spec.name));
  checkpoint_->replay(spec.name, [&](RowChunk chunk) {
    if (chunk.ids.rows == 0) return;
    std::vector<Index> ids(chunk.ids_as<Index>().begin(), chunk.ids_as<Index>().end());
    std::array<std::vector<std::byte>, 3> wider;
    if (spec.shape.size() > 1) {
      for (Index& id : ids) id = growth.new_place(id);
      chunk.ids.data = std::as_bytes(std::span(ids)).data();
    } else if (share.range().count > 0) {
      // A bias has one row, whose new columns keep what they have now.
      for (std::size_t part = 0; part < wider.size(); ++part) {
        const ConstView now = share.store().parts()[part];
        ConstView& saved = chunk.parts[part];
        if (now.cols != spec.cols() || saved.dtype != now.dtype) continue;
        wider[part].resize(now.bytes());
        stream.download(now, wider[part].data());
        for (Index col = 0, size = size_of(now.dtype); col < saved.cols; ++col) {
          std::copy_n(saved.data + col * size, size, &wider[part].at(growth.new_place(col) * size));
        }
        saved = {wider[part].data(), now.dtype, 1, now.cols, now.cols};
      }
    } else {
      return;
    }
    share.restore(chunk, stream);
  });
}

void WarmStart::initialize(KeyedTable& share, Stream& stream) const {
  if (!taken_.contains(share.spec().name)) return;
  checkpoint_ ? checkpoint_->restore(share, stream) : share.load(weights_, stream);
}

}  // namespace troupe
