#include <array>

#include "core/base/checksum.h"
#include "core/tensor/ids.h"
#include "core/tensor/safetensors.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"
#include "tests/support/workbench.h"

namespace troupe::test {
namespace {

TEST(Layout, PacksTheLongestSequencesFirstInEitherDirection) {
  const LayoutPtr sequences = Layout::nested(Layout::flat(3), {0, 1, 1, 4});
  EXPECT_THAT(Layout::packed(sequences, false)->packing().step_offsets, ElementsAre(0, 2, 3, 4));
  EXPECT_THAT(Layout::packed(sequences, false)->packing().source_rows, ElementsAre(1, 0, 2, 3));
  EXPECT_THAT(Layout::packed(sequences, true)->packing().source_rows, ElementsAre(3, 0, 2, 1));
  EXPECT_THAT(error_of([] { Layout::nested(Layout::flat(2), {0, 3, 2}); }),
              HasSubstr("rise from 0"));
}

TEST(DistinctIds, NumbersAnyIdsInOrderOfFirstUse) {
  std::vector<Index> original;
  for (int at = 0; at < 20000; ++at) {
    original.push_back(static_cast<Index>(RandomKey(1).with(at).below(5000) << 40));
  }
  std::vector<Index> numbers = original;
  DistinctIds<Index> distinct;
  distinct.add({}, {});
  numbers[0] = distinct.add(numbers[0]);
  for (const std::span<Index> part :
       {std::span(numbers).subspan(1, 99), std::span(numbers).subspan(100)}) {
    distinct.add(part, part);
  }
  std::map<Index, Index> expected;
  for (std::size_t at = 0; at < original.size(); ++at) {
    ASSERT_EQ(numbers[at], expected.try_emplace(original[at], std::ssize(expected)).first->second);
    ASSERT_EQ(distinct.ids()[numbers[at]], original[at]);
  }
}

TEST(Ids, TheRangeIsCheckedToItsEnds) {
  check_range(std::array<Index, 3>{-1, 0, 4}, 5, /*least=*/-1);
  using Limits = std::numeric_limits<Index>;
  for (const Index id : {Limits::min(), Index{-2}, Index{5}, Limits::max()}) {
    EXPECT_THAT(error_of([&] { check_range(std::array<Index, 2>{0, id}, 5, -1); }),
                HasSubstr(fmt::format("id {} is out", id)));
  }
}

class Safetensors : public ::testing::Test {
 protected:
  Safetensors() {
    write_values(*bench_.stream, values_, tensor_.view());
    const SafetensorsLayout layout(
        {{"w", bench_.dtype, {3000, 50}}, {"odd", DType::kFloat32, {1}}});
    std::vector<std::byte> bytes(layout.file_bytes());
    bench_.stream->download(tensor_.view(), &bytes[start_ = layout.bytes_of("w").begin]);
    std::vector<std::uint64_t> checksums;
    for (const ByteRange block : layout.blocks_from({0, layout.file_bytes()})) {
      checksums.push_back(checksum_of(std::span(bytes).subspan(block.begin, block.size())));
    }
    File file = File::create(path_);
    file.write(layout.header(checksums));
    file.write(std::span(bytes).subspan(layout.header_bytes()));
  }

  Numbers read(const std::string& name, const std::vector<Index>& shape) {
    const SafetensorsReader reader(path_);
    return read_values(*bench_.stream, reader.tensor({name, bench_.dtype, shape}).read_all());
  }

  Index start_ = 0;  ///< Of "w".
  Workbench bench_;
  TempFolder folder_;
  Path path_ = folder_ / "weights.safetensors";
  Numbers values_ = random_numbers(150000, 1);
  Tensor tensor_{*bench_.device, bench_.dtype, 3000, 50};
};

TEST_F(Safetensors, ReadsBackWhatWasWritten) { EXPECT_EQ(read("w", {3000, 50}), values_); }

TEST_F(Safetensors, FindsAChangeInExactlyTheBlocksThatAreRead) {
  constexpr Index kRowBytes = 400;
  for (const Index byte : {0, 65535, 65536, 3000 * 400 - 1}) {
    const std::string whole = read_file(path_);
    std::string changed = whole;
    changed[start_ + byte] ^= 1;
    replace_file(path_, changed);
    const SafetensorsReader reader(path_);
    SavedTensor tensor = reader.tensor({"w", bench_.dtype, {3000, 50}});
    EXPECT_NO_THROW(tensor.read(1500, 100));
    EXPECT_THAT(error_of([&] { tensor.read(byte / kRowBytes, 1); }),
                AllOf(HasSubstr(path_), HasSubstr("tensor 'w' is damaged")));
    EXPECT_NO_THROW(reader.tensor({"odd", DType::kFloat32, {1}}).read_all());
    replace_file(path_, whole);
  }
}

TEST_F(Safetensors, RefusesChecksumsOfALaterVersion) {
  std::string bytes = read_file(path_);
  constexpr std::string_view kKey = R"("troupe.checksums":")";
  bytes[bytes.find(kKey) + kKey.size()] = '2';
  replace_file(path_, bytes);
  EXPECT_THAT(error_of([&] { read("w", {3000, 50}); }), HasSubstr("checksums have version '2'"));
}

TEST_F(Safetensors, NamesAMissingTensorAWrongShapeAndACutFile) {
  EXPECT_THAT(error_of([&] { read("v", {3000, 50}); }), HasSubstr("no tensor 'v'"));
  EXPECT_THAT(error_of([&] { read("w", {50, 3000}); }), HasSubstr("is F64 [3000, 50]"));
  for (const int size : {100000, 30, 3}) {
    std::filesystem::resize_file(path_, size);
    EXPECT_THAT(error_of([&] { read("w", {3000, 50}); }),
                AllOf(HasSubstr(path_), HasSubstr("cut short")));
  }
}

}  // namespace
}  // namespace troupe::test
