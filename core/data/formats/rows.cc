#include "core/data/formats/rows.h"

#include <algorithm>

namespace troupe::data {

void Row::compose(std::span<const int> verbatim_columns) {
  for (int column = 0; TokenViews & tokens : columns) {
    if (std::ranges::count(verbatim_columns, column++) > 0) continue;
    for (std::string_view& token : tokens) {
      if (!is_surely_composed(token)) token = keep(composed(token));
    }
  }
}

void Row::add_to_batch(Index place) {
  for (const auto [column, end] : list_ends) batch_.column(column).end_list(end);
  for (std::size_t index = 0; index < columns.size(); ++index) {
    batch_.column(index).add_texts(columns[index]);
  }
  batch_.end_record(place);
}

void Row::clear() {
  constexpr std::size_t kMostTokensKept = 1 << 16;
  for (TokenViews& tokens : columns) {
    if (tokens.capacity() > kMostTokensKept) tokens = TokenViews();
    tokens.clear();
  }
  is_blank = has_escapes = false;
  list_ends.clear();
  reply.reset();
  lines.clear();
  token_lines.clear();
}

bool LineRows::next(Row& row) {
  if (!replies_.empty()) {
    row.set_reply(std::move(replies_.front()));
    replies_.pop_front();
    return true;
  }
  std::string_view line;
  if (!reader_.next_verbatim(line)) return false;
  reader_.is_comment(line) ? row.set_reply("") : parse(line, row);
  return true;
}

bool LineRows::take_line(std::string_view& line) {
  while (reader_.next_verbatim(line)) {
    replies_.emplace_back();
    if (!reader_.is_comment(line)) return true;
  }
  return false;
}

void read_batches(std::size_t columns, const LineReader& reader,
                  const std::function<bool(Row&)>& next, const RecordSource::BatchVisitor& visit) {
  RecordBatch batch(columns, reader.name());
  Row row(batch);
  const auto hand_over = [&] {
    if (batch.size() > 0) visit(batch);
    batch.clear();
  };
  const auto add_next = [&] {
    if (!next(row)) return false;
    if (!row.is_blank) row.add_to_batch(reader.line_number());
    return true;
  };
  for (bool has_more = true; has_more;) {
    try {
      has_more = within_memory(reader, add_next);
    } catch (const InputError&) {
      hand_over();
      throw;
    }
    row.clear();
    // A huge example fills the batch, so it is the last one.
    if (!has_more || batch.is_full()) within_memory(reader, hand_over);
  }
}

}  // namespace troupe::data
