// The reader of prepared data.

#include "core/config/encoding.h"
#include "core/data/batch/batch_order.h"
#include "core/data/encode/cached_dataset.h"
#include "core/data/encode/prepared_data.h"
#include "tests/fuzz/targets.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

struct PreparedCase {
  const char* config;
  const char* sample;
};

constexpr std::array<PreparedCase, 2> kPreparedCases{{
    {R"(
data:
  format: table
  column_types: {a: text, b: list}
  fields: {a: {rare_dropout: 1}, letters: {column: a, characters: true}, b: {raw: true}}
model:
  w: {embedding: {field: letters, dim: 1}}
  x: {embedding: {field: a, dim: 1}}
  y: {embedding: {field: b, dim: 1}}
  n: {numbers: c}
  z: {softmax: {input: n, target: d}}
)",
     "a,b,c,d\nan ox,1 -2 key,0.5,yes\n,a-key-of-over-fifteen-bytes,1e-9,no\n"},
    {"{data: {format: text}, model: {a: {embedding: {field: text, dim: 1, previous: true}}}}",
     "a b c\nb c\n"},
}};

data::Encoding encoding_of(std::size_t number) {
  static const std::array documents{config::parse_document(kPreparedCases[0].config, ""),
                                    config::parse_document(kPreparedCases[1].config, "")};
  return config::make_encoding(documents.at(number));
}

/// The input is blocks, each after its section and its size. They get right checksums here, or
/// hardly any input would reach the code behind those.
std::string sealed(std::string_view input) {
  data::BlockWriter writer(nullptr, 0);
  for (data::ByteReader bytes(input); bytes.left() > 0;) {
    const int section = bytes.fixed<std::uint8_t>();
    writer.add(section, bytes.text());
  }
  return writer.finish();
}

void read_everything(std::string file, data::Encoding encoding) {
  const auto prepared = std::make_shared<const data::PreparedData>(
      std::make_shared<const data::BlockFile>(std::move(file), 0));
  prepared->teach(encoding);
  const data::Dataset dataset(encoding, prepared);
  std::vector<data::BatchOptions> orders{{.size = 2, .shuffle_blocks = 1}, {.tokens = 4}};
  if (encoding.fields.front().is_generated) orders.push_back({.size = 2, .window = 1 << 20});
  for (const data::BatchOptions& options : orders) {
    data::BatchOrder order(dataset, options, RandomKey(1));
    for (Index batch = 0; batch < order.batch_count(); ++batch) {
      order.micro_batches(batch, {.micro_batches_each = 2}, RandomKey(2));
    }
  }
  const int target = static_cast<int>(encoding.fields.size()) - 1;
  for (Index example = 0; example < dataset.size(); ++example) {
    for (const Index id : dataset.ids_of(target, example)) {
      static_cast<void>(dataset.label(target, id).size());
    }
  }
}

// The first byte chooses the config, and whether the rest is a whole file.
bool feed_prepared(std::string_view input) {
  if (input.empty()) return false;
  const auto choice = static_cast<unsigned char>(input.front());
  const std::string_view rest = input.substr(1);
  try {
    return is_taken([&] {
      read_everything(choice < 128 ? sealed(rest) : std::string(rest),
                      encoding_of(choice % kPreparedCases.size()));
    });
  } catch (const data::Damage&) {
    return false;
  }
}

std::vector<std::string> prepared_seeds() {
  const TempFolder folder;
  std::vector<std::string> seeds;
  for (std::size_t number = 0; number < kPreparedCases.size(); ++number) {
    data::Encoding encoding = encoding_of(number);
    const data::Dataset dataset =
        data::load_training_set({{folder.write("data", kPreparedCases[number].sample)}}, encoding);
    const data::BlockFilePtr file = dataset.prepared()->file();
    std::string blocks;
    for (int section = 0; section < data::BlockFile::kMostSections; ++section) {
      for (Index block = 0; block < file->count(section); ++block) {
        blocks += static_cast<char>(section);
        data::put_text(file->read(section, block), blocks);
      }
    }
    seeds.push_back(static_cast<char>(number) + blocks);
    seeds.push_back(static_cast<char>(128 + number) + sealed(blocks));
  }
  return seeds;
}

}  // namespace

FuzzTarget prepared_target() { return {feed_prepared, prepared_seeds}; }

}  // namespace troupe::test
