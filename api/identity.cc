#include "api/identity.h"

#include <fmt/ranges.h>

#include <array>

#include "core/base/numbers_from.h"

namespace troupe::api::detail {
namespace {

std::uint64_t hash_of_values(ModelState& model, int parameter) {
  const ParameterSpec& spec = model.spec(parameter);
  const Index rows_at_once = ceil_div(1 << 16, spec.cols());
  RandomKey hash;
  for (Index first = 0; first < spec.rows(); first += rows_at_once) {
    const Tensor rows = model.read_rows(
        parameter, numbers_from(first, std::min(first + rows_at_once, spec.rows())));
    const std::vector<double> values = read_values(model.stream(), rows.view());
    hash = hash.with(std::string_view(reinterpret_cast<const char*>(values.data()),
                                      values.size() * sizeof(double)));
    note_progress();
  }
  return hash.bits();
}

}  // namespace

Facts identity_of(const ModelState& model, UpdateRule rule) {
  constexpr std::array kRules{"sgd", "momentum", "adagrad", "row_adagrad", "adam"};
  Facts facts{{"the seed", std::to_string(model.seed().bits())},
              {"the optimizer", kRules.at(static_cast<std::size_t>(rule))}};
  for (int parameter = 0; parameter < model.size(); ++parameter) {
    const ParameterSpec& spec = model.spec(parameter);
    facts[fmt::format("the parameter '{}'", spec.name)] =
        fmt::format("{}{} {}{}", spec.frozen ? "frozen " : "", name_of(spec.dtype), spec.shape,
                    spec.is_table ? " table" : "");
  }
  for (const auto& [name, vocabulary] : model.vocabularies()) {
    RandomKey hash;
    for (const std::string& token : vocabulary.tokens()) hash = hash.with(token);
    facts[fmt::format("the vocabulary '{}'", name)] =
        fmt::format("{} tokens with hash {:016x}", vocabulary.size(), hash.bits());
  }
  return facts;
}

void check_workers_agree(ModelState& model, Facts identity, const std::string& settings) {
  constexpr std::string_view kWhat = "the check that the ranks agree";
  comm::Communicator& ranks = model.worker().ranks();
  if (ranks.size() == 1) return;
  const bool is_server = model.worker().is_server();
  Facts facts = std::move(identity);
  facts["the optimizer's numbers and the trainer's options"] = settings;
  for (int parameter = 0; parameter < model.size() && !is_server; ++parameter) {
    const ParameterSpec& spec = model.spec(parameter);
    facts[fmt::format("the start of '{}'", spec.name)] = fmt::format(
        "number {} with rate factor {} and {}", parameter, spec.rate_factor,
        model.is_split(parameter)
            ? fmt::format("the placement {}", name_of(model.plan().placements[parameter]))
            : fmt::format("values of hash {:016x}", hash_of_values(model, parameter)));
  }
  std::string mine;
  Json::to_cbor(Json(facts), mine);
  const std::string first = ranks.broadcast_text(mine, kWhat);
  ranks.agree(kWhat, [&] {
    if (is_server) return;
    const std::string found = differences(Json::from_cbor(first).get<Facts>(), "on rank 0", facts,
                                          fmt::format("on rank {}", ranks.rank()));
    if (!found.empty()) throw InputError("the ranks differ: {}", found);
  });
}

}  // namespace troupe::api::detail
