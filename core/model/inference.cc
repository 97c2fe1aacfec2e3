#include "core/model/inference.h"

#include <algorithm>
#include <tuple>

#include "core/data/encode/catalog.h"
#include "core/optim/weights.h"
#include "kernels/kernels.h"

namespace troupe {

const data::Field& tagged_field(const data::Encoding& encoding, const Head& head) {
  const data::Field& tags = encoding.fields[head.field];
  return *std::ranges::min_element(encoding.fields, {}, [&](const data::Field& field) {
    return std::tuple(field.column_level != tags.column_level, field.is_target, field.column);
  });
}

const data::Tokens& tagged_words(const data::Example& example, const data::Encoding& encoding,
                                 const Head& head) {
  const auto& columns =
      example.verbatim_columns.empty() ? example.columns : example.verbatim_columns;
  return columns[tagged_field(encoding, head).column];
}

Inference::Inference(const Model& model, std::shared_ptr<const SafetensorsReader> weights,
                     Runner::Purpose purpose, Device& device, Value only)
    : network_(*model.network),
      saved_(std::move(weights)),
      stream_(device.create_stream()),
      runner_(model, purpose, *stream_, only) {
  std::unique_ptr<Runner> tower;
  if (const Value vectors = network_.output().item_vectors; vectors && !only) {
    tower = std::make_unique<Runner>(model, Runner::Purpose::kPredict, *stream_, vectors);
  }
  for (int parameter = 0; parameter < network_.parameters.size(); ++parameter) {
    bind(parameter, tower.get());
  }
  if (tower) encode_items(model.encoding, *tower);
}

void Inference::encode_items(const data::Encoding& encoding, Runner& tower) {
  const Value vectors = network_.output().item_vectors;
  const Index count = encoding.catalog->size();
  item_vectors_ = Tensor(stream_->device(), vectors.type().dtype, count, vectors.type().width);
  for (Index block = 0; block * kItemsInBlock < count; ++block) {
    MicroBatch items = make_item_block(network_, encoding, block);
    fetch_rows(items, tower);
    tower.run(items);
    const ConstView rows = tower.result(vectors);
    stream_->launch(
        kernels::copy(rows, item_vectors_.view().slice_rows(block * kItemsInBlock, rows.rows)));
    note_progress();
  }
  unknown_keys_ = {};  // They were no part of the input.
}

void Inference::bind(int parameter, Runner* tower) {
  const ParameterSpec& spec = network_.parameters.spec(parameter);
  Device& device = stream_->device();
  Table table{.rows = Tensor(device, spec.dtype, 0, spec.cols())};
  table.values = spec.admission ? table.keyed.emplace(spec, *saved_).values()
                                : saved_->tensor({spec.name, spec.dtype, spec.shape});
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
  if (tower != nullptr) tower->bind(parameter, values, new_version());
}

// A search may look up any row of its own table, and a ranking scores every row of the output's.
bool Inference::needs_all_rows(int table) const {
  const Head& output = network_.output();
  const auto is_fed_back = [&](const Network::Input& input) {
    return output.step && input.table == table && input.reading == Network::Reading::kPrevious;
  };
  return network_.is_searched[table] || std::ranges::any_of(network_.inputs, is_fed_back) ||
         (output.weight && network_.parameters.index_of(output.weight) == table);
}

void Inference::fetch_rows(MicroBatch& micro_batch, Runner& runner) {
  for (auto& [parameter, table] : tables_) {
    const WantedRows wanted = collect_rows(
        network_, parameter, 1, /*is_scoring=*/&runner == &runner_, std::span(&micro_batch, 1));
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
    runner.bind(parameter, table.rows.view());
  }
}

void Inference::run(const data::Dataset& dataset, std::span<const Index> examples) {
  dataset_ = &dataset;
  micro_batch_ = make_micro_batches(network_, {data::make_batch(dataset, examples)}).front();
  fetch_rows(micro_batch_, runner_);
  runner_.run(micro_batch_);
}

}  // namespace troupe
