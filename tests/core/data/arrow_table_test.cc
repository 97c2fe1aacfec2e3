// What a frame's stream may hold and a Parquet file's never does: slices, and lists that are views.

#include "core/data/formats/arrow_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cerrno>

namespace troupe::data {
namespace {

/// A type and one array of it, over buffers that the test owns.
struct HandMadeArray {
  HandMadeArray(const char* name, const char* format, Index offset, Index length,
                std::vector<const void*> own_buffers,
                const std::vector<HandMadeArray*>& children = {})
      : buffers(std::move(own_buffers)) {
    for (HandMadeArray* child : children) {
      schemas.push_back(&child->schema);
      arrays.push_back(&child->array);
    }
    schema = {.format = format,
              .name = name,
              .n_children = std::ssize(schemas),
              .children = schemas.data(),
              .release = [](ArrowSchema* self) { self->release = nullptr; }};
    array = {.length = length,
             .null_count = -1,
             .offset = offset,
             .n_buffers = std::ssize(buffers),
             .n_children = std::ssize(arrays),
             .buffers = buffers.data(),
             .children = arrays.data(),
             .release = [](ArrowArray* self) { self->release = nullptr; }};
  }

  /// It gives the array once, and then fails.
  ArrowArrayStream stream() {
    static constexpr auto kOwner = [](ArrowArrayStream* self) {
      return static_cast<HandMadeArray*>(self->private_data);
    };
    return {.get_schema =
                [](ArrowArrayStream* self, ArrowSchema* out) {
                  *out = kOwner(self)->schema;
                  return 0;
                },
            .get_next =
                [](ArrowArrayStream* self, ArrowArray* out) {
                  if (std::exchange(kOwner(self)->is_given, true)) return EIO;
                  *out = kOwner(self)->array;
                  return 0;
                },
            .get_last_error = [](ArrowArrayStream* /*self*/) { return "the frame is gone"; },
            .private_data = this};
  }

  std::vector<const void*> buffers;
  std::vector<ArrowSchema*> schemas;
  std::vector<ArrowArray*> arrays;
  ArrowSchema schema{};
  ArrowArray array{};
  bool is_given = false;
};

TEST(ArrowTable, ReadsSlicesAndViewsAndHandsOverWhatCameBeforeAFailure) {
  const std::array<std::int16_t, 8> numbers{10, 11, 12, 13, 14, 15, 16, 17};
  const std::array<std::int32_t, 4> starts{0, 0, 4, 1};
  const std::array<std::int32_t, 4> sizes{0, 0, 1, 2};
  const std::uint8_t all_but_the_fifth = 0b1110'1111;
  HandMadeArray ids("id", "s", 2, 3, {&all_but_the_fifth, numbers.data()});
  HandMadeArray entries("", "s", 1, 7, {nullptr, numbers.data()});
  HandMadeArray views("views", "+vl", 1, 3, {nullptr, starts.data(), sizes.data()}, {&entries});
  HandMadeArray pairs("pairs", "+w:2", 0, 3, {nullptr}, {&entries});
  HandMadeArray root("", "+s", 1, 2, {nullptr}, {&pairs, &ids, &views});

  const std::vector<TableColumn> columns{
      {"id"},
      {"views", ColumnType::kList},
      {.name = "pairs", .type = ColumnType::kVector, .width = 2}};
  const ArrowTable table{.name = "frame", .records = {columns}};
  std::vector<std::vector<Tokens>> rows;
  const auto collect = [&](const RecordBatch& batch) {
    for (Index row = 0; row < batch.size(); ++row) rows.push_back(example_at(batch, row).columns);
  };
  ArrowArrayStream stream = root.stream();
  EXPECT_THAT([&] { table.read(stream, collect); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("the frame is gone")));
  const std::vector<std::vector<Tokens>> expected{{{"13"}, {"15"}, Tokens{"13", "14"}},
                                                  {{""}, Tokens{"12", "13"}, Tokens{"15", "16"}}};
  EXPECT_EQ(rows, expected);
}

}  // namespace
}  // namespace troupe::data
