#include "core/config/pretrained.h"

#include <algorithm>

#include "core/config/document.h"

namespace troupe::config {
namespace {

std::string key_of_vectors(const Layer& layer) {
  return "model." + layer.key() + ".embedding.vectors";
}

std::string describe_coverage(const data::Vectors& vectors, const data::Vocabulary& vocabulary) {
  struct Counts {
    Index words = 0;
    Index uses = 0;
  } all, found;
  for (Index id = 0; id < vocabulary.size(); ++id) {
    const std::string& token = vocabulary.tokens()[id];
    if (token == data::kUnknownToken || token == data::kEndToken) continue;
    for (Counts* counts : {&all, &found}) {
      if (counts == &found && vectors.of(id).empty()) continue;
      ++counts->words;
      counts->uses += vocabulary.count(id);
    }
  }
  if (found.words == 0) {
    throw InputError("the file has none of the {} words of the vocabulary", all.words);
  }
  const auto percent = [](Index part, Index whole) {
    return 100 * static_cast<double>(part) / static_cast<double>(std::max<Index>(whole, 1));
  };
  const Index other_case = vectors.count_in_other_case();
  return fmt::format(
      "pretrained vectors for {} of {} words ({:.1f}%), and {:.1f}% of their uses in training{}",
      found.words, all.words, percent(found.words, all.words), percent(found.uses, all.uses),
      other_case == 0 ? "" : fmt::format("; {} matched in another case", other_case));
}

}  // namespace

data::Vocabularies resolve_vectors(Document& document, const data::Encoding& encoding) {
  data::Vocabularies added;
  for (Layer& layer : *document.config.mutable_model()) {
    if (!layer.embedding().has_vectors()) continue;
    const data::Field& field = encoding.field(layer.embedding().field());
    Vectors& options = *layer.mutable_embedding()->mutable_vectors();
    document.locations.blame(key_of_vectors(layer), [&] {
      if (!field.has_vocabulary()) {
        throw InputError("the field '{}' is raw or hashed, so it has no words to match",
                         field.name);
      }
      const Path file = data::path_meant(options.file());
      data::check_rereadable(file);
      options.set_file(std::filesystem::absolute(file).string());
      // The first is read in any case, so that a wrong width shows before the data is tokenised.
      const data::Tokens words =
          data::first_words(file, std::max<Index>(options.add_words(), 1), layer.embedding().dim());
      if (options.add_words() == 0) return;
      for (const std::string& word : words) {
        added[field.vocabulary].add(field.lowercase ? data::lowercase(word) : word);
      }
    });
  }
  return added;
}

void give_word_pieces(const Document& document, const EncoderFolders& folders,
                      const data::Vocabularies& inherited, data::Encoding& encoding) {
  for (const Layer& layer : document.config.model()) {
    if (!layer.has_pretrained()) continue;
    const std::string& name = encoding.field(layer.pretrained().field()).vocabulary;
    if (const auto folder = folders.find(layer.key()); folder != folders.end()) {
      data::Vocabulary& vocabulary = encoding.vocabularies[name] = {};
      for (const std::string& token : folder->second->tokenizer().tokens()) vocabulary.add(token);
    } else if (inherited.contains(name)) {
      encoding.vocabularies.try_emplace(name, inherited.at(name));
    }
  }
  encoding.make_word_pieces();
}

Pretrained::Pretrained(const Document& document, const data::Encoding& encoding,
                       const ParameterRegistry& parameters, EncoderFolders encoders)
    : encoders_(std::move(encoders)) {
  for (const auto& [layer, folder] : encoders_) {
    for (const BertTensor& tensor : tensors_of(folder->architecture())) {
      tensors_[parameters.at_place(layer + "." + tensor.role).name] = {folder.get(), tensor};
    }
  }
  std::map<std::string, std::string> files;  // By table.
  for (const Layer& layer : document.config.model()) {
    const Embedding& embedding = layer.embedding();
    if (!embedding.has_vectors()) continue;
    document.locations.blame(key_of_vectors(layer), [&] {
      const std::string& table = parameters.at_place(layer.key() + ".weight").name;
      const std::string& file = embedding.vectors().file();
      if (const auto [first, is_new] = files.try_emplace(table, file); !is_new) {
        if (first->second == file) return;
        throw InputError("the shared table '{}' has the vectors {} already", table, first->second);
      }
      const data::Vocabulary& vocabulary =
          encoding.vocabularies.at(encoding.field(embedding.field()).vocabulary);
      const data::Vectors& vectors =
          tables_.try_emplace(table, file, vocabulary, embedding.dim()).first->second;
      coverage_.push_back(fmt::format("{}: {}", table, describe_coverage(vectors, vocabulary)));
    });
  }
}

void Pretrained::fill(const std::string& parameter, Index row, std::span<double> values) const {
  const auto table = tables_.find(parameter);
  if (table != tables_.end()) std::ranges::copy(table->second.of(row), values.begin());
  if (const auto found = tensors_.find(parameter); found != tensors_.end()) {
    const auto& [folder, tensor] = found->second;
    folder->read(tensor, row * std::ssize(values), values);
  }
}

Facts Pretrained::facts() const {
  Facts facts;
  for (const auto& [name, vectors] : tables_) {
    facts[fmt::format("the hash of the vectors for {}", name)] =
        fmt::format("{:016x}", vectors.digest());
  }
  for (const auto& [layer, folder] : encoders_) {
    facts[fmt::format("the hash of the weights for {}", layer)] =
        fmt::format("{:016x}", folder->checksum());
  }
  return facts;
}

data::Warnings Pretrained::warnings() const {
  data::Warnings all;
  for (const auto& [name, vectors] : tables_) {
    std::ranges::copy(vectors.warnings(), std::back_inserter(all));
  }
  return all;
}

}  // namespace troupe::config
