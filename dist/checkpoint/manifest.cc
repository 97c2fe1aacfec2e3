#include "dist/checkpoint/manifest.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "core/base/checksum.h"
#include "core/base/error.h"
#include "core/base/parse.h"
#include "dist/checkpoint/checkpoint.pb.h"

namespace troupe::checkpoint {
namespace {

namespace pb = google::protobuf;

constexpr std::string_view kSignature = "# troupe-checkpoint ";

/// Without one, the parser writes to standard error.
struct Complaints final : pb::io::ErrorCollector {
  void AddError(int /*line*/, int /*column*/, const std::string& message) override {
    if (first.empty()) first = message;
  }

  std::string first;
};

std::string_view checked_body(std::string_view text) {
  const std::size_t line_end = text.find('\n');
  if (!text.starts_with(kSignature) || line_end == std::string_view::npos) {
    throw InputError("it is not a checkpoint's manifest, or is cut short");
  }
  const std::string_view rest = text.substr(kSignature.size());
  const int version = parse<int>(rest.substr(0, rest.find(' '))).value_or(0);
  if (version > kFormatVersion) {
    throw InputError("it has format version {}, and this Troupe reads up to {}", version,
                     kFormatVersion);
  }
  const std::string_view body = text.substr(line_end + 1);
  if (version < 1 || sign(body, version) != text) {
    throw InputError("its checksum is wrong: it was cut short or altered");
  }
  return body;
}

Fingerprint fingerprint_of(const stored::Fingerprint& saved) {
  return {saved.bytes(), saved.checksum()};
}

stored::Fingerprint to_stored(Fingerprint fingerprint) {
  stored::Fingerprint saved;
  saved.set_bytes(fingerprint.bytes);
  saved.set_checksum(fingerprint.checksum);
  return saved;
}

RunState state_of(const stored::Manifest& saved) {
  const stored::Totals& totals = saved.totals();
  const stored::EarlyStopping& stopping = saved.early_stopping();
  RunState state{saved.step(),
                 saved.updates(),
                 saved.skipped_in_a_row(),
                 {totals.examples(), totals.tokens(), totals.seconds(), totals.skipped_steps(),
                  totals.max_staleness(), totals.last_loss()},
                 {stopping.has_best() ? std::optional(stopping.best()) : std::nullopt,
                  stopping.loss_of_best(), stopping.since_best()}};
  state.offset = {saved.offset().steps(), saved.offset().updates(), saved.offset().examples()};
  if (saved.has_base() && saved.base().step() >= state.step) {
    throw InputError("it builds on a checkpoint that is not an earlier one");
  }
  if (state.updates < 0 || state.skipped_in_a_row < 0 || state.updates > state.step) {
    throw InputError("its counts of steps do not fit together");
  }
  if (!saved.has_saved_model()) return state;
  SavedModel& model = state.saved_model.emplace(saved.saved_model().step());
  model.weights = fingerprint_of(saved.saved_model().weights());
  for (const auto& metric : saved.saved_model().dev()) {
    model.dev.emplace_back(metric.name(), metric.value());
  }
  return state;
}

stored::Manifest to_stored(const RunState& state) {
  stored::Manifest saved;
  saved.set_step(state.step);
  saved.set_updates(state.updates);
  saved.set_skipped_in_a_row(state.skipped_in_a_row);

  if (state.offset != RunOffset()) {
    saved.mutable_offset()->set_steps(state.offset.steps);
    saved.mutable_offset()->set_updates(state.offset.updates);
    saved.mutable_offset()->set_examples(state.offset.examples);
  }
  stored::Totals& totals = *saved.mutable_totals();
  totals.set_examples(state.totals.examples);
  totals.set_tokens(state.totals.tokens);
  totals.set_seconds(state.totals.seconds);
  totals.set_skipped_steps(state.totals.skipped_steps);
  totals.set_max_staleness(state.totals.max_staleness);
  totals.set_last_loss(state.totals.last_loss);

  stored::EarlyStopping& stopping = *saved.mutable_early_stopping();
  if (state.early_stopping.best) stopping.set_best(*state.early_stopping.best);
  stopping.set_loss_of_best(state.early_stopping.loss_of_best);
  stopping.set_since_best(state.early_stopping.since_best);

  if (!state.saved_model) return saved;
  saved.mutable_saved_model()->set_step(state.saved_model->step);
  *saved.mutable_saved_model()->mutable_weights() = to_stored(state.saved_model->weights);
  for (const auto& [name, value] : state.saved_model->dev) {
    auto& metric = *saved.mutable_saved_model()->add_dev();
    metric.set_name(name);
    metric.set_value(value);
  }
  return saved;
}

}  // namespace

std::string sign(std::string_view body, int version) {
  return fmt::format("{}{} {:016x}\n{}", kSignature, version,
                     checksum_of(std::as_bytes(std::span(body))), body);
}

Base Base::of(Index step, std::span<const Fingerprint> parts) {
  return {step, checksum_of(std::as_bytes(parts))};
}

Manifest Manifest::parse(std::string_view text) {
  stored::Manifest saved;
  Complaints complaints;
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaints);
  if (!parser.ParseFromString(std::string(checked_body(text)), &saved)) {
    throw InputError("it is malformed: {}", complaints.first);
  }
  Manifest manifest{state_of(saved)};
  for (const auto& entry : saved.identity()) manifest.identity[entry.key()] = entry.value();
  for (const auto& part : saved.parts()) manifest.parts.push_back(fingerprint_of(part));
  if (saved.has_base()) manifest.base = {saved.base().step(), saved.base().digest()};
  return manifest;
}

std::string Manifest::to_text() const {
  stored::Manifest saved = to_stored(state);
  for (const auto& [name, value] : identity) {
    stored::Entry& entry = *saved.add_identity();
    entry.set_key(name);
    entry.set_value(value);
  }
  for (const Fingerprint part : parts) *saved.add_parts() = to_stored(part);
  if (base) {
    saved.mutable_base()->set_step(base->step);
    saved.mutable_base()->set_digest(base->digest);
  }
  std::string body;
  pb::TextFormat::PrintToString(saved, &body);
  return sign(body, saved.has_base() || saved.has_offset() ? 2 : 1);
}

}  // namespace troupe::checkpoint
