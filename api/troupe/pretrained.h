#pragma once

// A pretrained encoder of BERT's family. docs/pretrained.md describes it.

#include <troupe/transformer.h>

// NOLINTBEGIN(readability-redundant-member-init): `= {}` lets a user omit a field with no warning.

namespace troupe::api {

namespace detail {
class EncoderState;
}  // namespace detail

/// Those of a config's `pretrained` layer.
struct PretrainedOptions {
  std::optional<Index> max_length = {};  ///< The default is the model's number of positions.
  bool windows = true;                   ///< Or else a longer text is cut, as a pair always is.
  std::optional<double> dropout = {};    ///< The default is the model's own.
  std::optional<Index> freeze = {};      ///< The embeddings, and so many of the first blocks.
  double rate_decay = 1;                 ///< Each block's rate, over that of the one above it.
  bool recompute = false;                ///< Training keeps only the input of each block.
  Placement words = Placement::kAuto;    ///< Of the word table.
};

/// A text as the encoder takes it.
struct EncodedText {
  std::vector<Index> ids = {};
  std::vector<Index> types = {};        ///< Of a pair: 0 in the first text and 1 in the second.
  std::vector<Index> word_starts = {};  ///< With windows: the place of each word's first id.
  bool is_long = false;                 ///< It is over `max_length`, and so cut or in windows.
};

class PretrainedEncoder {
 public:
  /// Declares its parameters, which are named as a config's, and reads their values from a folder
  /// in Hugging Face's layout. If the model has this encoder already, as a loaded one does, the
  /// folder is not read.
  PretrainedEncoder(Model& model, const std::string& name, const std::filesystem::path& folder,
                    const PretrainedOptions& options = {}, Where where = Where::current());

  [[nodiscard]] Index width() const;

  [[nodiscard]] EncodedText tokenize(std::string_view text, Where where = Where::current()) const;
  [[nodiscard]] EncodedText tokenize_words(const std::vector<std::string>& words,
                                           Where where = Where::current()) const;
  [[nodiscard]] EncodedText tokenize_pair(std::string_view first, std::string_view second,
                                          Where where = Where::current()) const;

  /// A row for each id.
  Expr operator()(Graph& graph, const EncodedText& text, Where where = Where::current()) const;

  /// BERT's own summary of those rows, if the folder has its weights.
  [[nodiscard]] Expr pooler(const Operand& rows) const;

  /// In Hugging Face's layout. All workers call this.
  void save(const std::filesystem::path& folder, Where where = Where::current()) const;

 private:
  std::shared_ptr<const detail::EncoderState> state_;
};

}  // namespace troupe::api

// NOLINTEND(readability-redundant-member-init)
