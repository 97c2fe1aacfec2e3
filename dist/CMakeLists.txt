troupe_library(actor
  SOURCES actor/actor.cc
  PUBLIC troupe_base Threads::Threads
  PRIVATE Boost::headers)
# g++ warns that its thread sanitizer ignores Asio's fences. The locks beside them are enough for it.
target_compile_options(troupe_actor PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

troupe_library(comm
  SOURCES comm/communicator.cc comm/host_copies.cc comm/thread_transport.cc
  PUBLIC troupe_engine)

# Apart from the rest, so that the thread sanitizer's tests need no MPI.
troupe_library(mpi
  SOURCES comm/mpi_transport.cc
  PUBLIC troupe_comm
  PRIVATE MPI::MPI_C)
target_compile_definitions(troupe_mpi PRIVATE OMPI_SKIP_MPICXX)

troupe_library(train
  SOURCES
    train/compute.cc
    train/console.cc
    train/exchange.cc
    train/job.cc
    train/loader.cc
    train/model.cc
    train/predictor.cc
    train/reporter.cc
    train/row_reducer.cc
    train/run_folder.cc
    train/runner.cc
    train/shard.cc
    train/share.cc
    train/trainer.cc
    train/writer.cc
  PUBLIC troupe_actor troupe_comm troupe_config nlohmann_json::nlohmann_json)
