#include "core/model/micro_batch.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "core/data/encode/catalog.h"
#include "core/optim/keyed_table.h"
#include "core/tensor/ids.h"

namespace troupe {
namespace {

Feed feed_by_statistics(Network::Reading reading, const data::NumberStatistics& statistics,
                        const std::vector<double>& numbers) {
  Feed feed;
  if (reading == Network::Reading::kNumbers) {
    feed.numbers = numbers;
    statistics.standardize(feed.numbers);
  } else {
    for (const double number : numbers) feed.ids.push_back(statistics.bucket_of(number));
  }
  return feed;
}

Feed feed_of_rows(const data::FieldBatch& places, const Layout& sequences) {
  Feed feed{.ids = places.ids};
  for (std::size_t at = 0; Index & row : feed.ids) {
    row += sequences.offsets()[places.layout->owners()[at++]];
  }
  return feed;
}

Feed feed_of_field(const Network::Input& input, const data::Batch& batch,
                   const Negatives& negatives) {
  const data::FieldBatch& field = batch.fields[input.field];
  if (input.statistics) return feed_by_statistics(input.reading, *input.statistics, field.numbers);
  if (input.counts_in) return feed_of_rows(field, *batch.fields[*input.counts_in].layout);
  switch (input.reading) {
    case Network::Reading::kPrevious:
      return {.ids = field.previous, .keys = field.keys};
    case Network::Reading::kNumbers:
      return {.numbers = field.numbers};
    case Network::Reading::kDerived:
      return input.derive(batch, negatives);
    case Network::Reading::kIds:
      break;
  }
  return {.ids = field.ids, .keys = field.keys};
}

/// Each part has a matrix of so many rows under that name, or none has.
template <class T>
std::vector<T> side_by_side(std::span<const Feed> parts, std::vector<T> Feed::* matrix,
                            Index rows) {
  Index size = 0;
  for (const Feed& part : parts) size += std::ssize(part.*matrix);
  std::vector<T> joined(size);
  if (size == 0) return joined;
  for (Index first = 0; const Feed& part : parts) {
    const Index width = std::ssize(part.*matrix) / rows;
    for (Index col = 0; col < width; ++col, ++first) {
      for (Index row = 0, stride = size / rows; row < rows; ++row) {
        joined[row * stride + first] = (part.*matrix)[row * width + col];
      }
    }
  }
  return joined;
}

Feed feed_for(const Network::Input& input, const data::Batch& batch, const Negatives& negatives) {
  if (input.members.empty()) return feed_of_field(input, batch, negatives);
  std::vector<Feed> parts;
  for (const Network::Input& member : input.members) {
    for (Index& id : parts.emplace_back(feed_of_field(member, batch, negatives)).ids) {
      id += member.first_row;
    }
  }
  const Index rows = batch.fields[input.field].layout->rows();
  if (input.crosses) {
    return {input.crosses->hash(side_by_side(parts, &Feed::ids, rows), std::ssize(parts))};
  }
  return {side_by_side(parts, &Feed::ids, rows), side_by_side(parts, &Feed::numbers, rows),
          side_by_side(parts, &Feed::keys, rows)};
}

double total_of(const std::vector<double>& terms) {
  return std::accumulate(terms.begin(), terms.end(), 0.0);
}

/// `locate` gives an id's part, and what the id is called there.
template <class Id, class Locate>
WantedRows collect(std::span<const std::size_t> inputs, int parts,
                   std::span<MicroBatch> micro_batches, const Locate& locate) {
  DistinctIds<Id> distinct;
  for (const std::size_t input : inputs) {
    for (MicroBatch& micro_batch : micro_batches) {
      if constexpr (std::is_same_v<Id, RawKey>) {
        distinct.add(micro_batch.feeds[input].keys, micro_batch.feeds[input].ids);
      } else {
        distinct.add(micro_batch.feeds[input].ids, micro_batch.feeds[input].ids);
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
      for (Index& number : micro_batch.feeds[input].ids) number = moved_to[number];
    }
  }
  return {std::move(grouped), std::move(starts)};
}

using Draws = std::map<const Head*, Negatives>;

void add_feeds(const Network& network, Draws& draws, MicroBatch& micro_batch) {
  for (const Network::Input& input : network.inputs) {
    const data::Batch& batch = input.is_of_tower ? micro_batch.items : micro_batch.batch;
    micro_batch.feeds.push_back(batch.fields.empty() ? Feed()
                                                     : feed_for(input, batch, draws[input.head]));
  }
}

std::vector<MicroBatch> numbered(std::vector<data::Batch> batches) {
  std::vector<MicroBatch> all;
  for (data::Batch& batch : batches) {
    all.push_back({.batch = std::move(batch), .slot = static_cast<int>(all.size())});
  }
  return all;
}

/// A step divides the sum of its losses by the number of their terms. This sets the `loss_scales`
/// of some micro-batches of the global batch `whole` so that the result is the weighted loss.
void normalize_losses(const Network& network, const data::Batch& whole,
                      std::span<MicroBatch> micro_batches) {
  double terms = 0;
  bool pools_heads = true;
  std::vector<double> totals;  // Of the weights of each head's rows.
  for (std::size_t at = 0; const auto& head : network.heads) {
    terms += total_of(head->counted_rows(whole));
    pools_heads = pools_heads && !head->loss_weight;
    totals.push_back(total_of(network.inputs[network.loss_scales[at++]].derive(whole, {}).numbers));
  }
  for (std::size_t at = 0; at < totals.size(); ++at) {
    const double total = pools_heads ? total_of(totals) : totals[at];
    const double factor =
        total == 0 ? 0 : network.heads[at]->loss_weight.value_or(1) * terms / total;
    for (MicroBatch& micro_batch : micro_batches) {
      for (double& scale : micro_batch.feeds[network.loss_scales[at]].numbers) scale *= factor;
    }
  }
}

}  // namespace

std::vector<MicroBatch> make_micro_batches(const Network& network,
                                           std::vector<data::Batch> batches) {
  std::vector<MicroBatch> all = numbered(std::move(batches));
  Draws none;
  for (MicroBatch& micro_batch : all) add_feeds(network, none, micro_batch);
  return all;
}

std::vector<MicroBatch> make_training_batches(const Network& network, data::BatchOrder& order,
                                              Index number, data::Deal deal, RandomKey noise) {
  std::vector<MicroBatch> all = numbered(order.micro_batches(number, deal, noise));
  if (all.empty()) return all;
  data::Batch whole;
  if (!network.loss_scales.empty() || std::ranges::any_of(network.heads, &Head::draws_from_batch)) {
    const bool has_all = deal.workers == 1 && all.size() == 1;
    whole = has_all ? all.front().batch : order.micro_batches(number, data::Deal()).front();
  }
  Draws draws;
  for (const auto& head : network.heads) {
    if (head->draw_negatives) {
      draws[head.get()] = head->draw_negatives(order.dataset(), whole, noise);
    }
  }
  const Head& output = network.output();
  for (MicroBatch& micro_batch : all) {
    if (output.item_vectors) {
      micro_batch.items = data::make_item_batch(
          order.dataset().encoding(), output.tower_items(micro_batch.batch, draws[&output]), noise);
    }
    add_feeds(network, draws, micro_batch);
  }
  if (!network.loss_scales.empty()) normalize_losses(network, whole, all);
  return all;
}

MicroBatch make_item_block(const Network& network, const data::Encoding& encoding, Index block) {
  const Index first = block * kItemsInBlock;
  std::vector<Index> items(std::min(kItemsInBlock, encoding.catalog->size() - first));
  std::iota(items.begin(), items.end(), first);
  MicroBatch micro_batch{.items = data::make_item_batch(encoding, items)};
  Draws none;
  add_feeds(network, none, micro_batch);
  return micro_batch;
}

WantedRows collect_rows(const Network& network, int table, int parts, bool is_scoring,
                        std::span<MicroBatch> micro_batches) {
  std::vector<std::size_t> inputs;
  for (std::size_t at = 0; at < network.inputs.size(); ++at) {
    const Network::Input& input = network.inputs[at];
    if (input.table == table && !(is_scoring && input.is_for_training)) inputs.push_back(at);
  }
  // Both deal as RowRange::dealt does.
  if (const std::optional<Admission>& admission = network.parameters.spec(table).admission) {
    return collect<RawKey>(inputs, parts, micro_batches,
                           [&, buckets = KeyedTable::bucket_count(*admission)](RawKey key) {
                             return std::pair(KeyedTable::bucket_of(key, buckets) % parts, key);
                           });
  }
  return collect<Index>(inputs, parts, micro_batches,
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
