#include "core/config/idle_keys.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <set>

#include "core/config/schema.h"

namespace troupe::config {
namespace {

using Keys = std::initializer_list<const char*>;

bool differs_from_default(const Message& message, const FieldDescriptor* field) {
  if (count_of(message, field) == 0) return false;
  if (field->is_repeated()) return true;
  const Message& plain =
      *message.GetReflection()->GetMessageFactory()->GetPrototype(message.GetDescriptor());
  std::string given;
  std::string usual;
  google::protobuf::TextFormat::PrintFieldValueToString(message, field, -1, &given);
  google::protobuf::TextFormat::PrintFieldValueToString(plain, field, -1, &usual);
  return given != usual;
}

class IdleKeys {
 public:
  IdleKeys(const Document& document, const Network& network, Command command)
      : config_(document.config),
        locations_(document.locations),
        set_keys_(document.set_keys),
        network_(network) {
    for (const std::string& key : document.removed_in_vain) {
      add(key, "as there is no such entry to remove");
    }
    check_data();
    for (const Layer& layer : config_.model()) check_layer(layer, "model");
    check_decoding();
    command == Command::kTrain ? check_training() : check_settings(command);
  }

  data::Warnings warnings;

 private:
  /// One mapping of the config.
  struct Section {
    /// Warns of those of the keys that are set.
    void idle_if(bool is_idle, Keys keys, std::string_view when) const {
      for (const char* name : keys) {
        const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
        const std::string key = join_keys(path, name);
        // A saved config spells out every default, so only a setting can be said to ask for one.
        const bool is_set =
            differs_from_default(message, field) ||
            (count_of(message, field) > 0 && std::ranges::count(all.set_keys_, key) > 0);
        if (is_idle && is_set) all.add(key, when);
      }
    }

    IdleKeys& all;
    const Message& message;
    std::string path;
  };

  void add(const std::string& key, std::string_view when) {
    if (!warned_.insert(key).second) return;
    warnings.push_back(locations_.message(key, fmt::format("has no effect {}", when)));
  }

  void check_data() {
    Section{*this, config_.data(), "data"}.idle_if(config_.data().format() != Data::CONLL,
                                                   {"column_count"}, "but for the conll format");
    for (const Field& field : config_.data().fields()) {
      const Section keys{*this, field, "data.fields." + field.key()};
      keys.idle_if(field.units() != Field::SUBWORDS, {"subwords"}, "without `units: subwords`");
      keys.idle_if(field.hash_words(), {"min_count", "max_size"}, "with hash_words");
      keys.idle_if(!field.hash_words() && field.ngrams() == 1 && field.character_ngrams().empty(),
                   {"buckets"}, "without hash_words, ngrams or character_ngrams");
    }
  }

  void check_layer(const Layer& layer, const std::string& outer) {
    const std::string path = join_keys(outer, layer.key());
    const Recurrent& recurrent = layer.has_lstm() ? layer.lstm() : layer.gru();
    Section{*this, recurrent, path + (layer.has_lstm() ? ".lstm" : ".gru")}.idle_if(
        recurrent.layers() == 1, {"dropout", "same_mask"},
        "with one layer, as it acts between them; add a `dropout` layer");
    Section{*this, layer.pool(), path + ".pool"}.idle_if(layer.pool().dropout() == 0,
                                                         {"drop_factor"}, "without dropout");
    Section{*this, layer.softmax(), path + ".softmax"}.idle_if(!layer.softmax().has_samples(),
                                                               {"sampling"}, "without samples");
    Section{*this, layer.columns(), path + ".columns"}.idle_if(
        layer.columns().has_add_to(), {"dim"}, "with add_to, which gives the width");
    const Section stack{*this, layer.transformer(), path + ".transformer"};
    const Transformer::Placing positions = layer.transformer().positions();
    stack.idle_if(positions != Transformer::LEARNED, {"max_length"}, "without learned positions");
    stack.idle_if(positions != Transformer::ROTARY, {"rotary_base"}, "without rotary positions");
    Section{*this, layer.positions(), path + ".positions"}.idle_if(
        layer.positions().kind() != Positions::LEARNED, {"max_length"},
        "without learned positions");
    Section{*this, layer.multi_head_attention(), path + ".multi_head_attention"}.idle_if(
        !layer.multi_head_attention().rotary(), {"rotary_base"}, "without `rotary: true`");
    for (const Layer& inner : layer.block().layers()) check_layer(inner, path + ".block.layers");
    for (const Layer& inner : layer.cell().step()) check_layer(inner, path + ".cell.step");
  }

  void check_training() {
    const Train& train = config_.train();
    const Section keys{*this, train, "train"};
    keys.idle_if(!train.reproducible(), {"pieces"}, "without train.reproducible");
    keys.idle_if(train.reproducible(), {"accumulate"}, "with train.reproducible; see train.pieces");

    bool has_sparse_table = false;
    bool has_table = false;
    for (int index = 0; index < network_.parameters.size(); ++index) {
      has_sparse_table = has_sparse_table || network_.is_sparse(index);
      has_table = has_table || network_.parameters.spec(index).is_table;
    }
    keys.idle_if(!has_table, {"table_optimizer"}, "on a model without tables");
    keys.idle_if(!has_sparse_table, {"table_dtype"}, "without a table that is trained by rows");
    keys.idle_if(train.optimizer().has_ftrl() &&
                     (!train.has_table_optimizer() || train.table_optimizer().has_ftrl()) &&
                     train.weight_decay().strength() > 0,
                 {"weight_decay"}, "with FTRL, which has l1 and l2");
    const Section cluster{*this, config_.cluster(), "cluster"};
    cluster.idle_if(!has_sparse_table, {"host_tables_mb"},
                    "without a table that is trained by rows");
    cluster.idle_if(!config_.cluster().has_host_tables_mb(), {"host_cache_mb", "table_folder"},
                    "without cluster.host_tables_mb");
    const Dev& dev = config_.data().dev();
    const bool has_dev =
        !dev.files().empty() || dev.has_held_out() || dev.last_item() || dev.has_from();
    keys.idle_if(!has_dev, {"calibrate"}, "without a dev set");
    keys.idle_if(has_dev && std::ranges::none_of(network_.heads, &Head::fits_temperature),
                 {"calibrate"}, "on a model that gives no probabilities of labels");
    Section{*this, train.early_stopping(), "train.early_stopping"}.idle_if(
        !has_dev, {"metric", "patience"}, "without a dev set");

    const Schedule::Decay decay = train.schedule().decay();
    const Section schedule{*this, train.schedule(), "train.schedule"};
    schedule.idle_if(decay == Schedule::CONSTANT || decay == Schedule::INVERSE_SQRT,
                     {"final_factor"}, "without a linear, cosine or exponential decay");
    schedule.idle_if(decay == Schedule::CONSTANT, {"hold"}, "without a decay");
    Section{*this, train.weight_decay(), "train.weight_decay"}.idle_if(
        train.weight_decay().strength() == 0, {"mode"}, "without a strength");
  }

  /// What a saved model's config says of its training is no mistake, but a setting of it is.
  void check_settings(Command command) {
    const bool is_eval = command == Command::kEval;
    std::vector<std::string_view> read{"train.calibrate", "train.dtype", "train.window"};
    if (is_eval) read.emplace_back("train.accumulate");
    if (is_eval && config_.train().has_window()) read.emplace_back("train.batch_size");
    std::vector<std::string_view> idle{"train", "checkpoint", "data.train", "data.dev"};
    if (!is_eval) idle.insert(idle.end(), {"cluster", "data.cache"});
    if (is_eval) idle.insert(idle.end(), {"decode.scores", "decode.all_heads", "decode.items"});
    for (const std::string& key : set_keys_) {
      const auto holds_key = [&](std::string_view part) {
        return (key + ".").starts_with(fmt::format("{}.", part));
      };
      if (std::ranges::none_of(idle, holds_key) || std::ranges::any_of(read, holds_key)) continue;
      add(key, is_eval ? "in eval" : "in predict");
    }
  }

  void check_decoding() {
    const Head& output = network_.output();
    const Section keys{*this, config_.decode(), "decode"};
    keys.idle_if(output.form != Head::Form::kItems, {"items", "cutoffs", "exclude_seen"},
                 "on a model that does not rank the items of histories");
    if (config_.decode().exclude_seen() && config_.data().has_longest_history()) {
      add("decode.exclude_seen", "on the items before the last data.longest_history of a user");
    }
    keys.idle_if(network_.answering_heads().size() == 1, {"all_heads"},
                 "on a model in which one head answers");
    keys.idle_if(network_.heads.size() == 1 && output.form == Head::Form::kNumbers, {"scores"},
                 "on a regression");
    const bool transcribes = std::ranges::any_of(network_.heads, &Head::transcribes);
    keys.idle_if(!output.step && !transcribes, {"beam", "n_best"},
                 "on a model that does not generate sequences");
    keys.idle_if(!output.step,
                 {"method", "length_penalty", "min_length", "min_length_ratio", "max_length",
                  "max_length_ratio", "temperature", "top_k", "seed"},
                 "on a model that does not generate sequences");
    if (!output.step) return;
    const bool samples = config_.decode().method() == Decode::SAMPLE;
    keys.idle_if(!samples, {"temperature", "top_k", "seed"}, "unless decode.method is sample");
    keys.idle_if(samples, {"beam"}, "when decode.method is sample");
    keys.idle_if(output.is_scored_by_loss, {"min_length_ratio", "max_length_ratio"},
                 "on a model without a source");
  }

  const Config& config_;
  const Locations& locations_;
  const std::vector<std::string>& set_keys_;
  const Network& network_;
  std::set<std::string> warned_;
};

}  // namespace

data::Warnings idle_keys(const Document& document, const Network& network, Command command) {
  return IdleKeys(document, network, command).warnings;
}

}  // namespace troupe::config
