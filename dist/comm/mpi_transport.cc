#include "dist/comm/mpi_transport.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "core/base/activity.h"
#include "core/base/environment.h"
#include "core/base/error.h"
#include "dist/comm/process_manager.h"
#include "dist/comm/scratch_folder.h"

namespace troupe::comm {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// MPI counts in int, so a long message goes in parts.
constexpr std::size_t kPartBytes = 16 << 20;
// MPI advances only while it is polled. After this long with no part done, the peer is busy with
// something else, and polling slows down to leave it the core.
constexpr auto kEagerTime = 50ms;
constexpr auto kNapTime = 200us;

void check(int status, std::string_view call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw Error("{} failed: {}", call, std::string_view(text.data(), length));
}

class Polling {
 public:
  explicit Polling(Deadline deadline) : deadline_(deadline) {}

  void note_news() {
    last_news_ = Clock::now();
    note_progress();
  }

  /// Between two polls. Returns false at the deadline.
  template <class BeforeNap>
  bool pause(const BeforeNap& before_nap) {
    const Clock::time_point now = Clock::now();
    if (now >= deadline_) return false;
    if (now - last_news_ < kEagerTime) {
      std::this_thread::yield();
    } else {
      before_nap();
      std::this_thread::sleep_for(kNapTime);
    }
    return true;
  }

 private:
  Deadline deadline_;
  Clock::time_point last_news_ = Clock::now();
};

class MpiTransport final : public Transport {
 public:
  MpiTransport() {
    check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check(MPI_Comm_rank(MPI_COMM_WORLD, &rank_), "MPI_Comm_rank");
    check(MPI_Comm_size(MPI_COMM_WORLD, &size_), "MPI_Comm_size");
    // A host goes by its first rank. Ranks in containers of their own count as hosts apart.
    MPI_Comm host{};
    check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &host),
          "MPI_Comm_split_type");
    int first = rank_;
    check(MPI_Bcast(&first, 1, MPI_INT, 0, host), "MPI_Bcast");
    check(MPI_Comm_free(&host), "MPI_Comm_free");
    hosts_.resize(size_);
    check(MPI_Allgather(&first, 1, MPI_INT, hosts_.data(), 1, MPI_INT, MPI_COMM_WORLD),
          "MPI_Allgather");
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] int host_of(int rank) const override { return hosts_[rank]; }

  std::optional<int> transfer(std::span<const Send> sends, std::span<const Receive> receives,
                              Deadline deadline) override {
    requests_.clear();
    parts_.clear();
    // A long message waits for its receiver's consent. A rank that gave its consent before it had
    // asked for the peer's would get that behind all the peer's data, and the two would take turns.
    for (const Send& send : sends) start(send, MPI_Isend, "MPI_Isend");
    const auto send_count = static_cast<int>(parts_.size());
    for (const Receive& receive : receives) start(receive, MPI_Irecv, "MPI_Irecv");

    std::vector<int> done(parts_.size());
    std::vector<MPI_Status> statuses(parts_.size());
    Polling polling(deadline);
    for (auto left = static_cast<int>(parts_.size()); left > 0;) {
      int count = 0;
      const int status = MPI_Testsome(static_cast<int>(requests_.size()), requests_.data(), &count,
                                      done.data(), statuses.data());
      if (status != MPI_ERR_IN_STATUS) check(status, "MPI_Testsome");
      for (int index = 0; index < count; ++index) {
        const int error = status == MPI_SUCCESS ? MPI_SUCCESS : statuses[index].MPI_ERROR;
        if (done[index] >= send_count) check_size(parts_[done[index]], statuses[index], error);
        check(error, "an MPI transfer");
      }
      left -= count;
      if (count > 0) {
        polling.note_news();
      } else if (!polling.pause([&] { note_awaited(awaited_peer()); })) {
        return awaited_peer();
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] bool has_allreduce() const override { return true; }

  // The calls that block take no deadline.
  bool allreduce(std::span<const int> ranks, View values, Deadline deadline) override {
    const auto& [host, leaders, is_leader] = levels_of(ranks);
    MPI_Datatype type = values.dtype == DType::kFloat32 ? MPI_FLOAT : MPI_DOUBLE;
    const auto count = static_cast<int>(values.cols);
    MPI_Request request{};
    if (host != MPI_COMM_NULL) {
      check(MPI_Ireduce(is_leader ? MPI_IN_PLACE : values.data, values.data, count, type, MPI_SUM,
                        0, host, &request),
            "MPI_Ireduce");
      if (!wait_for(request, deadline)) return false;
    }
    if (leaders != MPI_COMM_NULL) {
      check(MPI_Iallreduce(MPI_IN_PLACE, values.data, count, type, MPI_SUM, leaders, &request),
            "MPI_Iallreduce");
      if (!wait_for(request, deadline)) return false;
    }
    if (host == MPI_COMM_NULL) return true;
    check(MPI_Ibcast(values.data, count, type, 0, host, &request), "MPI_Ibcast");
    return wait_for(request, deadline);
  }

 private:
  struct Part {
    int peer;
    int bytes;
  };

  /// Either is null unless this rank is one of at least two in it.
  struct Levels {
    MPI_Comm host = MPI_COMM_NULL;
    MPI_Comm leaders = MPI_COMM_NULL;  ///< The first rank of each host.
    bool is_leader = false;
  };

  const Levels& levels_of(std::span<const int> ranks) {
    const auto [found, is_new] = levels_.try_emplace({ranks.begin(), ranks.end()});
    if (!is_new) return found->second;
    std::map<int, std::vector<int>> by_host;
    std::vector<int> leaders;
    for (const int rank : ranks) {
      by_host[hosts_[rank]].push_back(rank);
      if (by_host[hosts_[rank]].size() == 1) leaders.push_back(rank);
    }
    const std::vector<int>& own = by_host[hosts_[rank_]];
    const bool is_leader = own.front() == rank_;
    return found->second = {communicator_of(own),
                            is_leader ? communicator_of(leaders) : MPI_COMM_NULL, is_leader};
  }

  /// Only those ranks call this.
  static MPI_Comm communicator_of(std::span<const int> ranks) {
    if (ranks.size() == 1) return MPI_COMM_NULL;
    MPI_Group world{};
    MPI_Group group{};
    MPI_Comm made{};
    check(MPI_Comm_group(MPI_COMM_WORLD, &world), "MPI_Comm_group");
    check(MPI_Group_incl(world, static_cast<int>(ranks.size()), ranks.data(), &group),
          "MPI_Group_incl");
    check(MPI_Comm_create_group(MPI_COMM_WORLD, group, /*tag=*/1, &made), "MPI_Comm_create_group");
    check(MPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    for (MPI_Group* done : {&world, &group}) check(MPI_Group_free(done), "MPI_Group_free");
    return made;
  }

  static bool wait_for(MPI_Request& request, Deadline deadline) {
    for (Polling polling(deadline);;) {
      int is_done = 0;
      check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), "an MPI collective");
      if (is_done != 0) return true;
      if (!polling.pause([] {})) return false;
    }
  }

  template <class Message, class Call>
  void start(const Message& message, Call call, std::string_view name) {
    for (std::size_t first = 0; first < message.bytes.size(); first += kPartBytes) {
      const auto bytes = static_cast<int>(std::min(kPartBytes, message.bytes.size() - first));
      parts_.push_back({message.peer, bytes});
      check(call(&message.bytes[first], bytes, MPI_BYTE, message.peer, /*tag=*/0, MPI_COMM_WORLD,
                 &requests_.emplace_back()),
            name);
    }
  }

  static void check_size(Part part, const MPI_Status& status, int error) {
    int bytes = part.bytes;
    if (error == MPI_SUCCESS) check(MPI_Get_count(&status, MPI_BYTE, &bytes), "MPI_Get_count");
    if (error == MPI_ERR_TRUNCATE || bytes != part.bytes) {
      throw Error("rank {} sent a message of another size than was expected", part.peer);
    }
  }

  /// The receives are last, and tell more.
  [[nodiscard]] int awaited_peer() const {
    const auto is_open = [](MPI_Request request) { return request != MPI_REQUEST_NULL; };
    const auto open = std::ranges::find_if(requests_.rbegin(), requests_.rend(), is_open);
    return parts_[requests_.rend() - open - 1].peer;
  }

  int rank_ = 0;
  int size_ = 1;
  std::vector<int> hosts_;                     ///< By rank.
  std::map<std::vector<int>, Levels> levels_;  ///< By the ranks of a sum.
  std::vector<MPI_Request> requests_;
  std::vector<Part> parts_;  ///< For each request.
};

/// Each process would otherwise do the whole job, over the files of the others.
[[noreturn]] void refuse_lone_rank(const JobSlot& slot) {
  const bool is_srun = slot.manager == JobSlot::Manager::kSrun;
  throw InputError("{} started {} processes, but MPI sees only one; {}",
                   is_srun ? "srun" : "the MPI launcher", slot.size.value_or(0),
                   is_srun ? "give srun an MPI plug-in that works, such as --mpi=pmix"
                           : "use the mpirun that belongs to " + mpi_version());
}

/// Puts Open MPI's shared memory where it has room and will not be left behind: in the launcher's
/// folder, or else in a new one, which is returned.
std::unique_ptr<ScratchFolder> place_shared_memory(int ranks_on_host) {
  constexpr std::array kSettings{"OMPI_MCA_btl_vader_backing_directory",  // Open MPI 4
                                 "OMPI_MCA_btl_sm_backing_directory"};
  if (environment(kSettings[0]) || environment(kSettings[1])) return nullptr;
  std::unique_ptr<ScratchFolder> own;
  Path folder = environment(kScratchVariable).value_or("");
  if (::access(folder.c_str(), W_OK) != 0) {
    own = std::make_unique<ScratchFolder>(ranks_on_host);
    folder = own->path();
  }
  // Open MPI 5 takes the older name too.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): starting MPI sets variables as well.
  ::setenv(kSettings[0], folder.c_str(), 1);
  return own;
}

}  // namespace

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string all = text.data();
  return all.substr(0, all.find_first_of(",\n"));
}

void run_on_mpi(const std::function<void(Transport&)>& body) {
  int has_started = 0;
  check(MPI_Initialized(&has_started), "MPI_Initialized");
  if (has_started != 0) {
    throw InputError("MPI was started before, and a process can start it only once");
  }
  const JobSlot slot = job_slot().value_or(JobSlot());
  // Open MPI 4 would abort instead.
  if (!slot.has_pmi) refuse_lone_rank(slot);
  const std::unique_ptr<ScratchFolder> scratch = place_shared_memory(slot.size_on_host);
  int granted = 0;
  {
    const Activity activity("the start of MPI", Activity::Kind::kWait);
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted), "MPI_Init_thread");
  }
  if (granted < MPI_THREAD_SERIALIZED) {
    throw Error("this MPI cannot be called from a second thread");
  }
  MpiTransport transport;
  if (transport.size() == 1 && slot.size > 1) {
    check(MPI_Finalize(), "MPI_Finalize");
    refuse_lone_rank(slot);
  }
  body(transport);
  check(MPI_Finalize(), "MPI_Finalize");
}

}  // namespace troupe::comm
