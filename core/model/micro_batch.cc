#include "core/model/micro_batch.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/ops/ops.h"
#include "core/optim/keyed_table.h"
#include "core/tensor/ids.h"

namespace troupe {
namespace {

using config::Network;

std::vector<Index> ids_for(const Network& network, const Network::Input& input,
                           const data::Batch& batch, RandomKey noise) {
  const data::FieldBatch& field = batch.fields[input.field];
  switch (input.reading) {
    case Network::Reading::kPrevious:
      return field.previous;
    case Network::Reading::kZeros:
      return std::vector<Index>(field.ids.size());
    case Network::Reading::kSamples:
      return ops::draw_classes(network.graph.layout(input.leaf.type().layout).rows,
                               network.output().logits.type().width, noise.with("sampled classes"),
                               network.output().sampling.value_or(ops::SamplingLaw::kZipf));
    case Network::Reading::kNumbers:
      return {};
    case Network::Reading::kIds:
      break;
  }
  return field.ids;
}

/// `locate` gives an id's part, and what the id is called there.
template <class Id, class Locate>
WantedRows collect(std::span<const std::size_t> inputs, const Network& network, int parts,
                   std::span<MicroBatch> micro_batches, const Locate& locate) {
  DistinctIds<Id> distinct;
  for (const std::size_t input : inputs) {
    for (MicroBatch& micro_batch : micro_batches) {
      if constexpr (std::is_same_v<Id, RawKey>) {
        distinct.add(micro_batch.batch.fields[network.inputs[input].field].keys,
                     micro_batch.ids[input]);
      } else {
        distinct.add(micro_batch.ids[input], micro_batch.ids[input]);
      }
    }
  }
  if (parts == 1) return {distinct.ids(), {0, std::ssize(distinct.ids())}};

  std::vector<Index> starts(parts + 1);
  std::vector<std::pair<Index, Id>> located(distinct.ids().size());
  std::ranges::transform(distinct.ids(), located.begin(), locate);
  for (const auto& [part, name] : located) ++starts[part + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Index> next = starts;
  std::vector<Id> grouped(located.size());
  std::vector<Index> moved_to(located.size());
  for (std::size_t number = 0; const auto& [part, name] : located) {
    grouped[moved_to[number++] = next[part]++] = name;
  }
  for (const std::size_t input : inputs) {
    for (MicroBatch& micro_batch : micro_batches) {
      for (Index& number : micro_batch.ids[input]) number = moved_to[number];
    }
  }
  return {std::move(grouped), std::move(starts)};
}

}  // namespace

std::vector<MicroBatch> make_micro_batches(const Network& network, std::vector<data::Batch> batches,
                                           RandomKey noise) {
  std::vector<MicroBatch> micro_batches;
  for (data::Batch& batch : batches) {
    MicroBatch micro_batch{.batch = std::move(batch),
                           .slot = static_cast<int>(micro_batches.size())};
    for (const Network::Input& input : network.inputs) {
      micro_batch.ids.push_back(ids_for(network, input, micro_batch.batch, noise));
    }
    micro_batches.push_back(std::move(micro_batch));
  }
  return micro_batches;
}

WantedRows collect_rows(const Network& network, int table, int parts, bool is_training,
                        std::span<MicroBatch> micro_batches) {
  std::vector<std::size_t> inputs;
  for (std::size_t at = 0; at < network.inputs.size(); ++at) {
    const Network::Input& input = network.inputs[at];
    if (input.table == table && (is_training || !input.is_for_training)) inputs.push_back(at);
  }
  // Both deal as RowRange::dealt does.
  if (const std::optional<Admission>& admission = network.parameters.spec(table).admission) {
    return collect<RawKey>(inputs, network, parts, micro_batches,
                           [&, buckets = KeyedTable::bucket_count(*admission)](RawKey key) {
                             return std::pair(KeyedTable::bucket_of(key, buckets) % parts, key);
                           });
  }
  return collect<Index>(inputs, network, parts, micro_batches,
                        [&](Index id) { return std::pair(id % parts, id / parts); });
}

WantedRows all_rows(Index rows, int parts) {
  std::vector<Index> places;
  std::vector<Index> starts{0};
  for (int part = 0; part < parts; ++part) {
    places.resize(places.size() + RowRange::dealt(rows, part, parts).count);
    std::iota(places.begin() + starts.back(), places.end(), 0);
    starts.push_back(std::ssize(places));
  }
  return {std::move(places), std::move(starts)};
}

}  // namespace troupe
