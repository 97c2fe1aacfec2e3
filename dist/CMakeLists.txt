troupe_library(actor
  SOURCES actor/actor.cc
  PUBLIC troupe_base Threads::Threads
  PRIVATE Boost::headers)

troupe_library(comm
  SOURCES
    comm/communicator.cc
    comm/host_copies.cc
    comm/neighbours.cc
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
    control/session.cc
    control/watch.cc
  PUBLIC protobuf::libprotobuf troupe_comm Threads::Threads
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
    checkpoint/manifest.cc
    checkpoint/part.cc
    checkpoint/scribe.cc
    checkpoint/store.cc
  PUBLIC protobuf::libprotobuf troupe_engine)
target_include_directories(troupe_checkpoint SYSTEM PRIVATE ${TROUPE_GENERATED})

troupe_protobuf(report/events.proto events_code)
troupe_library(report
  SOURCES ${events_code} report/chart.cc report/event_log.cc report/page.cc
  PUBLIC troupe_base
  PRIVATE Boost::headers protobuf::libprotobuf)
target_include_directories(troupe_report SYSTEM PRIVATE ${TROUPE_GENERATED})

troupe_library(train
  SOURCES
    train/actors.cc
    train/answer_writer.cc
    train/carried_states.cc
    train/checkpointer.cc
    train/compute.cc
    train/console.cc
    train/cost_model.cc
    train/dev_errors.cc
    train/donor.cc
    train/exchange.cc
    train/forecast.cc
    train/gathering.cc
    train/gradient_squares.cc
    train/inference.cc
    train/introduction.cc
    train/job.cc
    train/loader.cc
    train/model.cc
    train/model_manifest.cc
    train/model_writer.cc
    train/plan.cc
    train/plan_report.cc
    train/planner.cc
    train/predictor.cc
    train/profile_report.cc
    train/replica_route.cc
    train/reporter.cc
    train/resumption.cc
    train/run_folder.cc
    train/run_report.cc
    train/runner.cc
    train/served_route.cc
    train/shard.cc
    train/shard_scores.cc
    train/share.cc
    train/table_route.cc
    train/term_sum.cc
    train/trainer.cc
    train/writer.cc
  # All that use Protocol Buffers come before troupe_config, which brings SentencePiece's.
  PUBLIC troupe_actor troupe_checkpoint troupe_comm troupe_control troupe_report troupe_config
         nlohmann_json::nlohmann_json)

troupe_protobuf(export/onnx.proto onnx_code)
troupe_library(export
  SOURCES
    ${onnx_code}
    export/onnx_graph.cc
    export/onnx_inputs.cc
    export/onnx_layers.cc
    export/onnx_model.cc
    export/onnx_recurrent.cc
    export/onnx_translation.cc
    export/saved_parameters.cc
    export/vectors.cc
  PRIVATE troupe_train)

add_subdirectory(api)
