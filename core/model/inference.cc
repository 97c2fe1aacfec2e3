#include "core/model/inference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/optim/weights.h"

namespace troupe {

bool answers_each_token(const config::Network& network) {
  return network.task != nn::Task::kRanking &&
         network.graph.layout(network.output().logits.type().layout).depth > 0;
}

const data::Tokens& tagged_words(const data::Example& example, const Model& model) {
  const data::Field& tags = model.encoding.fields[model.network->output().field];
  const auto precedence = [&](const data::Field& field) {
    return std::tuple(field.column_level != tags.column_level, field.is_target, field.column);
  };
  return example.columns[std::ranges::min_element(model.encoding.fields, {}, precedence)->column];
}

Inference::Inference(const Model& model, const Path& weights, Runner::Purpose purpose,
                     Device& device)
    : network_(*model.network),
      saved_(weights),
      stream_(device.create_stream()),
      runner_(model, purpose, *stream_) {
  for (int parameter = 0; parameter < network_.parameters.size(); ++parameter) bind(parameter);
}

void Inference::bind(int parameter) {
  const ParameterSpec& spec = network_.parameters.spec(parameter);
  Device& device = stream_->device();
  Table table{.rows = Tensor(device, spec.dtype, 0, spec.cols())};
  table.values = spec.admission ? table.keyed.emplace(spec, saved_).values()
                                : saved_.tensor({spec.name, spec.dtype, spec.shape});
  if (network_.is_sparse(parameter) && (spec.admission || !needs_all_rows(parameter))) {
    tables_.emplace(parameter, std::move(table));
    return;
  }
  ConstView values = table.values.read_all();
  if (!device.is_host()) {
    const View copy = copies_.emplace_back(device, spec.dtype, spec.rows(), spec.cols()).view();
    stream_->upload(std::exchange(values, copy).data, copy);
  }
  runner_.bind(parameter, values, new_version());
}

// A search may look up any row of its own table, and a ranking scores every row of the output's.
bool Inference::needs_all_rows(int table) const {
  const Value output = network_.output().weight;
  return network_.is_searched[table] || (output && network_.parameters.index_of(output) == table);
}

void Inference::fetch_rows() {
  for (auto& [parameter, table] : tables_) {
    const WantedRows wanted =
        collect_rows(network_, parameter, 1, false, std::span(&micro_batch_, 1));
    const Index row_bytes = table.values.row_bytes();
    std::vector<std::byte> host(wanted.size() * row_bytes);
    for (Index at = 0; at < wanted.size(); ++at) {
      const Index row = table.keyed
                            ? table.keyed->row_of(std::get<std::vector<RawKey>>(wanted.ids)[at])
                            : std::get<std::vector<Index>>(wanted.ids)[at];
      if (table.keyed) unknown_keys_.count(network_.parameters.spec(parameter).name, row >= 0);
      if (row >= 0) {
        std::copy_n(table.values.read(row, 1).data, row_bytes, &host[at * row_bytes]);
      }
    }
    table.rows.resize(wanted.size());
    stream_->upload(host.data(), table.rows.view());
    runner_.bind(parameter, table.rows.view());
  }
}

void Inference::run(const data::Dataset& dataset, std::span<const Index> examples) {
  dataset_ = &dataset;
  micro_batch_ = make_micro_batches(network_, {data::make_batch(dataset, examples)}).front();
  fetch_rows();
  runner_.run(micro_batch_);
}

template <class Row>
std::vector<std::vector<Row>> Inference::by_example(std::vector<Row> rows) const {
  std::vector<std::vector<Row>> all(micro_batch_.batch.example_count);
  const Layout& targets = *micro_batch_.batch.fields[network_.output().field].layout;
  const bool is_per_token = answers_each_token(network_);
  for (Index row = 0; row < std::ssize(rows); ++row) {
    all[is_per_token ? targets.owners()[row] : row].push_back(std::move(rows[row]));
  }
  return all;
}

std::vector<Answer> Inference::answers(Index count, Index first_number) {
  if (network_.step) return sequences(first_number);
  if (network_.queries) return by_example(items(count));
  return by_example(network_.task == nn::Task::kBinary ? truths() : labels(count));
}

std::vector<std::vector<double>> Inference::losses() const {
  if (!network_.queries) {
    return by_example(read_values(*stream_, runner_.result(network_.output().loss)));
  }
  std::vector<double> all;
  for (const auto& [log_sum_exp, target] : runner_.score(runner_.queries(micro_batch_), 0).losses) {
    all.push_back(log_sum_exp - target);
  }
  return by_example(std::move(all));
}

std::vector<Answer> Inference::sequences(Index first_number) {
  std::vector<Answer> all;
  for (const auto& outputs : runner_.generate(micro_batch_, *dataset_, first_number)) {
    std::vector<Choice>& choices = all.emplace_back(1).front();
    for (const auto& [words, score] : outputs) {
      choices.push_back({fmt::format("{}", fmt::join(words, " ")), score});
    }
  }
  return all;
}

Answer Inference::items(Index count) const {
  const config::Network::Head& output = network_.output();
  const nn::ClassScores scores =
      runner_.score(runner_.queries(micro_batch_), std::min(count, output.logits.type().width));
  Answer rows(scores.losses.size());
  for (Index row = 0; row < std::ssize(rows); ++row) {
    for (const auto& [score, id] : scores.best_of(row)) {
      if (id < 0) break;
      rows[row].push_back(
          {dataset_->label(output.field, id), score - scores.losses[row].log_sum_exp});
    }
  }
  return rows;
}

Answer Inference::labels(Index count) const {
  const config::Network::Head& output = network_.output();
  const ConstView logits = runner_.result(output.logits);
  Answer rows(logits.rows);
  if (rows.empty()) return rows;
  const nn::Choices best = nn::choose(logits, count, /*end_token=*/0, *stream_);
  for (Index at = 0; at < std::ssize(best.tokens); ++at) {
    rows[at / best.count].push_back(
        {dataset_->label(output.field, best.tokens[at]), std::exp(best.log_probabilities[at])});
  }
  return rows;
}

Answer Inference::truths() const {
  Answer rows;
  for (const double logit : runner_.binary_scores()) {
    rows.push_back({{logit > 0 ? "1" : "0", 1 / (1 + std::exp(-logit))}});
  }
  return rows;
}

}  // namespace troupe
