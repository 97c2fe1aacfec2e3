#include "dist/train/predictor.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

namespace troupe {

Predictor::Predictor(const Path& folder, std::span<const std::string> settings, Device& device)
    : model_(load_model(folder, settings)),
      network_(*model_.network),
      saved_(weights_file(folder)),
      stream_(device.create_stream()),
      runner_(model_, Runner::Purpose::kPredict, *stream_) {
  for (int parameter = 0; parameter < network_.parameters.size(); ++parameter) bind(parameter);
}

void Predictor::bind(int parameter) {
  const ParameterSpec& spec = network_.parameters.spec(parameter);
  Device& device = stream_->device();
  Table table{.rows = Tensor(device, spec.dtype, 0, spec.cols())};
  table.values = spec.admission ? table.keyed.emplace(spec, saved_).values()
                                : saved_.view({spec.name, spec.dtype, spec.shape});
  // A model that generates or ranks may need any row.
  if (network_.is_sparse(parameter) && (spec.admission || !(network_.step || network_.queries))) {
    tables_.emplace(parameter, std::move(table));
    return;
  }
  if (!device.is_host()) {
    const View copy = copies_.emplace_back(device, spec.dtype, spec.rows(), spec.cols()).view();
    stream_->upload(std::exchange(table.values, copy).data, copy);
  }
  runner_.bind(parameter, table.values, new_version());
}

void Predictor::fetch_rows(Piece& piece) {
  for (auto& [parameter, table] : tables_) {
    const WantedRows wanted = collect_rows(network_, parameter, 1, false, std::span(&piece, 1));
    const Index row_bytes = table.values.row_bytes();
    std::vector<std::byte> host(wanted.size() * row_bytes);
    for (Index at = 0; at < wanted.size(); ++at) {
      const Index row = table.keyed
                            ? table.keyed->row_of(std::get<std::vector<RawKey>>(wanted.ids)[at])
                            : std::get<std::vector<Index>>(wanted.ids)[at];
      if (table.keyed) unknown_keys_.count(network_.parameters.spec(parameter).name, row >= 0);
      if (row >= 0) {
        std::copy_n(table.values.slice_rows(row, 1).data, row_bytes, &host[at * row_bytes]);
      }
    }
    table.rows.resize(wanted.size());
    stream_->upload(host.data(), table.rows.view());
    runner_.bind(parameter, table.rows.view());
  }
}

void Predictor::predict(data::LineReader& input, std::ostream& output) {
  const data::Format::Cursor next =
      model_.encoding.format->open(input, model_.encoding.fields[network_.output().field].column);
  std::vector<data::Example> waiting;
  data::Dataset dataset(model_.encoding);
  const auto flush = [&](std::string_view then = "") {
    const data::Dataset batch = std::exchange(dataset, data::Dataset(model_.encoding));
    output << answer(std::exchange(waiting, {}), batch) << then << std::flush;
    if (!output) throw Error("the answers could not be written");
  };
  try {
    while (std::optional<data::Example> example = next()) {
      if (const std::optional<std::string>& reply = example->reply) {
        flush(*reply + "\n");
        continue;
      }
      input.blame([&] { dataset.add(*example); });
      waiting.push_back(std::move(*example));
      if (std::ssize(waiting) == model_.decode.batch_size || input.would_wait()) flush();
    }
  } catch (const InputError&) {
    flush();  // All that came before a malformed line is answered.
    throw;
  }
  flush();
}

std::string Predictor::answer(std::span<const data::Example> examples,
                              const data::Dataset& dataset) {
  if (examples.empty()) return "";
  std::vector<Index> all(examples.size());
  std::iota(all.begin(), all.end(), 0);
  Piece piece = make_pieces(network_, {data::make_batch(dataset, all)}).front();
  fetch_rows(piece);
  runner_.run(piece);
  if (network_.step) return write_sequences(piece, dataset);
  return network_.queries ? write_items(piece, dataset) : write_labels(examples, dataset);
}

std::string Predictor::write_sequences(const Piece& piece, const data::Dataset& dataset) {
  std::string text;
  for (const auto& outputs :
       runner_.generate(piece, dataset, std::exchange(answered_, answered_ + dataset.size()))) {
    std::vector<std::string> cells;
    for (const auto& [words, score] : outputs) {
      cells.push_back(fmt::format("{}", fmt::join(words, " ")));
      if (model_.decode.prints_scores) cells.push_back(fmt::format("{:.6f}", score));
    }
    text += fmt::format("{}\n", fmt::join(cells, "\t"));
  }
  return text;
}

std::string Predictor::write_items(const Piece& piece, const data::Dataset& dataset) const {
  const nn::ClassScores scores = runner_.score(runner_.queries(piece), model_.decode.items);
  const bool has_scores = model_.decode.prints_scores;
  std::string text;
  for (Index example = 0; example < dataset.size(); ++example) {
    std::vector<std::string> cells;
    for (const auto& [score, id] : scores.best_of(example)) {
      if (id < 0) break;
      cells.push_back(dataset.label(network_.output().field, id));
      if (has_scores) {
        cells.push_back(fmt::format("{:.6f}", score - scores.losses[example].log_sum_exp));
      }
    }
    text += fmt::format("{}\n", fmt::join(cells, has_scores ? "\t" : " "));
  }
  return text;
}

std::vector<std::string> Predictor::best_labels(const data::Dataset& dataset) const {
  std::vector<std::string> labels;
  if (network_.task != nn::Task::kBinary) {
    for (const Index best : runner_.best_classes()) {
      labels.push_back(dataset.label(network_.output().field, best));
    }
    return labels;
  }
  for (const double score : runner_.binary_scores()) {
    labels.emplace_back(score > 0 ? "1" : "0");
    if (model_.decode.prints_scores) {
      labels.back() += fmt::format("\t{:.6f}", 1 / (1 + std::exp(-score)));
    }
  }
  return labels;
}

std::string Predictor::write_labels(std::span<const data::Example> examples,
                                    const data::Dataset& dataset) const {
  const config::Network::Head& output = network_.output();
  const std::vector<std::string> all = best_labels(dataset);
  std::span<const std::string> labels = all;
  std::string text;
  for (Index example = 0; example < dataset.size(); ++example) {
    // A multi-label head gives the best one; any other has a row of scores for each target.
    const std::size_t count =
        output.is_multi_label ? 1 : dataset.field(output.field).ids_of(example).size();
    text += model_.encoding.format->write(
        examples[example], model_.encoding.fields[output.field].column, labels.first(count));
    labels = labels.subspan(count);
  }
  return text;
}

}  // namespace troupe
