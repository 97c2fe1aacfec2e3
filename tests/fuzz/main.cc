// libFuzzer's entry points. scripts/checks/fuzz gives the target's name as that of the corpus's
// folder.

#include <fmt/core.h>

#include <cstdint>

#include "core/base/file.h"
#include "tests/fuzz/targets.h"

namespace {

troupe::test::FuzzTarget& target() {
  static troupe::test::FuzzTarget chosen;
  return chosen;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** words) {
  const troupe::Path corpus = (*words)[1];
  target() = troupe::test::fuzz_targets().at(corpus.filename());
  troupe::make_folder(corpus);
  for (int number = 0; const std::string& seed : target().seeds()) {
    troupe::replace_file(corpus / fmt::format("seed-{}", number++), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  target().feed({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)
