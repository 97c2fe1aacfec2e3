#include "dist/train/saved_states.h"

namespace troupe {
namespace {

std::string name_of_state(std::size_t index) { return fmt::format("carried state {}", index); }

}  // namespace

std::vector<RowChunk> to_chunks(const CarriedStates& carried, Stream& stream) {
  using Copies = std::pair<std::vector<Index>, std::vector<double>>;
  std::vector<RowChunk> chunks;
  for (const std::shared_ptr<const StreamStates>& some : carried) {
    for (std::size_t index = 0; const Tensor& state : some->states) {
      const ConstView rows = state.view();
      const auto memory = std::make_shared<Copies>(some->streams, read_values(stream, rows));
      const auto bytes = [](const auto& values) { return std::as_bytes(std::span(values)).data(); };
      chunks.push_back({.name = name_of_state(index++),
                        .ids = {bytes(memory->first), DType::kInt64, rows.rows, 1, 1},
                        .parts = {ConstView{bytes(memory->second), DType::kFloat64, rows.rows,
                                            rows.cols, rows.cols}},
                        .memory = memory});
    }
  }
  return chunks;
}

SavedStates read_states(const checkpoint::Checkpoint& checkpoint, std::size_t count) {
  SavedStates saved(count);
  for (std::size_t index = 0; index < count; ++index) {
    checkpoint.for_each_chunk(name_of_state(index), [&](const RowChunk& chunk) {
      const ConstView values = chunk.parts.front();
      if (values.dtype != DType::kFloat64) throw InputError("a carried state is not in float64");
      for (Index row = 0; const Index stream : chunk.ids_as<Index>()) {
        saved[index][stream].assign(values.row<double>(row), values.row<double>(row + 1));
        ++row;
      }
    });
  }
  return saved;
}

}  // namespace troupe
