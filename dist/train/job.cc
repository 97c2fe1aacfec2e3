#include "dist/train/job.h"

#include <utility>

#include "core/config/encoding.h"
#include "core/config/sources.h"

namespace troupe {

Job::Job(config::Document document)
    : model_{.document = std::move(document)},
      train_set_(model_.encoding),
      dev_set_(model_.encoding) {
  const config::Locations& locations = model_.document.locations;
  const config::Sources sources = config::resolve_sources(model_.document);
  model_.encoding = config::make_encoding(model_.document);
  model_.decode = config::make_decode_options(model_.document);
  config::load_subword_models(model_.document, model_.encoding);
  data::build_vocabularies(sources.train, model_.encoding);
  train_set_ = data::Dataset(model_.encoding, sources.train);
  if (train_set_.size() == 0) locations.fail("data.train", "there are no examples to train on");
  model_.network = config::build_network(model_.document, model_.encoding);

  dev_set_ = data::Dataset(model_.encoding, sources.dev.value_or(data::Source()),
                           data::Dataset::Use::kScoring);
  if (sources.dev && dev_set_.size() == 0) {
    locations.fail("data.dev", "the dev set has no examples; `--set data.dev=` trains without one");
  }
  options_ = config::make_train_options(model_.document, *model_.network, train_set_);
}

Job::Job(Model model, const Path& weights, const data::Source& scored)
    : model_(std::move(model)),
      train_set_(model_.encoding),
      dev_set_(model_.encoding, scored, data::Dataset::Use::kScoring),
      options_{.accumulate = model_.document.config.train().accumulate()},
      saved_weights_(std::make_unique<SafetensorsReader>(weights)) {}

}  // namespace troupe
