#include "dist/plan/job.h"

#include <utility>

#include "core/config/configured_model.h"
#include "core/config/decode_options.h"
#include "core/config/encoding.h"
#include "core/config/model_spec.h"
#include "core/config/sources.h"
#include "core/data/encode/cached_dataset.h"
#include "core/data/encode/catalog.h"
#include "core/model/length_limits.h"

namespace troupe {
namespace {

Inventory inventory_of(const Network& network) {
  Inventory inventory;
  for (int index = 0; index < network.parameters.size(); ++index) {
    inventory.push_back(
        {network.parameters.spec(index), network.is_sparse(index), network.is_searched[index]});
  }
  return inventory;
}

}  // namespace

Job::Job(config::Document document, const data::PreparationOptions& preparation)
    : document_(std::make_unique<config::Document>(std::move(document))),
      train_set_(model_.encoding),
      dev_set_(model_.encoding) {
  const Locations& locations = document_->locations;
  const config::Sources sources = config::resolve_sources(*document_);
  config::EncoderFolders encoders = config::resolve_encoders(*document_);
  model_.encoding = config::make_encoding(*document_);
  model_.decode = config::make_decode_options(*document_);
  config::load_subword_models(*document_, model_.encoding);
  data::GivenTokens given{.added = config::resolve_vectors(*document_, model_.encoding)};
  const config::Train& train = document_->config.train();
  const std::string start_key =
      train.has_continue_from() ? "train.continue_from" : "train.init_from";
  if (train.has_init_from() || train.has_continue_from()) {
    locations.blame(start_key, [&] {
      warm_start_ = std::make_unique<WarmStart>(train);
      given.inherited = warm_start_->lend_vocabularies(model_.encoding);
    });
  }
  config::give_word_pieces(*document_, encoders, given.inherited, model_.encoding);
  const data::Cache cache = config::cache_of(document_->config);
  train_set_ = data::load_training_set(sources.train, model_.encoding, given, cache, preparation);
  if (train_set_.size() == 0) locations.fail("data.train", "there are no examples to train on");
  if (warm_start_) warm_start_->lend_statistics(model_.encoding);
  data::make_catalog(model_.encoding);
  model_.network = config::build_network(*document_, model_.encoding);
  if (!document_->config.train().has_window()) limit_lengths(*model_.network, model_.encoding);
  check_lengths(train_set_, sources.train);
  inventory_ = inventory_of(*model_.network);
  if (warm_start_) locations.blame(start_key, [&] { warm_start_->match(model_); });
  pretrained_ = config::Pretrained(*document_, model_.encoding, model_.network->parameters,
                                   std::move(encoders));

  dev_set_ = data::load_scored_set(sources.dev.value_or(data::Source()), model_.encoding, cache,
                                   preparation);
  if (sources.dev) check_lengths(dev_set_, *sources.dev);
  if (sources.dev && dev_set_.size() == 0) {
    locations.fail("data.dev", "the dev set has no examples; `--set data.dev=` trains without one");
  }
  options_ = config::make_train_options(*document_, *model_.network, train_set_);
  if (warm_start_) options_.offset = warm_start_->offset();
  options_.batches.first_number = options_.offset.examples;
}

Job::Job(ConfiguredModel model, const Path& weights, const data::Source& scored,
         const data::PreparationOptions& preparation)
    : document_(std::make_unique<config::Document>(std::move(model.document))),
      model_(static_cast<Model&&>(model)),
      train_set_(model_.encoding),
      dev_set_(data::load_scored_set(scored, model_.encoding, config::cache_of(document_->config),
                                     preparation)),
      inventory_(inventory_of(*model_.network)),
      options_(config::make_scoring_options(*document_)),
      saved_weights_(std::make_unique<SafetensorsReader>(weights)) {
  check_lengths(dev_set_, scored);
}

Job::~Job() = default;

Seconds Job::timeout() const { return Seconds(document_->config.cluster().timeout_s()); }

void Job::give_start(Weights& share, Stream& stream) const {
  const ParameterSpec& spec = share.spec();
  const FirstValues first_values(spec, options_.seed);
  const auto append_row = [&](Index row, std::vector<double>& values) {
    first_values.append_row(row, values);
    pretrained_.fill(spec.name, row, std::span(values).last(spec.cols()));
  };
  if (warm_start_ && warm_start_->initialize(share, append_row, stream)) return;
  pretrained_.has(spec.name) ? share.initialize(append_row, stream)
                             : share.initialize(options_.seed, stream);
}

void Job::give_start(KeyedTable& share, Stream& stream) const {
  share.initialize(options_.seed, stream);
  if (warm_start_) warm_start_->initialize(share, stream);
}

Facts Job::data_facts() const {
  const auto describe = [](const data::Dataset& dataset) {
    return fmt::format("{} examples with the hash {:016x}", dataset.size(), dataset.digest());
  };
  Facts facts{{"the training data", describe(train_set_)}, {"the scored data", describe(dev_set_)}};
  if (options_.offset != RunOffset()) {
    facts["the number of steps in the runs before"] = std::to_string(options_.offset.steps);
  }
  return facts;
}

}  // namespace troupe
