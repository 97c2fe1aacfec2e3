#include <cstdio>
#include <exception>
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

/// Only Troupe's own errors, such as of MPI or a device, are worth a restart. The program's would
/// be thrown again.
Ending ending_of(const std::exception_ptr& failure) {
  using enum Ending::Kind;
  const comm::JobSlot slot = comm::job_slot().value_or(comm::JobSlot());
  const std::string who = slot.size > 1 ? fmt::format("rank {}: ", slot.rank) : "";
  try {
    std::rethrow_exception(failure);
  } catch (const comm::SharedError& error) {
    return {error.is_input_error() ? kBadInput : kWouldRepeat, error.what()};
  } catch (const InputError& error) {
    return {kBadInput, who + error.what()};
  } catch (const Error& error) {
    return {kBroken, who + error.what()};
  } catch (const std::exception& error) {
    return {kWouldRepeat, who + error.what()};
  } catch (...) {
    return {kWouldRepeat, who + "the program threw something that is not a std::exception"};
  }
}

void report(control::Member& member, const Ending& ending) {
  // The launcher may now kill the process, and an exception that nobody catches flushes nothing.
  std::cout.flush();
  std::fflush(nullptr);  // NOLINT(cert-err33-c): the ending is told in any case.
  member.leave(ending);
}

/// Under `troupe run`. The launcher hears of a failure or a stop before the program does, so what
/// the program does with the exception cannot change the job's status or its restarts.
void run_for_launcher(const Body& body, WorkerOptions options, int servers) {
  options.servers = servers;
  control::take_signals_as_requests();
  if (comm::job_slot()) load_kernels_eagerly();
  const std::unique_ptr<control::Member> member = control::call_launcher();
  // It outlives the report of a failure, since closing a device may wait for the other ranks.
  std::shared_ptr<WorkerState> state;
  std::exception_ptr stop;
  const auto run_rank = [&](comm::Transport& transport) {
    state = std::make_shared<WorkerState>(&transport, options, member.get());
    try {
      take_part(state, body);
    } catch (...) {
      if (!state->was_stopped()) throw;
      stop = std::current_exception();  // All ranks stop together, so MPI can end in order first.
    }
    state.reset();
    report(*member, {stop ? Ending::Kind::kStopped : Ending::Kind::kDone, "", /*is_shared=*/true});
  };
  try {
    comm::job_slot() ? comm::run_on_mpi(run_rank) : comm::run_on_threads(1, run_rank);
  } catch (...) {
    report(*member, ending_of(std::current_exception()));
    throw;
  }
  if (stop) std::rethrow_exception(stop);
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
