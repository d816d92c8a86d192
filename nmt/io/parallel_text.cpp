#include "nmt/io/parallel_text.h"

#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <future>

#include "nmt/io/byte_source.h"
#include "nmt/io/dialogue_corpora.h"
#include "nmt/io/early_tsv.h"
#include "nmt/io/names.h"
#include "nmt/io/sentence_reader.h"
#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

void check_files(const CorpusFiles& files, std::string_view role) {
  if (files.empty()) {
    throw InputError(
        "no data: give --{0}-source and --{0}-target, or --{0}-tsv, --{0}-jsonl or --{0}-dialogues",
        role);
  }
  const bool parallel = !files.source.empty() || !files.target.empty();
  if (!files.dialogues.empty() && (parallel || !files.tsv.empty() || !files.jsonl.empty())) {
    throw InputError("give either --{0}-dialogues or files of sentence pairs, not both", role);
  }
  if (!files.tsv.empty() && parallel) {
    throw InputError("give either --{0}-tsv or --{0}-source and --{0}-target, not both", role);
  }
  if (!files.jsonl.empty() && (parallel || !files.tsv.empty())) {
    throw InputError("give either --{0}-jsonl or other files of sentence pairs, not both", role);
  }
  if (!files.dialogues.empty() && files.context_turns < 1) {
    throw InputError("--context-turns must be at least 1, not {}", files.context_turns);
  }
  if (files.source.size() != files.target.size()) {
    throw InputError("--{0}-source and --{0}-target must name equally many files, not {1} and {2}",
                     role, files.source.size(), files.target.size());
  }
}

bool is_pipe(const Path& path) {
  std::error_code missing;
  return path == "-" || fs::is_other(path, missing);
}

void drain(const Path& pipe, FileWriter& copy) {
  ByteSource source(pipe, display_name(pipe));
  for (bool more = true; more;) {
    std::string bytes;
    more = source.read_some(bytes);
    copy.write(bytes);
  }
  copy.flush();
}

bool may_be_table(LineReader& reader) {
  const Format format = format_of(reader);
  if (format == Format::kPlain || format == Format::kTable) return true;
  // A tab outweighs a guess from how the line starts.
  return reader.first_line().find('\t') != std::string_view::npos &&
         reader.named_format() == NamedFormat::kAuto && format != Format::kParlAi &&
         format != Format::kNumberedTurns;
}

}  // namespace

ParallelText::ParallelText(const CorpusFiles& files, std::string_view role,
                           const Path& scratch_folder, Artifacts expected)
    : files_(files), role_(role), expected_(std::move(expected)) {
  check_files(files, role);
  std::vector<Path> paths = files.two_sided();
  for (size_t i = 0; i < files.source.size(); ++i) {
    paths.insert(paths.end(), {files.source[i], files.target[i]});
  }
  for (const Path& path : paths) {
    if (!is_pipe(path)) open_to_read(path);  // Fails early.
    inputs_.push_back({.name = display_name(path), .path = path});
  }

  // Pipes are copied concurrently, since one program may be writing to several.
  std::vector<std::future<void>> drains;
  for (Input& input : inputs_) {
    if (!is_pipe(input.path)) continue;
    FileWriter& copy = input.copy.emplace(FileWriter::scratch(scratch_folder));
    const Path pipe = std::exchange(input.path, copy.reading_path());
    drains.push_back(std::async(std::launch::async, drain, pipe, std::ref(copy)));
  }
  for (std::future<void>& done : drains) done.get();
}

LineReader::Options ParallelText::line_options(const Input& input) const {
  return {.name = input.name,
          .quiet = read_before_,
          .encoding = files_.encoding,
          .documents = files_.tsv.empty(),
          .format = files_.format};
}

void ParallelText::read_two_files(const Input& source_file, const Input& target_file,
                                  const PairVisitor& visit) {
  const auto& [source_field, target_field] = files_.fields;
  const bool one_file = source_file.path == target_file.path;
  const Columns columns = one_file ? files_.columns.value_or(Columns()) : Columns();
  SentenceReader sources(source_file.path, {Content::kSource, source_field, columns.source,
                                            one_file, role_, line_options(source_file)});
  SentenceReader targets(target_file.path, {Content::kReference, target_field, columns.target,
                                            one_file, role_, line_options(target_file)});
  // Nobody means to teach a model to copy records.
  if (one_file && (source_field.empty() || target_field.empty()) &&
      format_of(sources.lines()) == Format::kOtherJson) {
    refuse_format(sources.lines(), role_);
  }
  std::string source;
  std::string target;
  bool aligned = true;
  while (true) {
    const bool has_source = sources.next(source);
    const bool has_target = targets.next(target);
    if (!has_source && !has_target) break;
    // Editors leave blank lines at the end of a file; they need no counterpart.
    if (has_source != has_target) aligned &= is_blank(has_source ? source : target);
    visit(source, target);
  }
  if (!aligned) {
    throw InputError("{} has {} lines but {} has {}; each line needs its partner on the other side",
                     sources.name(), sources.count(), targets.name(), targets.count());
  }
  check_same_order(sources.test_set(), targets.test_set());
  has_fields_ |= sources.has_fields() || targets.has_fields();
  if (one_file && sources.has_fields() != targets.has_fields())
    throw InputError("{} holds both sides, so give both --source-field and --target-field",
                     sources.name());
}

void ParallelText::read_columns(Input& input, const PairVisitor& visit) {
  LineReader::Options options = line_options(input);
  const auto for_each_line = [&](const TableText::LineVisitor& take) {
    LineReader reader(input.path, options);
    for (std::string line; reader.next(line) && take(line);) continue;
  };
  const TableText text{input.name, files_.format, for_each_line};
  if (files_.by_early_rules)
    return read_early_tsv(text, files_.columns.value_or(Columns(1, 2)), visit);
  if (!input.table) {
    options.quiet = true;  // Only the reading of the pairs warns of bad bytes.
    LineReader reader(input.path, options);
    if (!may_be_table(reader)) refuse_format(reader, role_);
    input.table.emplace(text, ColumnChoice{files_.columns, files_.fields});
    has_fields_ |= input.table->is_by_names();
    options = line_options(input);
  }
  input.table->read(text, visit);
}

void ParallelText::read_fields(const Input& input, const PairVisitor& visit) {
  LineReader reader(input.path, line_options(input));
  const Format format = format_of(reader);
  Fields fields = files_.fields;
  has_fields_ = true;
  if ((!reader.first_line().empty() && !is_json(format)) ||
      (fields.source.empty() && format == Format::kJsonConversations)) {
    refuse_format(reader, role_);
  }
  const auto take = [&](const Json& record) {
    if (fields.source.empty() && fields.target.empty())
      fields = usual_fields(record).value_or(fields);
    if (fields.source.empty() || fields.target.empty() || fields.source == fields.target) {
      throw InputError(
          "the JSON record{}, does not give the direction; choose two fields with "
          "--source-field and --target-field",
          describe_fields(record));
    }
    const std::string source = field_text(record, fields.source);
    visit(source, field_text(record, fields.target));
  };
  while (read_records(reader, take)) continue;
}

// Cornell's conversations only name their lines, which are in another of the files.
void ParallelText::read_dialogues(const Input& input, const ConversationVisitor& visit) {
  LineReader reader(input.path, line_options(input));
  const Format format = format_of(reader);
  if (format != Format::kMovieConversations && format != Format::kMovieLines)
    return read_conversations(reader, role_, visit);
  MovieLines lines;
  bool has_conversations = false;
  for (const Input& other : inputs_) {
    LineReader sibling(other.path, line_options(other));
    has_conversations |= format_of(sibling) == Format::kMovieConversations;
    if (format != Format::kMovieLines && format_of(sibling) == Format::kMovieLines)
      read_movie_lines(sibling, lines);
  }
  if (format == Format::kMovieLines ? !has_conversations : lines.empty())
    refuse_format(reader, role_);
  if (format == Format::kMovieConversations) read_movie_conversations(reader, lines, visit);
}

void ParallelText::read_replies(const Input& input, const PairVisitor& visit) {
  read_dialogues(input, [&](Conversation conversation) {
    // A blank turn, or a lone one, is counted as a pair with an empty side.
    size_t unpaired =
        std::erase_if(conversation, [](const Turn& turn) { return is_blank(turn.text); });
    if (conversation.size() < 2) unpaired = std::max<size_t>(unpaired, 1);
    for (; unpaired > 0; --unpaired) visit("", "");
    std::string whole;
    for (const Turn& turn : conversation) (whole += turn.text) += kTurnBreak;
    conversation_hash_ = std::hash<std::string>()(whole);
    Turns earlier;
    for (Turn& turn : conversation) {
      if (!earlier.empty() && turn.is_target)
        visit(context_of(earlier, context_turns()), turn.text);
      context_only_ += earlier.empty() || turn.is_target ? 0 : 1;
      earlier.push_back(std::move(turn.text));
    }
  });
}

void ParallelText::read(const PairVisitor& visit, const std::function<void()>& after_file) {
  context_only_ = 0;
  for (size_t i = 0; i < inputs_.size(); i += inputs_per_file()) {
    if (!files_.tsv.empty()) {
      read_columns(inputs_[i], visit);
    } else if (!files_.jsonl.empty()) {
      read_fields(inputs_[i], visit);
    } else if (!files_.dialogues.empty()) {
      read_replies(inputs_[i], visit);
    } else {
      read_two_files(inputs_[i], inputs_[i + 1], visit);
    }
    after_file();
  }
  read_before_ = true;
}

const ParallelText::Survey& ParallelText::survey() {
  if (survey_) return *survey_;
  Survey total;
  std::array<TextCheck, 2> checks;  // of the file that is being read, by side
  const auto count = [&](std::string_view source, std::string_view target) {
    if (is_blank(source) || is_blank(target)) {
      ++total.blank_pairs;
    } else {
      ++total.pairs;
      total.bytes += last_turn(trim(source)).size() + trim(target).size();
      checks[0].add(last_turn(source));
      checks[1].add(target);
    }
  };
  size_t next_input = 0;
  read(count, /*after_file=*/[&] {
    Artifacts known = expected_;
    checks[0].report(inputs_[next_input].name, known);
    next_input += inputs_per_file();
    checks[1].report(inputs_[next_input - 1].name, known);
    checks = {};
  });
  total.context_only = context_only_;
  if (total.pairs == 0 && context_turns() > 0) {
    throw InputError(
        "no conversation in {} has two turns; each line must hold a whole one, and the roles "
        "system and tool do not count",
        names());
  }
  if (total.pairs == 0)
    throw InputError(
        "no pair in {} has text on both sides; check that it is the right file, and the right "
        "columns or fields",
        names());
  return survey_.emplace(total);
}

void ParallelText::for_each(const PairVisitor& visit, const std::function<void()>& after_file) {
  const uint64_t expected = survey().pairs;
  uint64_t pairs = 0;
  const auto visit_text = [&](std::string_view source, std::string_view target) {
    if (is_blank(source) || is_blank(target)) return;
    if (++pairs <= expected) visit(trim(source), trim(target));
  };
  read(visit_text, after_file);
  if (pairs != expected) throw InputError("{} changed while being read", names());
}

void ParallelText::for_each_conversation(const std::function<void(const Turns&)>& visit) {
  if (context_turns() == 0) return;
  for (const Input& input : inputs_) {
    read_dialogues(input, [&](Conversation conversation) {
      Turns turns;
      for (Turn& turn : conversation) {
        if (!is_blank(turn.text)) turns.push_back(std::move(turn.text));
      }
      if (turns.size() > 1) visit(turns);
    });
  }
  read_before_ = true;
}

std::string ParallelText::settings() const {
  const auto [source, target] = files_.columns.value_or(Columns());
  return fmt::format("{} {} {} {} {} {} {} {}", context_turns(), valid_utf8(files_.encoding),
                     source, target, valid_utf8(files_.fields.source),
                     valid_utf8(files_.fields.target), name_of(files_.format),
                     files_.by_early_rules);
}

std::string ParallelText::names() const {
  std::string names;
  for (const Input& input : inputs_) names += (names.empty() ? "" : ", ") + input.name;
  return names;
}

std::string ParallelText::locations() const {
  std::string paths;
  for (const Input& input : inputs_) paths += fs::weakly_canonical(input.path).string() + '\n';
  return paths;
}

std::optional<std::string> ParallelText::stamp() const {
  std::string stamp;
  for (const Input& input : inputs_) {
    struct stat status {};
    if (input.copy || ::stat(input.path.c_str(), &status) != 0) return std::nullopt;
    // Unlike mtime, ctime cannot be set back or preserved by a copy.
    stamp += fmt::format("{} {} {}.{};", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                         status.st_ctim.tv_nsec);
  }
  return stamp;
}

}  // namespace nmt
