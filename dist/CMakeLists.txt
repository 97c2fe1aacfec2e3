troupe_library(actor
  SOURCES actor/actor.cc
  PUBLIC troupe_base Threads::Threads
  PRIVATE Boost::headers)

troupe_library(comm
  SOURCES
    comm/communicator.cc
    comm/core_share.cc
    comm/halving.cc
    comm/host_copies.cc
    comm/host_relay.cc
    comm/joined_messages.cc
    comm/narrow_rows.cc
    comm/neighbours.cc
    comm/process_manager.cc
    comm/scratch_folder.cc
    comm/shared_heap.cc
    comm/thread_transport.cc
  PUBLIC troupe_engine)

# Apart from the rest, so that the thread sanitizer's tests need no MPI.
troupe_library(mpi
  SOURCES comm/mpi_transport.cc
  PUBLIC troupe_comm
  PRIVATE MPI::MPI_C)
target_compile_definitions(troupe_mpi PRIVATE OMPI_SKIP_MPICXX)

troupe_protobuf(control/control.proto protocol_code)
troupe_library(control
  SOURCES
    ${protocol_code}
    control/attendance.cc
    control/coordinator.cc
    control/invitation.cc
    control/member.cc
    control/rank_process.cc
    control/session.cc
    control/watch.cc
  PUBLIC troupe::protobuf troupe_comm Threads::Threads
  PRIVATE Boost::headers)
target_include_directories(troupe_control SYSTEM PUBLIC ${TROUPE_GENERATED})

# g++ warns that its thread sanitizer ignores Asio's fences. The locks beside them are enough for it.
foreach(library troupe_actor troupe_control)
  target_compile_options(${library} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endforeach()

troupe_protobuf(checkpoint/checkpoint.proto checkpoint_code)
troupe_library(checkpoint
  SOURCES
    ${checkpoint_code}
    checkpoint/checkpoint.cc
    checkpoint/checkpoint_writer.cc
    checkpoint/manifest.cc
    checkpoint/part.cc
    checkpoint/retention.cc
    checkpoint/saved_weights.cc
    checkpoint/store.cc
  PUBLIC troupe::protobuf troupe_engine)
target_include_directories(troupe_checkpoint SYSTEM PRIVATE ${TROUPE_GENERATED})

troupe_library(plan
  SOURCES
    plan/cache_size.cc
    plan/continued_run.cc
    plan/cost_model.cc
    plan/forecast.cc
    plan/job.cc
    plan/plan.cc
    plan/plan_report.cc
    plan/planner.cc
    plan/term_layout.cc
    plan/usage.cc
    plan/warm_start.cc
  PUBLIC troupe_checkpoint troupe_config troupe_report)

troupe_library(shard
  SOURCES
    shard/checkpointer.cc
    shard/early_rows.cc
    shard/gradient_accumulator.cc
    shard/held_rows.cc
    shard/model_writer.cc
    shard/replica_route.cc
    shard/shard.cc
    shard/shard_scores.cc
    shard/split_route.cc
    shard/step_sums.cc
    shard/stripes.cc
    shard/table_route.cc
    shard/term_sum.cc
  PUBLIC troupe_comm troupe_plan)

troupe_library(train
  SOURCES
    train/actors.cc
    train/best_model.cc
    train/checkpoint_schedule.cc
    train/compute.cc
    train/data_preparation.cc
    train/dev_errors.cc
    train/dev_scores.cc
    train/device_choice.cc
    train/error_report.cc
    train/exchange.cc
    train/job_summary.cc
    train/loader.cc
    train/memory_check.cc
    train/profile_report.cc
    train/rendezvous.cc
    train/reporter.cc
    train/resumption.cc
    train/reviewer.cc
    train/run_folder.cc
    train/run_report.cc
    train/run_status.cc
    train/saved_states.cc
    train/trainer.cc
    train/training_step.cc
    train/writer.cc
  PUBLIC troupe_actor troupe_control troupe_shard)
