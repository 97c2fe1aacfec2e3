#include "core/model/bert_folder.h"

#include <fmt/ranges.h>

#include <Eigen/Core>
#include <array>
#include <cmath>
#include <cstring>

#include "core/base/checksum.h"
#include "core/base/json.h"

namespace troupe {
namespace {
namespace bert_files {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kVocabulary = "vocab.txt";
constexpr const char* kTokenizerConfig = "tokenizer_config.json";
constexpr Index kValuesBetweenReleases = 1 << 20;

BertArchitecture read_architecture(const Path& folder) {
  if (!fs::is_directory(folder)) {
    throw InputError(
        "{0}: there is no such folder; `hf download NAME --local-dir {0}` fetches a model from "
        "Hugging Face's hub",
        folder.string());
  }
  const std::string text = read_file(folder / kConfig);
  try {
    return BertArchitecture::from_text(text);
  } catch (const InputError& error) {
    throw InputError("{}: {}", (folder / kConfig).string(), error.what());
  }
}

Path existing(const Path& weights) {
  if (fs::exists(weights)) return weights;
  throw InputError(
      "{}: there is no such file; weights in pytorch_model.bin or in shards are not read, and "
      "save_pretrained() of `transformers` writes them anew",
      weights.string());
}

/// Calls `use` with the type that the file's name for it stands for.
template <class Use>
void with_stored_type(const RawTensor& tensor, const Use& use) {
  if (tensor.dtype == "F32") return use(float());
  if (tensor.dtype == "F64") return use(double());
  if (tensor.dtype == "F16") return use(Eigen::half(0.F));
  if (tensor.dtype == "BF16") return use(Eigen::bfloat16(0.F));
  throw InputError("it holds {}, rather than F32, F16 or BF16", tensor.dtype);
}

Index size_of_shape(std::span<const Index> shape) {
  return shape.front() * (shape.size() == 2 ? shape.back() : 1);
}

void check_tensor(const RawTensor& tensor, const std::vector<Index>& shape) {
  if (tensor.shape != shape) {
    throw InputError("it is {}, but {} makes it {}", tensor.shape, kConfig, shape);
  }
  with_stored_type(tensor, [&](auto value) {
    if (tensor.bytes.size() == size_of_shape(shape) * sizeof value) return;
    throw InputError("it has {} bytes, which do not fit its shape", tensor.bytes.size());
  });
}

void clear_folder(const Path& folder) {
  constexpr std::array<std::string_view, 4> kOwn{kConfig, kWeights, kVocabulary, kTokenizerConfig};
  make_folder(folder);
  for (const std::string_view name : kOwn) remove_drafts_of(folder / name);
  // Another tokenizer's file, say, would be loaded in place of these.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (std::ranges::count(kOwn, name) > 0 && !entry.is_symlink()) continue;
    throw InputError("{}: the folder holds '{}'; give a new or an empty one", folder.string(),
                     name);
  }
}

std::string class_name(const BertArchitecture& model, const std::optional<BertClassifier>& head) {
  const std::string family = model.is_distilled ? "DistilBert" : "Bert";
  if (!head) return family + "Model";
  return family + (head->is_by_token ? "ForTokenClassification" : "ForSequenceClassification");
}

std::string config_text(const BertArchitecture& model, const std::optional<BertClassifier>& head) {
  Json config = Json::parse(model.to_text());
  config.erase("troupe");
  config["architectures"] = {class_name(model, head)};
  for (std::size_t id = 0; head && id < head->labels.size(); ++id) {
    config["id2label"][std::to_string(id)] = head->labels[id];
    config["label2id"][head->labels[id]] = id;
  }
  return config.dump(2) + "\n";
}

std::string tokenizer_text(const BertArchitecture& model) {
  const Json config{
      {"tokenizer_class", model.is_distilled ? "DistilBertTokenizer" : "BertTokenizer"},
      {"do_lower_case", model.tokenizer.lowercase},
      {"strip_accents", model.tokenizer.strip_accents},
      {"tokenize_chinese_chars", model.tokenizer.split_chinese},
      {"model_max_length", model.positions}};
  return config.dump(2) + "\n";
}

void write_tensors(const Path& path, const BertArchitecture& model,
                   const std::function<std::vector<float>(const BertTensor&)>& values_of,
                   const std::optional<BertClassifier>& head) {
  const std::string family = model.is_distilled ? "distilbert." : "bert.";
  const std::string prefix = head ? family : "";
  const std::vector<BertTensor> tensors = tensors_of(model);
  std::vector<TensorInfo> stored;
  for (const BertTensor& tensor : tensors) {
    for (const std::string& part : tensor.parts) {
      stored.push_back({prefix + part, DType::kFloat32, tensor.shape_of_part()});
    }
  }
  if (head) {
    stored.push_back({"classifier.weight", DType::kFloat32, {std::ssize(head->bias), model.width}});
    stored.push_back({"classifier.bias", DType::kFloat32, {std::ssize(head->bias)}});
  }
  SafetensorsWriter writer(path, SafetensorsLayout(std::move(stored), {{"format", "pt"}}));
  const auto write = [&](const std::string& name, std::span<const float> values) {
    writer.append(name, std::as_bytes(values));
  };
  for (const BertTensor& tensor : tensors) {
    const std::vector<float> values = values_of(tensor);
    const std::size_t each = values.size() / tensor.parts.size();
    for (std::size_t at = 0; at < tensor.parts.size(); ++at) {
      write(prefix + tensor.parts[at], std::span(values).subspan(at * each, each));
    }
  }
  if (head) {
    write("classifier.weight", head->weight);
    write("classifier.bias", head->bias);
  }
  writer.commit();
}

}  // namespace bert_files
}  // namespace

BertFolder::BertFolder(const Path& folder)
    : weights_file_(folder / bert_files::kWeights),
      architecture_(bert_files::read_architecture(folder)),
      tokenizer_(data::WordPiece::from_folder(folder)),
      weights_(bert_files::existing(weights_file_)) {
  if (std::ssize(tokenizer_.tokens()) > architecture_.vocabulary) {
    throw InputError("{}: the tokenizer has {} tokens, but vocab_size is {}", folder.string(),
                     tokenizer_.tokens().size(), architecture_.vocabulary);
  }
  architecture_.tokenizer = tokenizer_.options();
  architecture_.has_pooler = stored_name("pooler.dense.weight").has_value();
  for (const BertTensor& tensor : tensors_of(architecture_)) {
    for (const std::string& part : tensor.parts) {
      const RawTensor& raw = parts_[part] = weights_.raw(stored_name(part).value_or(part));
      try {
        bert_files::check_tensor(raw, tensor.shape_of_part());
      } catch (const InputError& error) {
        throw InputError("{}: tensor '{}': {}", weights_file_.string(), part, error.what());
      }
    }
  }
}

/// A model with a head keeps the encoder under its family's name, and old files call a norm's
/// parameters gamma and beta.
std::optional<std::string> BertFolder::stored_name(const std::string& name) const {
  const std::string old =
      name.substr(0, name.rfind('.')) + (name.ends_with("weight") ? ".gamma" : ".beta");
  for (const char* prefix : {"", architecture_.is_distilled ? "distilbert." : "bert."}) {
    for (const std::string& whole : {prefix + name, prefix + old}) {
      if (weights_.has(whole)) return whole;
    }
  }
  return std::nullopt;
}

std::uint64_t BertFolder::checksum() const { return checksum_of(weights_file_); }

void BertFolder::read(const BertTensor& tensor, Index first, std::span<double> values) const {
  const Index each = bert_files::size_of_shape(tensor.shape_of_part());
  for (std::size_t done = 0; done < values.size();) {
    const Index at = first + static_cast<Index>(done);
    const std::string& name = tensor.parts[at / each];
    const RawTensor& part = parts_.at(name);
    const auto some = values.subspan(done, std::min<Index>(each - at % each, values.size() - done));
    bert_files::with_stored_type(part, [&](auto stored) {
      for (const std::byte* from = &part.bytes[at % each * sizeof stored]; double& value : some) {
        std::memcpy(static_cast<void*>(&stored), from, sizeof stored);  // It may not be aligned.
        from += sizeof stored;
        value = static_cast<double>(stored);
      }
    });
    if (!std::ranges::all_of(some, [](double value) { return std::isfinite(value); })) {
      throw InputError("{}: tensor '{}' has a value that is not finite", weights_file_.string(),
                       name);
    }
    done += some.size();
  }
  const Index end = first + std::ssize(values);
  if (end == each * std::ssize(tensor.parts) ||
      end / bert_files::kValuesBetweenReleases != first / bert_files::kValuesBetweenReleases) {
    weights_.release_pages();
  }
}

std::string write_bert_folder(const Path& folder, const BertArchitecture& architecture,
                              std::span<const std::string> tokens,
                              const std::function<std::vector<float>(const BertTensor&)>& values_of,
                              const std::optional<BertClassifier>& classifier) {
  namespace files = bert_files;
  BertArchitecture model = architecture;
  if (classifier && classifier->is_by_token) model.has_pooler = false;
  files::clear_folder(folder);
  // It comes last, so that a folder which is cut short is no model.
  std::filesystem::remove(folder / files::kConfig);
  files::write_tensors(folder / files::kWeights, model, values_of, classifier);
  replace_file(folder / files::kVocabulary, fmt::format("{}\n", fmt::join(tokens, "\n")));
  replace_file(folder / files::kTokenizerConfig, files::tokenizer_text(model));
  replace_file(folder / files::kConfig, files::config_text(model, classifier));
  return files::class_name(model, classifier);
}

}  // namespace troupe
