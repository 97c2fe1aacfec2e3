troupe_library(base
  SOURCES
    base/activity.cc
    base/bulk_file.cc
    base/cgroup.cc
    base/checksum.cc
    base/cores.cc
    base/differences.cc
    base/exact_sum.cc
    base/file.cc
    base/file_lock.cc
    base/host.cc
    base/message.cc
    base/profile.cc
    base/random.cc
    base/raw_key.cc
    base/scattered_reader.cc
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
    ops/cached.cc
    ops/checks.cc
    ops/concat.cc
    ops/convolution.cc
    ops/crf.cc
    ops/ctc.cc
    ops/dropout.cc
    ops/elementwise.cc
    ops/gates.cc
    ops/layer_norm.cc
    ops/lookup.cc
    ops/matmul.cc
    ops/merge.cc
    ops/multi_head.cc
    ops/normalize.cc
    ops/pairwise_dots.cc
    ops/pool.cc
    ops/positions.cc
    ops/sampling.cc
    ops/scan.cc
    ops/softmax.cc
    ops/sparse_input.cc
    passes/autobatch.cc
    passes/batch_schedule.cc
    passes/components.cc
    passes/differentiate.cc
    passes/extract_step.cc
    passes/fuse.cc
    passes/hoist.cc
    passes/loop_body.cc
    passes/program.cc
    passes/recompute.cc
    passes/simplify.cc
    passes/trace.cc
    exec/executor.cc
    exec/executor_loops.cc
    exec/memory_plan.cc
    optim/early_stopping.cc
    optim/keyed_table.cc
    optim/optimizer.cc
    optim/parameter.cc
    optim/row_cache.cc
    optim/row_file.cc
    optim/row_store.cc
    optim/saved_keyed_table.cc
    optim/schedule.cc
    optim/snapshot.cc
    optim/weights.cc
    nn/cells.cc
    nn/interactions.cc
    nn/layers.cc
    nn/recurrent.cc
    nn/scope.cc
    nn/similarity.cc
    nn/state_cell.cc
    nn/transformer.cc
    metrics/calibration.cc
    metrics/chunks.cc
    metrics/classes.cc
    metrics/exact_log_sum_exp.cc
    metrics/metric_state.cc
    metrics/metrics.cc
    metrics/ranks.cc
    metrics/retrieval.cc
    metrics/sequences.cc
    decode/caches.cc
    decode/choices.cc
    decode/class_scores.cc
    decode/decoder.cc
    decode/search.cc
    decode/tagging.cc
    decode/transcription.cc
  PUBLIC troupe_kernels
  PRIVATE nlohmann_json::nlohmann_json)

troupe_library(data
  SOURCES
    data/io/arrow_column.cc
    data/io/block_file.cc
    data/io/cache.cc
    data/io/codec.cc
    data/io/csv_splitter.cc
    data/io/external_sort.cc
    data/io/guesses.cc
    data/io/in_order.cc
    data/io/instant.cc
    data/io/line_reader.cc
    data/io/numbers.cc
    data/io/parquet_file.cc
    data/io/paths.cc
    data/io/text.cc
    data/io/text_stream.cc
    data/io/words.cc
    data/formats/arrow_table.cc
    data/formats/column_formats.cc
    data/formats/csv.cc
    data/formats/event_log.cc
    data/formats/event_split.cc
    data/formats/events.cc
    data/formats/format.cc
    data/formats/joined_table.cc
    data/formats/json_lines.cc
    data/formats/line_formats.cc
    data/formats/nested_cell.cc
    data/formats/parquet.cc
    data/formats/recommendation_formats.cc
    data/formats/record_batch.cc
    data/formats/records.cc
    data/formats/rows.cc
    data/formats/sequence_formats.cc
    data/formats/table_columns.cc
    data/formats/table_format.cc
    data/encode/cached_dataset.cc
    data/encode/catalog.cc
    data/encode/chunk.cc
    data/encode/dataset.cc
    data/encode/encoder_text.cc
    data/encode/encoding.cc
    data/encode/field.cc
    data/encode/field_profile.cc
    data/encode/first_pass.cc
    data/encode/line_sample.cc
    data/encode/number_statistics.cc
    data/encode/packed_row.cc
    data/encode/prepare.cc
    data/encode/prepared_data.cc
    data/encode/ragged.cc
    data/encode/selection.cc
    data/encode/source.cc
    data/encode/subwords.cc
    data/encode/token_table.cc
    data/encode/tokeniser.cc
    data/encode/vectors.cc
    data/encode/vocabulary.cc
    data/encode/wordpiece.cc
    data/batch/batch.cc
    data/batch/batch_order.cc
    data/batch/delay.cc
    data/batch/block_shuffle.cc
    data/batch/histories.cc
    data/batch/length_batches.cc
    data/batch/shuffle.cc
  PUBLIC troupe_engine
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::SentencePiece PkgConfig::Utf8proc ZLIB::ZLIB
    PkgConfig::Simdjson PkgConfig::Zstd ${Csv_LIBRARY} ${CMAKE_DL_LIBS})
# simdjson's header takes long to compile, and only this file needs it.
set_source_files_properties(data/formats/json_lines.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(TROUPE_ARROW_LIBRARIES)
  add_subdirectory(data/parquet)
  add_dependencies(troupe_data troupe_parquet)
endif()

# A new head is a new file, which needs no line here.
file(GLOB heads CONFIGURE_DEPENDS heads/*.cc)
troupe_library(heads
  SOURCES ${heads}
  PUBLIC troupe_data)

troupe_library(model
  SOURCES
    model/answer_writer.cc
    model/bert_architecture.cc
    model/bert_folder.cc
    model/bert_layer.cc
    model/builder.cc
    model/candidates.cc
    model/column_crosses.cc
    model/column_group.cc
    model/cost.cc
    model/inference.cc
    model/layer_group.cc
    model/layers.cc
    model/length_limits.cc
    model/micro_batch.cc
    model/model_manifest.cc
    model/nested_layers.cc
    model/network.cc
    model/predictor.cc
    model/runner.cc
    model/spans.cc
  PUBLIC troupe_heads nlohmann_json::nlohmann_json
  PRIVATE Eigen3::Eigen)

troupe_protobuf(config/config.proto schema_code)
troupe_library(schema
  SOURCES ${schema_code}
  PUBLIC troupe::protobuf)
target_include_directories(troupe_schema SYSTEM PUBLIC ${TROUPE_GENERATED})

troupe_library(config
  SOURCES
    config/column_groups.cc
    config/configured_model.cc
    config/decode_options.cc
    config/document.cc
    config/encoders.cc
    config/encoding.cc
    config/formats.cc
    config/idle_keys.cc
    config/model_spec.cc
    config/pretrained.cc
    config/schema.cc
    config/sources.cc
    config/tables.cc
    config/train_options.cc
    config/yaml_documents.cc
    config/yaml_reader.cc
    config/yaml_writer.cc
  PUBLIC troupe_schema troupe_model
  PRIVATE PkgConfig::Yaml)

troupe_protobuf(report/events.proto events_code)
troupe_library(report
  SOURCES
    ${events_code}
    report/chart.cc
    report/console.cc
    report/event_log.cc
    report/figures.cc
    report/page.cc
  PUBLIC troupe_engine nlohmann_json::nlohmann_json
  PRIVATE Boost::headers troupe::protobuf)
target_include_directories(troupe_report SYSTEM PRIVATE ${TROUPE_GENERATED})

troupe_protobuf(export/onnx.proto onnx_code)
troupe_library(export
  SOURCES
    ${onnx_code}
    export/compact.cc
    export/delta.cc
    export/delta_folder.cc
    export/exported_model.cc
    export/input_order.cc
    export/onnx_cells.cc
    export/onnx_decoder.cc
    export/onnx_file.cc
    export/onnx_graph.cc
    export/onnx_interface.cc
    export/onnx_lowering.cc
    export/onnx_model.cc
    export/onnx_ops.cc
    export/onnx_padding.cc
    export/onnx_transformer.cc
    export/saved_parameters.cc
    export/transformers.cc
    export/vector_file.cc
    export/vectors.cc
  PRIVATE troupe_config nlohmann_json::nlohmann_json)
