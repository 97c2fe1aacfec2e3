troupe_library(base
  SOURCES
    base/activity.cc
    base/bulk_file.cc
    base/cgroup.cc
    base/checksum.cc
    base/differences.cc
    base/exact_sum.cc
    base/file.cc
    base/file_lock.cc
    base/host.cc
    base/message.cc
    base/profile.cc
    base/random.cc
    base/raw_key.cc
    base/suggest.cc
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE PkgConfig::Utf8proc PkgConfig::XxHash)

troupe_library(engine
  SOURCES
    tensor/ids.cc
    tensor/layout.cc
    tensor/safetensors.cc
    tensor/tensor.cc
    graph/graph.cc
    graph/print.cc
    ops/arithmetic.cc
    ops/attention.cc
    ops/checks.cc
    ops/concat.cc
    ops/dropout.cc
    ops/formula_op.cc
    ops/gates.cc
    ops/lookup.cc
    ops/matmul.cc
    ops/merge.cc
    ops/normalize.cc
    ops/pool.cc
    ops/sampling.cc
    ops/scan.cc
    ops/softmax.cc
    ops/sparse_input.cc
    passes/autobatch.cc
    passes/batch_schedule.cc
    passes/components.cc
    passes/differentiate.cc
    passes/extract_step.cc
    passes/hoist.cc
    passes/simplify.cc
    passes/trace.cc
    exec/executor.cc
    exec/memory_plan.cc
    optim/early_stopping.cc
    optim/keyed_table.cc
    optim/optimizer.cc
    optim/parameter.cc
    optim/saved_keyed_table.cc
    optim/schedule.cc
    optim/snapshot.cc
    optim/weights.cc
    nn/cells.cc
    nn/choices.cc
    nn/class_scores.cc
    nn/decoder.cc
    nn/exact_log_sum_exp.cc
    nn/layers.cc
    nn/metrics.cc
    nn/recurrent.cc
    nn/scope.cc
    nn/search.cc
    nn/state_cell.cc
  PUBLIC troupe_kernels
  PRIVATE nlohmann_json::nlohmann_json)

troupe_library(data
  SOURCES
    data/array_file.cc
    data/batch.cc
    data/batch_order.cc
    data/cache.cc
    data/cached_dataset.cc
    data/cells.cc
    data/column_formats.cc
    data/csv.cc
    data/dataset.cc
    data/decoder.cc
    data/encoding.cc
    data/field.cc
    data/format.cc
    data/json_lines.cc
    data/line_formats.cc
    data/line_reader.cc
    data/line_sample.cc
    data/paths.cc
    data/recommendation_formats.cc
    data/records.cc
    data/sequence_formats.cc
    data/shuffle.cc
    data/subwords.cc
    data/table_format.cc
    data/text.cc
    data/utf16.cc
    data/vectors.cc
    data/vocabulary.cc
  PUBLIC troupe_engine
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::SentencePiece PkgConfig::Utf8proc ZLIB::ZLIB)

troupe_protobuf(config/config.proto schema_code)

troupe_library(config
  SOURCES
    ${schema_code}
    config/cell_layer.cc
    config/decode_options.cc
    config/document.cc
    config/encoding.cc
    config/field_uses.cc
    config/formats.cc
    config/idle_keys.cc
    config/layer_group.cc
    config/layers.cc
    config/network.cc
    config/pretrained.cc
    config/schema.cc
    config/sources.cc
    config/train_options.cc
    config/yaml_documents.cc
    config/yaml_reader.cc
    config/yaml_writer.cc
  # Before troupe_data, or the linker would take some of it from SentencePiece.
  PUBLIC protobuf::libprotobuf troupe_data
  PRIVATE PkgConfig::Yaml)
target_include_directories(troupe_config SYSTEM PUBLIC ${TROUPE_GENERATED})
