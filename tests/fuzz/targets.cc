#include "tests/fuzz/targets.h"

#include <sys/socket.h>
#include <unistd.h>

#include "core/config/configured_model.h"
#include "core/model/model.h"
#include "core/optim/saved_keyed_table.h"
#include "dist/checkpoint/checkpoint.h"
#include "dist/control/channel.h"
#include "dist/control/session.h"
#include "dist/train/saved_states.h"
#include "kernels/cpu/cpu_device.h"
#include "tests/support/temp_folder.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;

std::vector<Path> fixtures(std::string_view kind) {
  std::vector<Path> folders(fs::directory_iterator(Path(TROUPE_FIXTURES) / kind), {});
  std::ranges::sort(folders);
  return folders;
}

/// As in the fixtures, with Adam's moments.
void restore_rows(const checkpoint::Checkpoint& saved) {
  static const std::unique_ptr<Device> device = make_cpu_device(1);
  const std::unique_ptr<Stream> stream = device->create_stream();
  const auto restore = [&](auto share) {
    share.prepare({.rule = UpdateRule::kAdam}, *stream);
    return is_taken([&] { saved.restore(share, *stream); });
  };
  ParameterSpec spec{.name = "words.weight", .shape = {8, 2}, .dtype = DType::kFloat64};
  const bool has_table = restore(Weights(spec, RowRange::dealt(8, 1, 3), *device));
  spec.admission = Admission{.capacity = 2048};
  if (!restore(KeyedTable(spec, RowRange::dealt(2, 0, 2), *device)) && !has_table) {
    throw InputError("it has neither kind of table");
  }
  if (has_table) read_states(saved, 1);
}

// The checksums are made to fit, or next to no input would get past them.
bool feed_checkpoint(std::string_view input) {
  static const TempFolder folder;
  is_taken([&] { checkpoint::Manifest::parse(input); });
  std::string body(take_file(input));
  for (int rank = 0; rank < 2; ++rank) {
    const std::string_view part = take_file(input);
    folder.write(checkpoint::part_file("", rank).string(), part);
    body += fmt::format("parts {{ bytes: {} }}\n", part.size());
  }
  folder.write(checkpoint::manifest_file("").string(), checkpoint::sign(body));
  return is_taken([] {
    const checkpoint::Checkpoint saved(folder / "");
    is_taken([&] { saved.verify(0, 1); });
    restore_rows(saved);
  });
}

std::vector<std::string> checkpoint_seeds() {
  std::vector<std::string> seeds;
  for (const Path& fixture : fixtures("checkpoints")) {
    const Path folder = fixture / "run/checkpoints/step-000000007";
    checkpoint::Manifest manifest = checkpoint::read_manifest(folder);
    manifest.parts.clear();
    manifest.identity = {{"config", "{}"}};
    seeds.push_back(fmt::format("{1}{0}{2}{0}{3}", kBetween, manifest.to_text(),
                                read_file(checkpoint::part_file(folder, 0)),
                                read_file(checkpoint::part_file(folder, 1))));
  }
  return seeds;
}

constexpr std::array kModelFiles{"model.json", "config.yaml", "weights.safetensors"};

bool feed_model(std::string_view input) {
  static const TempFolder folder;
  for (const char* name : kModelFiles) folder.write(name, take_file(input));
  return is_taken([] {
    const SafetensorsReader saved(weights_file(folder / ""));
    const Model model = load_model(folder / "");
    for (int index = 0; index < model.network->parameters.size(); ++index) {
      const ParameterSpec& spec = model.network->parameters.spec(index);
      const ConstView values = spec.admission
                                   ? SavedKeyedTable(spec, saved).values().read_all()
                                   : saved.tensor({spec.name, spec.dtype, spec.shape}).read_all();
      hash_text({values.row<char>(0), static_cast<std::size_t>(values.bytes())});
    }
  });
}

std::vector<std::string> model_seeds() {
  std::vector<std::string> seeds;
  for (const Path& fixture : fixtures("models")) {
    // SentencePiece parses its own files.
    if (model_files(fixture / "model").size() > kModelFiles.size()) continue;
    std::string& seed = seeds.emplace_back();
    for (const char* name : kModelFiles) {
      seed += read_file(fixture / "model" / name) + std::string(kBetween);
    }
  }
  return seeds;
}

// One connection speaks for the rank of its last Hello, and each frame takes a tick.
bool feed_control(std::string_view input) {
  using namespace control;  // NOLINT(google-build-using-namespace)
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) throw Error("no socket pair");
  ::send(ends[0], input.data(), input.size(), MSG_DONTWAIT);
  ::close(ends[0]);

  bool has_started = false;
  Session session(
      2, Seconds(0.02), [&](int /*rank*/, const Frame& frame) { has_started |= frame.has_start(); },
      [](const Ending& /*ending*/) {});
  std::optional<int> rank;
  const auto take = [&](const Frame& frame) {
    if (frame.has_hello() && session.can_admit(frame.hello().rank())) {
      rank = frame.hello().rank();
      session.admit(frame.hello());
    }
    if (rank) session.take(*rank, frame);
    if (frame.has_request()) session.request(frame.request().stops());
    session.tick();
  };
  asio::io_context context;
  std::make_shared<Channel>(Socket(context, asio::ip::tcp::v4(), ends[1]))->read_all(take, [&] {
    if (rank) session.lose(*rank);
  });
  context.run();
  return has_started;
}

std::vector<std::string> control_seeds() {
  std::string seed;
  const auto add = [&](const control::Frame& frame) {
    seed +=
        std::string{static_cast<char>(frame.ByteSizeLong()), 0, 0, 0} + frame.SerializeAsString();
  };
  control::Frame frame;
  for (const int rank : {0, 1}) {
    frame.mutable_hello()->set_rank(rank);
    frame.mutable_hello()->mutable_process()->set_host("host");
    add(frame);
    frame.mutable_beat()->set_doing("busy");
    add(frame);
    frame.mutable_join()->add_facts()->set_name("fact");
    frame.mutable_join()->mutable_plan()->add_placements(1);
    add(frame);
  }
  frame.mutable_farewell()->set_text("done");
  add(frame);
  return {seed};
}

}  // namespace

std::map<std::string, FuzzTarget> fuzz_targets() {
  std::map<std::string, FuzzTarget> targets = input_targets();
  targets.insert({{"checkpoint", {feed_checkpoint, checkpoint_seeds}},
                  {"control", {feed_control, control_seeds}},
                  {"encoder", encoder_target()},
                  {"events", event_target()},
                  {"model", {feed_model, model_seeds}},
                  {"prepared", prepared_target()}});
  return targets;
}

}  // namespace troupe::test
