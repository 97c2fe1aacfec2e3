#pragma once

// The words of text that nobody has tokenised.

#include <functional>

#include "core/data/io/text.h"

namespace troupe::data {

/// A tab, a line's end, or any of Unicode's separators.
bool is_white_space(std::int32_t code);
/// A Chinese character, by the blocks that BERT's tokenizer lists.
bool is_ideograph(std::int32_t code);

/// Splits at white space, and takes the punctuation at a word's ends and a final 's off as words of
/// their own. So are a Chinese character, a long dash and a comma before a letter. Initials, and
/// whatever `is_known`, stay whole. The views lie in the line.
TokenViews find_words(std::string_view line, const std::function<bool(std::string_view)>& is_known);

}  // namespace troupe::data
