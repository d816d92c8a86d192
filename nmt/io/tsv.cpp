#include "nmt/io/tsv.h"

#include <algorithm>

#include "nmt/io/formats.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

bool is_header(std::string_view source, std::string_view target) {
  std::string names = lower_case(fmt::format("{} {}", source, target));
  std::erase(names, '"');
  return names == "source target" || names == "src tgt" || names == "src trg";
}

// Finds the two sides of each line of a file.
class Splitter {
 public:
  Splitter(const LineReader& reader, const TsvOptions& options)
      : reader_(reader), options_(options) {}

  std::array<std::string_view, 2> sides(std::string_view line) {
    fields_.clear();
    for (size_t start = 0; start <= line.size();) {
      const size_t end = std::min(line.find('\t', start), line.size());
      fields_.push_back(trim(line.substr(start, end - start)));
      start = end + 1;
    }
    if (width_ == 0) width_ = fields_.size();
    // Empty columns at the end, as spreadsheets leave them, do not count.
    size_t filled = fields_.size();
    while (filled > 0 && fields_[filled - 1].empty()) --filled;

    const auto [source, target] = options_.columns.value_or(TsvColumns{1, 2});
    if (options_.columns) {
      const size_t needed = std::max(source, target);
      if (fields_.size() < needed || filled > width_) {
        throw InputError(
            "{}:{}: found {} fields; --tsv-columns needs {}, and the first line has {}",
            reader_.name(), reader_.line_number(), fields_.size(), needed, width_);
      }
    } else if (fields_.size() < 2 || (filled > 2 && !(filled == 3 && is_attribution(fields_[2])))) {
      throw InputError(
          "{}:{}: expected 2 fields, source and target with a tab between, but found {}; {}",
          reader_.name(), reader_.line_number(), fields_.size(),
          filled > 2 ? "choose two columns, as in --tsv-columns 1,2"
                     : "if commas or other marks divide them, save the file with tabs");
    }
    return {fields_[source - 1], fields_[target - 1]};
  }

 private:
  // As in the Tatoeba pairs that are published for Anki.
  bool is_attribution(std::string_view field) {
    if (field.starts_with('"')) field.remove_prefix(1);
    if (!field.starts_with("CC") || field.find("Attribution:") == std::string_view::npos)
      return false;
    if (!std::exchange(has_attributions_, true) && !reader_.quiet())
      inform("note: {}: the attribution column is ignored", reader_.name());
    return true;
  }

  const LineReader& reader_;
  const TsvOptions& options_;
  std::vector<std::string_view> fields_;
  size_t width_ = 0;  // of the first line
  bool has_attributions_ = false;
};

}  // namespace

QuotingEvidence read_tsv(LineReader& reader, const TsvOptions& options, const PairVisitor& visit) {
  const Format format = format_of(reader);
  // A tab outweighs a guess from how the line starts.
  const bool may_be_table = reader.first_line().find('\t') != std::string_view::npos &&
                            reader.named_format() == NamedFormat::kAuto &&
                            format != Format::kParlAi;
  if (format != Format::kPlain && !may_be_table) refuse_format(reader, options.role);

  Splitter splitter(reader, options);
  QuotingEvidence quoting;
  bool at_top = true;  // A title, which has no target, may come before the header.
  for (std::string line; reader.next(line);) {
    if (is_blank(line)) {
      visit("", "");
      continue;
    }
    // Anki's own export starts with lines such as "#separator:tab".
    if (at_top && line.starts_with('#') && line.find(':') != line.npos &&
        line.find('\t') == line.npos)
      continue;
    const auto [source, target] = splitter.sides(line);
    const bool may_be_header = std::exchange(at_top, at_top && (source.empty() || target.empty()));
    if (may_be_header && !options.columns && is_header(target, source)) {
      throw InputError(
          "{}:{}: the header puts the target first; swap the two columns, or give "
          "--tsv-columns 2,1",
          reader.name(), reader.line_number());
    }
    if (may_be_header && (is_header(source, target) || is_header(target, source))) {
      if (!reader.quiet())
        inform("{}: skipping the header on line {}", reader.name(), reader.line_number());
    } else if (options.quoted) {
      visit(unquote(source).value_or(std::string(source)),
            unquote(target).value_or(std::string(target)));
    } else {
      quoting.observe(source);
      quoting.observe(target);
      visit(source, target);
    }
  }
  return quoting;
}

}  // namespace nmt
