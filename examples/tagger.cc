// tagger TRAIN TEST OUT [EPOCHS]
//
// A BiLSTM tagger, written for one sentence, that reads rare and unknown words letter by letter.
// Its files have a word and its tag on each line, and an empty line after each sentence. It tags
// TEST with the model that it has saved.

#include <troupe/troupe.h>

#include <iostream>
#include <sstream>

namespace {

using troupe::Expr;
using troupe::Index;

constexpr Index kWordSize = 64;
constexpr Index kLetterSize = 24;
constexpr Index kHidden = 64;
constexpr Index kBatch = 32;
constexpr int kCommonFrom = 5;

struct Sentence {
  std::vector<std::string> words;
  std::vector<std::string> tags;
};

std::vector<Sentence> read_sentences(const std::string& file) {
  std::vector<Sentence> sentences(1);
  for (const std::string& line : troupe::read_lines(file)) {
    if (std::string word, tag; std::istringstream(line) >> word >> tag) {
      sentences.back().words.push_back(word);
      sentences.back().tags.push_back(tag);
    } else {
      sentences.emplace_back();
    }
  }
  std::erase_if(sentences, [](const Sentence& sentence) { return sentence.words.empty(); });
  return sentences;
}

struct Tagger {
  /// A row of scores for each word.
  Expr scores(troupe::Graph& graph, const Sentence& sentence) const {
    std::vector<Expr> inputs;
    for (const std::string& word : sentence.words) {
      inputs.push_back(dropout(embed(graph, word), 0.2));
    }
    const Expr states = troupe::concat({troupe::stack(forward.run(inputs)),
                                        troupe::stack(backward.run(inputs, /*reverse=*/true))});
    return linear(states, output, bias);
  }

  Expr embed(troupe::Graph& graph, const std::string& word) const {
    if (const auto id = words.find(word)) return graph.lookup(word_table, *id);
    std::vector<Expr> letters;
    for (const unsigned char byte : word) letters.push_back(graph.lookup(letter_table, byte));
    return troupe::concat(
        {spell_forward.run(letters).back(), spell_backward.run(letters, /*reverse=*/true).front()});
  }

  troupe::Model& model;
  troupe::Vocabulary words = model.vocabulary("words");
  troupe::Vocabulary tags = model.vocabulary("tags");
  troupe::Parameter word_table = model.table("words", words.size(), kWordSize);
  troupe::Parameter letter_table = model.table("letters", 256, kLetterSize);
  troupe::Cell spell_forward{model, "spell_forward", kLetterSize, kWordSize / 2};
  troupe::Cell spell_backward{model, "spell_backward", kLetterSize, kWordSize / 2};
  troupe::Cell forward{model, "forward", kWordSize, kHidden};
  troupe::Cell backward{model, "backward", kWordSize, kHidden};
  troupe::Parameter output = model.matrix("output", tags.size(), 2 * kHidden);
  troupe::Parameter bias = model.vector("bias", tags.size());
};

void train(const troupe::Worker& worker, const std::vector<Sentence>& sentences,
           const std::string& out, Index epochs) {
  troupe::Model model(worker);
  std::map<std::string, int> counts;
  for (const Sentence& sentence : sentences) {
    for (const std::string& tag : sentence.tags) model.vocabulary("tags").add(tag);
    for (const std::string& word : sentence.words) {
      if (++counts[word] == kCommonFrom) model.vocabulary("words").add(word);
    }
  }
  Tagger tagger{model};
  troupe::Trainer trainer(model, troupe::Optimizer::adam(0.005), {.clip_norm = 5});
  const Index steps_in_epoch = (std::ssize(sentences) + kBatch - 1) / kBatch;
  while (trainer.steps() < epochs * steps_in_epoch) {
    troupe::Graph graph(trainer);
    std::vector<Expr> losses;
    for (const Index example : trainer.next_batch(std::ssize(sentences), kBatch)) {
      graph.begin_example(example);
      std::vector<Index> targets;
      for (const std::string& tag : sentences[example].tags) {
        targets.push_back(tagger.tags.add(tag));
      }
      losses.push_back(softmax_cross_entropy(tagger.scores(graph, sentences[example]), targets));
    }
    trainer.step(losses);
  }
  model.save(out);
}

double accuracy(const std::string& folder, const std::vector<Sentence>& sentences) {
  troupe::Model model({.load = folder});
  const Tagger tagger{model};
  double right = 0;
  double all = 0;
  for (const Sentence& sentence : sentences) {
    troupe::Graph graph(model);
    const std::vector<Index> best = tagger.scores(graph, sentence).argmax();
    for (std::size_t at = 0; at < best.size(); ++at, ++all) {
      if (tagger.tags.token(best[at]) == sentence.tags[at]) ++right;
    }
  }
  return right / all;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: tagger TRAIN TEST OUT [EPOCHS]");
  const std::vector<Sentence> test = read_sentences(argv[2]);
  troupe::run([&](const troupe::Worker& worker) {
    train(worker, read_sentences(argv[1]), argv[3], argc > 4 ? std::stoi(argv[4]) : 3);
    if (worker.rank() == 0) std::cout << "accuracy " << accuracy(argv[3], test) << '\n';
  });
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
