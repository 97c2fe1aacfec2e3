#include "core/model/predictor.h"

#include "core/base/numbers_from.h"
#include "core/data/encode/catalog.h"
#include "core/data/io/parquet_file.h"

namespace troupe {
namespace {

/// The rest of a malformed one, which would otherwise be answered as another.
void skip_sentence(data::LineReader& input) {
  for (std::string_view line; input.next_verbatim(line) && !data::trimmed(line).empty();) continue;
}

}  // namespace

Value PredictOptions::only_value(const Network& network) const {
  if (!style.layer.empty()) return network.layer_output(style.layer);
  return take_rows ? network.output().queries : Value();
}

int wanted_column(const Model& model) {
  return model.encoding.fields[model.network->output().field].column;
}

Predictor::Predictor(const Model& model, Inference& inference, const PredictOptions& options)
    : model_(model),
      decode_(model.decode),
      top_k_(options.top_k),
      keeps_going_(options.keeps_going),
      take_rows_(options.take_rows),
      after_batch_(options.after_batch),
      layer_(options.only_value(*model.network)),
      writer_(model, options.style),
      inference_(inference) {
  inference.unknown_keys() = {};
  if (top_k_) model.network->output().allow_top_k(*top_k_, decode_);
  if (options.style.has_spans) spans_.emplace(model_);
  if (options.candidates) candidates_.emplace(*options.candidates, model_);
  for (const std::string& user : options.users) users_[data::composed(user)] = false;
  if (!users_.empty() && !model_.encoding.format->gathers_users()) {
    throw InputError("--user is for a model that reads a log of events");
  }
}

data::Format::Cursor Predictor::open(data::LineReader& input) const {
  const data::Format& format = *model_.encoding.format;
  if (!spans_) return format.open(input, wanted_column(model_));
  input.set_dialect({.encoding = format.dialect().encoding});
  input.keep_no_break_spaces();
  return [this, &input] {
    std::optional<data::Example> example;
    if (std::string_view line; input.next_verbatim(line)) {
      input.blame(
          [&] { example = data::within_memory(input, [&] { return spans_->example_of(line); }); });
    }
    return example;
  };
}

void Predictor::predict(data::LineReader& input, std::ostream& output) {
  const data::Format& format = *model_.encoding.format;
  const data::Format::Cursor next = open(input);
  Waiting waiting{.dataset = data::Dataset(model_.encoding)};
  for (;;) {
    const Index line_before = input.line_number();
    std::optional<data::Example> example;
    try {
      example = next();
    } catch (const InputError& error) {
      refuse(error, waiting, output, /*can_go_on=*/input.line_number() > line_before);
      if (!spans_ && format.has_sentences()) skip_sentence(input);
      continue;
    }
    if (!example) return flush(waiting, output);
    if (example->reply) {
      flush(waiting, output, writer_.reply(*example->reply));
      continue;
    }
    const std::string place = format.gathers_users()
                                  ? input.name()
                                  : fmt::format("{}:{}", input.name(), input.line_number());
    take(std::move(*example), place, waiting, output);
    if (input.would_wait()) flush(waiting, output);
  }
}

data::Warnings Predictor::predict(std::span<const Path> files, std::ostream& output) {
  return predict_parts(model_.encoding.format->split(files, data::Part::kToTheEnd), output);
}

data::Warnings Predictor::predict(const data::Frame& frame, std::ostream& output) {
  return predict_parts({{.files = {frame.name}, .frame = &frame}}, output);
}

data::Warnings Predictor::predict_parts(std::vector<data::Part> parts, std::ostream& output) {
  if (spans_) throw InputError("{}: --spans reads lines of text", parts.front().files[0].string());
  Waiting waiting{.dataset = data::Dataset(model_.encoding)};
  const auto refuse_row = [&](const InputError& error) { refuse(error, waiting, output); };
  const auto take_all = [&](const data::RecordBatch& batch) {
    for (Index record = 0; record < batch.size(); ++record) {
      take(data::example_at(batch, record), batch.place_of(record), waiting, output);
    }
  };
  data::Warnings warnings;
  try {
    for (data::Part& part : parts) {
      part.wanted = wanted_column(model_);
      part.on_fault = refuse_row;
      for (const data::Doubt& doubt : model_.encoding.format->read(part, take_all).doubts) {
        warnings.push_back(doubt.message());
      }
    }
  } catch (const InputError&) {
    flush(waiting, output);
    throw;
  }
  flush(waiting, output);
  return warnings;
}

void Predictor::predict_files(std::span<const Path> files, std::ostream& output,
                              const std::function<void(const data::Warnings&)>& warn) {
  if (model_.encoding.format->gathers_users() && files.front() != "-") {
    return warn(predict(files, output));
  }
  for (const Path& file : files) {
    if (data::is_parquet(file)) {
      warn(predict({&file, 1}, output));
      continue;
    }
    data::LineReader input(file == "-" ? File::standard_input() : File::open(file));
    predict(input, output);
    warn(input.warnings());
  }
}

// Other formats have an answer for each line, whoever it is of.
bool Predictor::is_wanted(const data::Example& example) {
  if (!model_.encoding.format->gathers_users()) return true;
  const std::string& user = example.columns[0][0];
  if (users_.empty()) return !candidates_ || candidates_->meet(user);
  const auto found = users_.find(user);
  if (found != users_.end()) found->second = true;
  return found != users_.end();
}

void Predictor::take(data::Example example, std::string_view place, Waiting& waiting,
                     std::ostream& output) {
  if (!is_wanted(example)) return;
  try {
    waiting.dataset.add(example);
  } catch (const InputError& error) {
    // A spreadsheet leaves rows of empty cells, which a model of numbers can say nothing about.
    if (example.is_blank) return flush(waiting, output, writer_.no_answer());
    const std::string user = model_.encoding.format->gathers_users()
                                 ? format_message("user '{}': ", example.columns[0][0])
                                 : "";
    return refuse(InputError("{}: {}{}", place, user, error.what()), waiting, output);
  }
  waiting.examples.push_back(std::move(example));
  if (std::ssize(waiting.examples) == decode_.batch_size) flush(waiting, output);
}

void Predictor::refuse(const InputError& error, Waiting& waiting, std::ostream& output,
                       bool can_go_on) {
  flush(waiting, output);  // All that came before is answered.
  if (!keeps_going_ || !can_go_on) throw InputError(error);
  flush(waiting, output, writer_.error(error.what()));
  ++refused_;
}

void Predictor::flush(Waiting& waiting, std::ostream& output, std::string_view then) {
  const Waiting batch = std::exchange(waiting, {.dataset = data::Dataset(model_.encoding)});
  output << answer(batch.examples, batch.dataset) << then << std::flush;
  if (!output) throw Error("the answers could not be written");
  if (after_batch_) after_batch_();
}

data::Warnings Predictor::warnings() const {
  data::Warnings all = inference_.unknown_keys().warnings();
  for (std::size_t index = 0; index < unknown_.size(); ++index) {
    std::ranges::move(unknown_[index].warnings(model_.encoding.fields[index], "the input"),
                      std::back_inserter(all));
  }
  if (spans_) std::ranges::move(spans_->warnings(), std::back_inserter(all));
  for (const auto& [note, count] : notes_) {
    all.push_back(fmt::format("in {} example{}, {}", count, count == 1 ? "" : "s", note));
  }
  if (const auto& catalog = model_.encoding.catalog) {
    std::ranges::copy(catalog->warnings(), std::back_inserter(all));
  }
  if (candidates_) {
    const bool has_seen_all = users_.empty() && model_.encoding.format->gathers_users();
    std::ranges::move(candidates_->warnings(has_seen_all), std::back_inserter(all));
  }
  for (const auto& [user, has_come] : users_) {
    if (!has_come) all.push_back(format_message("the log has no events of the user '{}'", user));
  }
  if (skipped_items_ > 0) {
    all.push_back(fmt::format("the histories were read without {} unknown item{}", skipped_items_,
                              skipped_items_ == 1 ? "" : "s"));
  }
  if (refused_ > 0) {
    all.push_back(fmt::format("{} example{} got an error in place of an answer", refused_,
                              refused_ == 1 ? "" : "s"));
  }
  return all;
}

std::string Predictor::answer(std::span<const data::Example> examples,
                              const data::Dataset& dataset) {
  if (examples.empty()) return "";
  const std::vector<Index> all = numbers_from(0, std::ssize(examples));
  inference_.run(dataset, all);
  const Index first_number = std::exchange(answered_, answered_ + dataset.size());
  HeadRun run = inference_.results(decode_, first_number);
  std::vector<const std::vector<Index>*> lists;
  for (const data::Example& example : examples) {
    if (candidates_) lists.push_back(&candidates_->of(example.columns[0][0]));
  }
  run.candidates = lists;
  skipped_items_ += run.batch.skipped_items;
  for (const std::string& note : dataset.warnings()) ++notes_[note];
  unknown_.resize(model_.encoding.fields.size());
  for (int index = 0; index < std::ssize(unknown_); ++index) {
    const data::Field& field = model_.encoding.fields[index];
    const data::FieldBatch& given = run.batch.fields[index];
    // The last id of a generated field only keeps the place of the answer.
    unknown_[index].add(field, model_.encoding.vocabulary(index),
                        field.is_generated ? given.previous : given.ids);
  }
  if (take_rows_) {
    take_rows_(examples, run.read(layer_), *run.executor.layout(layer_.type().layout));
    return "";
  }
  if (layer_) return AnswerWriter::write(examples, run, layer_);
  if (spans_) {
    std::string lines;
    for (std::size_t at = 0; const Answer& tags : model_.network->output().predict(run, top_k_)) {
      lines += spans_->write(examples[at++], tags);
    }
    return lines;
  }
  std::vector<AnswerWriter::HeadAnswers> answers;
  for (const auto& head : model_.network->answering_heads()) {
    answers.push_back({head.get(), head->predict(run, top_k_)});
  }
  return writer_.write(examples, run.batch, answers);
}

}  // namespace troupe
