#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "api/access.h"
#include "api/server.h"
#include "api/worker_state.h"
#include "core/base/activity.h"
#include "dist/comm/mpi_transport.h"
#include "dist/comm/process_manager.h"
#include "dist/comm/thread_transport.h"
#include "kernels/cuda/gpus.h"

namespace troupe::api {
namespace {

using control::Ending;
using detail::Call;
using detail::WorkerState;
using Body = std::function<void(const Worker&)>;

void take_part(const std::shared_ptr<WorkerState>& state, const Body& body) {
  const std::unique_ptr<WorkerState, decltype([](WorkerState* each) { each->end_job(); })> ending(
      state.get());
  if (state->is_server()) return detail::serve(state);
  const Activity activity("the program's own code");
  body(detail::Access::worker(state));
  state->roll_call().meet({Call::Kind::kEnd});  // Others may still want rows that this rank holds.
}

/// The program's own exceptions would only be thrown again after a restart.
Ending take_watched_part(comm::Transport& transport, const Body& body, const WorkerOptions& options,
                         control::Member& member) {
  using enum Ending::Kind;
  const std::string who = transport.size() == 1 ? "" : fmt::format("rank {}: ", transport.rank());
  std::shared_ptr<WorkerState> state;
  try {
    state = std::make_shared<WorkerState>(&transport, options, &member);
    take_part(state, body);
    return {kDone, "", /*is_shared=*/true};
  } catch (const comm::SharedError& error) {
    return {error.is_input_error() ? kBadInput : kWouldRepeat, error.what()};
  } catch (const InputError& error) {
    return {kBadInput, who + error.what()};
  } catch (const Error& error) {
    if (state && state->was_stopped()) return {kStopped, "", /*is_shared=*/true};
    return {kBroken, who + error.what()};
  } catch (const std::exception& error) {
    return {kWouldRepeat, who + error.what()};
  }
}

/// Under `troupe run`. It returns only on a worker of a job that has done its work. Otherwise the
/// launcher says how the job ended, and the rest of the program must not take it for finished.
void run_for_launcher(const Body& body, WorkerOptions options, int servers) {
  options.servers = servers;
  control::take_signals_as_requests();
  if (comm::job_slot()) load_kernels_eagerly();
  const std::unique_ptr<control::Member> member = control::call_launcher();
  bool goes_on = false;
  const auto run_rank = [&](comm::Transport& transport) {
    const Ending ending = take_watched_part(transport, body, options, *member);
    std::cout.flush();
    std::fflush(nullptr);  // NOLINT(cert-err33-c): the process may end in the next line.
    control::leave(*member, ending);
    goes_on = ending.kind == Ending::Kind::kDone && transport.rank() < transport.size() - servers;
  };
  comm::job_slot() ? comm::run_on_mpi(run_rank) : comm::run_on_threads(1, run_rank);
  if (!goes_on) std::_Exit(0);  // mpirun would take another status for a crash.
}

}  // namespace

Worker::Worker(const WorkerOptions& options)
    : state_(std::make_shared<WorkerState>(nullptr, options)) {}

int Worker::rank() const { return state_->rank(); }

int Worker::ranks() const { return state_->cluster().workers; }

double Worker::sum(double value) const {
  double total = 0;
  for (const Call& call : state_->roll_call().meet({Call::Kind::kSum, value})) total += call.number;
  return total;
}

void run(const Body& body, const WorkerOptions& options) {
  if (const std::optional<int> servers = control::take_servers_of_program()) {
    return run_for_launcher(body, options, *servers);
  }
  if (!comm::job_slot()) return take_part(std::make_shared<WorkerState>(nullptr, options), body);
  load_kernels_eagerly();
  comm::run_on_mpi([&](comm::Transport& transport) {
    take_part(std::make_shared<WorkerState>(&transport, options), body);
  });
}

void run_on_threads(int ranks, const Body& body, const WorkerOptions& options) {
  if (ranks < 1) throw InputError("a job needs at least 1 rank, got {}", ranks);
  comm::run_on_threads(ranks, [&](comm::Transport& transport) {
    take_part(std::make_shared<WorkerState>(&transport, options), body);
  });
}

}  // namespace troupe::api
