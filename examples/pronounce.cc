// pronounce DICTIONARY STEPS WORD...
//
// Learns to turn spellings into phonemes, with a decoder cell of its own, and prints the three best
// pronunciations of each WORD. A line of the dictionary is a word and then its phonemes.

#include <troupe/troupe.h>

#include <iostream>
#include <sstream>

namespace {

using troupe::Expr;
using troupe::Index;

constexpr Index kSymbolSize = 32;
constexpr Index kHidden = 128;
constexpr Index kBatch = 64;
constexpr Index kEnd = 0;

struct Entry {
  std::string word;
  std::vector<Index> phonemes;
};

std::vector<Entry> read_dictionary(const std::string& file, troupe::Vocabulary phonemes) {
  phonemes.add("</s>");
  std::vector<Entry> entries;
  for (const std::string& line : troupe::read_lines(file)) {
    std::istringstream text(line);
    Entry entry;
    text >> entry.word;
    for (std::string phoneme; text >> phoneme;) entry.phonemes.push_back(phonemes.add(phoneme));
    if (!entry.word.empty()) entries.push_back(entry);
  }
  return entries;
}

struct Pronouncer {
  /// A minimal gated unit with layer normalisation, which attends to the word's letters.
  troupe::StateCell decoder(troupe::Graph& graph, const std::string& word) const {
    std::vector<Expr> letters;
    for (const unsigned char byte : word) letters.push_back(graph.lookup(letter_table, byte));
    const Expr memory = troupe::concat({troupe::stack(forward.run(letters)),
                                        troupe::stack(backward.run(letters, /*reverse=*/true))});
    const auto step = [this](troupe::CellStep& cell) {
      const Expr before = cell.state("h");
      const Expr seen = troupe::concat({cell.input("phoneme"), cell.state("context"), before});
      const auto [gate, candidate] = troupe::split<2>(normalize(linear(seen, gates)) + gate_bias);
      cell.set("h", before + sigmoid(gate) * (tanh(candidate) - before));
      cell.set("context", attend(cell.state("h"), cell.input("memory"), cell.input("memory")));
      cell.output("scores",
                  linear(troupe::concat({cell.state("h"), cell.state("context")}), output));
    };
    return {.states = {{"h", row(memory, 0)}, {"context", graph.zeros(kHidden)}},
            .statics = {{"memory", memory}},
            .step = step};
  }

  /// Of each phoneme and of the end, given those before it.
  Expr losses(troupe::Graph& graph, const Entry& entry) const {
    std::vector<Index> previous = entry.phonemes;
    std::vector<Index> next = entry.phonemes;
    previous.insert(previous.begin(), kEnd);
    next.push_back(kEnd);
    const troupe::Unrolled unrolled =
        unroll(decoder(graph, entry.word), {{"phoneme", graph.lookup(phoneme_table, previous)}});
    return softmax_cross_entropy(unrolled.outputs.at("scores"), next);
  }

  /// The best three for each word.
  [[nodiscard]] auto search(const std::vector<std::string>& words) const {
    troupe::Graph graph(model);
    std::vector<troupe::SearchSource> sources;
    for (const std::string& word : words) {
      sources.push_back({decoder(graph, word), /*max_length=*/2 * std::ssize(word) + 5});
    }
    const auto feed = [&](Index phoneme) -> troupe::NamedExprs {
      return {{"phoneme", graph.lookup(phoneme_table, phoneme)}};
    };
    return beam_search(sources, {.feed = feed, .end_token = kEnd, .beam = 5, .n_best = 3});
  }

  troupe::Model& model;
  troupe::Vocabulary phonemes = model.vocabulary("phonemes");
  troupe::Parameter letter_table = model.table("letters", 256, kSymbolSize);
  troupe::Parameter phoneme_table = model.table("phonemes", phonemes.size(), kSymbolSize);
  troupe::Cell forward{model, "forward", kSymbolSize, kHidden / 2};
  troupe::Cell backward{model, "backward", kSymbolSize, kHidden / 2};
  troupe::Parameter gates = model.matrix("gates", 2 * kHidden, kSymbolSize + 2 * kHidden);
  troupe::Parameter gate_bias = model.vector("gate_bias", 2 * kHidden);
  troupe::Parameter output = model.matrix("output", phonemes.size(), 2 * kHidden);
};

void learn_and_pronounce(const troupe::Worker& worker, const std::string& dictionary, Index steps,
                         const std::vector<std::string>& words) {
  troupe::Model model(worker);
  const std::vector<Entry> entries = read_dictionary(dictionary, model.vocabulary("phonemes"));
  const Pronouncer pronouncer{model};
  troupe::Trainer trainer(model, troupe::Optimizer::adam(0.005), {.clip_norm = 1});
  while (trainer.steps() < steps) {
    troupe::Graph graph(trainer);
    std::vector<Expr> losses;
    for (const Index example : trainer.next_batch(std::ssize(entries), kBatch)) {
      losses.push_back(pronouncer.losses(graph, entries[example]));
    }
    trainer.step(losses);
  }
  if (worker.rank() != 0) return;

  for (auto word = words.begin(); const auto& best : pronouncer.search(words)) {
    for (const troupe::Hypothesis& hypothesis : best) {
      std::cout << *word << '\t' << hypothesis.log_probability << '\t';
      for (const Index id : hypothesis.tokens) std::cout << pronouncer.phonemes.token(id) << ' ';
      std::cout << '\n';
    }
    ++word;
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: pronounce DICTIONARY STEPS WORD...");
  troupe::run([&](const troupe::Worker& worker) {
    learn_and_pronounce(worker, argv[1], std::stoi(argv[2]), {argv + 3, argv + argc});
  });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
