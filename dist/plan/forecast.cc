#include "dist/plan/forecast.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <numeric>
#include <set>
#include <unordered_map>

#include "core/config/document.h"
#include "core/model/runner.h"
#include "core/optim/keyed_table.h"
#include "core/optim/snapshot.h"
#include "dist/checkpoint/checkpoint_writer.h"
#include "dist/plan/cache_size.h"
#include "dist/plan/term_layout.h"

namespace troupe {
namespace {

constexpr double kMpiBytes = 16 << 20;
constexpr double kCheckpointBytes =
    checkpoint::CheckpointWriter::kOrdersAhead * Snapshot::kChunkBytes + BulkFile::kBlockBytes;

double resident_bytes() {
  double all_pages = 0;
  double resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * static_cast<double>(::sysconf(_SC_PAGESIZE));
}

/// Of the keys that the table is asked for: how many there are, and how many come often enough.
/// Among very many, only a share that is chosen by hash is counted.
std::pair<Index, Index> count_keys(const Job& job, int table, Index fewest_uses, KeyCount method) {
  constexpr Index kMostCounted = 1 << 20;
  constexpr Index kExamplesAtOnce = 1 << 10;
  const data::Dataset& dataset = job.train_set();
  std::set<int> fields;
  Index uses = 0;
  for (const Network::Input& input : job.network().inputs) {
    for (const Network::Input& part : input.parts()) {
      if (input.table == table && fields.insert(part.field).second) {
        uses += dataset.entries(part.field);
      }
    }
  }
  const data::Encoding& encoding = dataset.encoding();
  if (fields.size() == 1 && encoding.fields[*fields.begin()].is_keyed) {
    return {encoding.id_count(*fields.begin()), encoding.id_count(*fields.begin())};
  }
  if (method == KeyCount::kAllDistinct || uses == 0) return {uses, uses};

  const Index one_in = ceil_div(uses, kMostCounted);
  std::unordered_map<std::uint64_t, Index> counts;
  for (Index first = 0; first < dataset.size(); first += kExamplesAtOnce) {
    std::vector<Index> examples(std::min(kExamplesAtOnce, dataset.size() - first));
    std::iota(examples.begin(), examples.end(), first);
    const std::vector<data::Ragged> gathered = dataset.gather(examples);
    for (const int field : fields) {
      for (const RawKey key : gathered[field].keys) {
        if (key.hash() % one_in == 0) ++counts[key.hash()];
      }
    }
  }
  const auto is_frequent = [&](const auto& count) { return count.second >= fewest_uses; };
  return {std::ssize(counts) * one_in, std::ranges::count_if(counts, is_frequent) * one_in};
}

/// As if all the data were seen, and no key came twice in a step.
Extent keyed_extent(const Job& job, int table, const Admission& admission, KeyCount method) {
  const Index epochs = ceil_div(job.options().total_steps, job.options().steps_per_epoch);
  auto [distinct, admitted] =
      count_keys(job, table, ceil_div(admission.after_steps, std::max<Index>(epochs, 1)), method);
  Index waiting = distinct - admitted;
  // Those of an earlier run are taken to be others.
  if (job.warm_start() != nullptr) {
    admitted += job.warm_start()->rows_of(job.inventory()[table].spec.name);
  }
  if (admission.capacity > 0) {
    admitted = std::min(admitted, admission.capacity);
    waiting = std::min(waiting, KeyedTable::kWaitingKeys * admission.capacity);
  }
  return {static_cast<double>(admitted), static_cast<double>(admitted + waiting)};
}

/// On an owner of a table that lies in a file: its cache, and its indexes.
double memory_beside_file(const Job& job, const Plan& plan, int table, Extent extent) {
  const config::TrainOptions& options = job.options();
  const Index slots = cache_rows(job.inventory(), options, plan, table, options.host_cache_bytes);
  const Index slot_bytes = cached_row_bytes(options, job.inventory()[table].spec, Residence::kFile);
  const double indexes = extent.rows * (RowFile::kIndexBytes + RowCache::kIndexBytes) +
                         extent.keys * (KeyedTable::kIndexBytes + sizeof(KeyRecord));
  return static_cast<double>(slots * slot_bytes + RowFile::kBufferBytes) +
         indexes / plan.parts(table);
}

/// Of the first micro-batch of the first worker.
double activation_bytes(const Job& job, int workers, Device& host) {
  const Network& network = job.network();
  const config::TrainOptions& options = job.options();
  data::BatchOrder order(job.train_set(), options.batches, options.seed);
  const data::Deal deal{0, workers, TermLayout(options, workers).micro_batches_each(),
                        options.fixed_micro_batches};
  std::vector<MicroBatch> micro_batches = make_training_batches(network, order, 0, deal, {});
  const std::unique_ptr<Stream> stream = host.create_stream();
  Runner runner(job.model(), Runner::Purpose::kTrain, *stream);
  for (int parameter = 0; parameter < network.parameters.size(); ++parameter) {
    const ParameterSpec& spec = network.parameters.spec(parameter);
    const Index rows = network.is_sparse(parameter)
                           ? collect_rows(network, parameter, 1, false, micro_batches).size()
                           : spec.rows();
    runner.bind(parameter, {nullptr, spec.dtype, rows, spec.cols(), spec.cols()});
  }
  return static_cast<double>(runner.measure(micro_batches.front()));
}

}  // namespace

Forecast forecast(const Job& job, const Plan& plan, Device& host, KeyCount keys) {
  const Cluster cluster = plan.cluster;
  const data::Dataset& dataset = job.train_set();
  dataset.keep_blocks(1);  // Those that planning has read would count twice.
  const double block_bytes = dataset.bytes_of_blocks(job.options().batches.shuffle_blocks + 1);
  Forecast result{.cost = cost_of_totals(cluster),
                  .base_bytes = resident_bytes() + block_bytes + kCheckpointBytes +
                                (cluster.ranks() > 1 ? kMpiBytes : 0),
                  .activation_bytes = activation_bytes(job, cluster.workers, host)};
  const auto [usage, token_imbalance] = sample_steps(job, cluster);
  result.token_imbalance = token_imbalance;
  for (int parameter = 0; parameter < job.network().parameters.size(); ++parameter) {
    const ParameterSpec& spec = job.network().parameters.spec(parameter);
    const Extent extent = result.extents.emplace_back(
        spec.admission ? keyed_extent(job, parameter, *spec.admission, keys)
                       : Extent{static_cast<double>(spec.rows())});
    Cost cost =
        cost_of(job, cluster, parameter, plan.placements[parameter], usage[parameter], extent);
    if (plan.residences[parameter] == Residence::kFile) {
      const bool is_served = plan.placements[parameter] == Placement::kServer;
      (is_served ? cost.server : cost.worker).weights =
          memory_beside_file(job, plan, parameter, extent);
    }
    result.cost += cost;
    if (plan.residences[parameter] != Residence::kDevice) {
      result.host_table_bytes += cost.worker.weights;
    }
  }
  result.exchange_seconds =
      seconds_of(result.cost, job.document().config.cluster(),
                 std::ssize(plan.buckets(job.inventory(), job.options().bucket_bytes)));
  return result;
}

}  // namespace troupe
