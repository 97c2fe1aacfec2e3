#include "core/config/encoders.h"

#include <algorithm>

#include "core/config/document.h"
#include "core/data/io/paths.h"

namespace troupe::config {
namespace {

std::shared_ptr<const BertFolder> open_encoder(PretrainedEncoder& options) {
  const Path folder = data::path_meant(options.from());
  auto opened = std::make_shared<const BertFolder>(folder);
  options.set_from(std::filesystem::absolute(folder).string());
  options.set_architecture(opened->architecture().to_text());
  return opened;
}

void inherit_options(PretrainedEncoder shared, PretrainedEncoder& own) {
  shared.clear_pair();
  own.clear_from();
  own.clear_architecture();
  shared.MergeFrom(own);
  own = std::move(shared);
}

}  // namespace

EncoderFolders resolve_encoders(Document& document) {
  auto& layers = *document.config.mutable_model();
  const auto owner_of = [&](const Layer& layer) -> const Layer* {
    const auto owner = std::ranges::find(layers, layer.share(), &Layer::key);
    return owner != layers.end() && owner->has_pretrained() && &*owner != &layer ? &*owner
                                                                                 : nullptr;
  };
  EncoderFolders folders;
  for (Layer& layer : layers) {
    if (!layer.has_pretrained() || owner_of(layer) != nullptr) continue;
    document.locations.blame("model." + layer.key() + ".pretrained.from", [&] {
      if (layer.pretrained().has_from()) {
        folders[layer.key()] = open_encoder(*layer.mutable_pretrained());
      } else if (!layer.pretrained().has_architecture() ||
                 !(document.config.train().has_init_from() ||
                   document.config.train().has_continue_from())) {
        throw InputError("expected the folder of a model in Hugging Face's layout");
      }
    });
  }
  for (Layer& layer : layers) {
    const Layer* owner = layer.has_pretrained() ? owner_of(layer) : nullptr;
    if (owner == nullptr) continue;
    document.locations.blame("model." + layer.key() + ".pretrained.from", [&] {
      const std::string& own = layer.pretrained().from();
      if (!own.empty() &&
          std::filesystem::absolute(data::path_meant(own)) != owner->pretrained().from()) {
        throw InputError("this layer shares the weights of '{}', so it has no folder of its own",
                         owner->key());
      }
    });
    inherit_options(owner->pretrained(), *layer.mutable_pretrained());
    layer.mutable_pretrained()->clear_from();
  }
  return folders;
}

}  // namespace troupe::config
