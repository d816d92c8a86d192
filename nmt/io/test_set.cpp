#include "nmt/io/test_set.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <optional>
#include <pugixml.hpp>

#include "nmt/io/unicode.h"
#include "src/base/errors.h"
#include "src/base/log.h"

namespace nmt {
namespace {

constexpr int kMaxDepth = 32;
constexpr size_t kMaxVersions = 1000;
constexpr size_t kMaxIdBytes = 256;

// WMT's SGML leaves < as it is inside a segment.
std::string escape_segments(std::string_view text) {
  constexpr auto kNone = std::string_view::npos;
  std::string escaped;
  for (size_t open = 0; (open = text.find("<seg")) != kNone;) {
    const std::string_view segment = text.substr(0, text.find("<seg", open + 1));
    text.remove_prefix(segment.size());
    const size_t start = segment.find('>', open);
    const size_t end = segment.find("</seg>", start);
    if (end == kNone || segment.find("<![CDATA[", start) < end) {
      escaped += segment;
      continue;
    }
    escaped += segment.substr(0, start);
    escaped +=
        boost::replace_all_copy(std::string(segment.substr(start, end - start)), "<", "&lt;");
    escaped += segment.substr(end);
  }
  return escaped += text;
}

// Which of a file's texts an element belongs to.
struct Version {
  std::optional<Content> content;
  std::string author;

  auto operator<=>(const Version&) const = default;
};

std::string attribute_of(const pugi::xml_node& element, const char* name) {
  return std::string(std::string_view(element.attribute(name).value()).substr(0, kMaxIdBytes));
}

struct Collector {
  const std::string& file;
  std::map<Version, Sentences> versions;

  void collect(const pugi::xml_node& parent, const Version& version, const std::string& document,
               int depth) {
    if (depth > kMaxDepth) throw InputError("{} is nested over {} deep", file, kMaxDepth);
    for (const pugi::xml_node& element : parent) {
      if (element.type() != pugi::node_element) continue;
      const std::string name = lower_case(element.name());
      if (name == "seg") {
        add(element, versions[version], document);
        if (versions.size() > kMaxVersions)
          throw InputError("{} has over {} texts", file, kMaxVersions);
      } else if (name == "tmx" || name == "xliff" || name == "html") {
        throw InputError(
            "{} is {}, not a test set; convert it to files with a sentence on each line", file,
            name);
      } else {
        const std::string id = attribute_of(element, "docid") + attribute_of(element, "id");
        collect(element, within(element, name, version), name == "doc" ? id : document, depth + 1);
      }
    }
  }

  static Version within(const pugi::xml_node& element, std::string_view name, Version version) {
    if (name == "src" || name == "srcset") version.content = Content::kSource;
    if (name == "ref" || name == "refset") version.content = Content::kReference;
    if (name == "hyp" || name == "tstset") version.content = Content::kHypothesis;
    if (version.content == Content::kSource) return {Content::kSource};
    for (const char* key : {"refid", "sysid", "translator", "system", "lang"})
      version.author += attribute_of(element, key);
    return version;
  }

  void add(const pugi::xml_node& segment, Sentences& sentences, const std::string& document) const {
    const std::string id = document + '/' + attribute_of(segment, "id");
    std::string text;
    for (const pugi::xml_node& part : segment) {
      if (part.type() == pugi::node_element)
        throw InputError("{}: segment {} holds a tag; write its < as &lt;", file, id);
      text += part.value();
    }
    sentences.name = file;
    sentences.lines.push_back(
        one_line(valid_utf8(text)));  // A character reference can be any number.
    sentences.ids.push_back(id);
  }
};

void report_oddities(const std::map<Version, Sentences>& versions, Content wanted) {
  const auto source = versions.find({Content::kSource});
  if (source == versions.end()) return;
  const Sentences& own = source->second;
  // It serves as the reference of the opposite direction, so it is not refused.
  if (versions.size() == 1 && wanted != Content::kSource)
    warn("{} holds only a test set's source, which is taken for its translation", own.name);
  for (const auto& [version, other] : versions) {
    if (version.content != Content::kReference || other.ids.size() == own.ids.size()) continue;
    return warn(
        "{} has {} source segments, but a reference has {}; to score, first remove the "
        "documents that lack one, such as test suites",
        own.name, own.ids.size(), other.ids.size());
  }
}

}  // namespace

std::vector<Sentences> read_test_set(LineReader& reader, Content content) {
  const std::string text = escape_segments(without_nuls(read_text(reader, kMaxDocumentBytes)));
  pugi::xml_document document;
  const pugi::xml_parse_result parsed =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!parsed) {
    const auto end = text.begin() + std::min(parsed.offset, std::ssize(text));
    throw InputError(
        "{}:{}: the markup is broken or cut off ({}); mend it, or give a sentence on "
        "each line",
        reader.name(), std::count(text.begin(), end, '\n') + 1, parsed.description());
  }
  Collector collector{reader.name()};
  collector.collect(document, {}, "", 0);

  if (!reader.quiet()) report_oddities(collector.versions, content);
  std::vector<Sentences> found;
  for (auto& [version, sentences] : collector.versions) {
    if (version.content == content || collector.versions.size() == 1)
      found.push_back(std::move(sentences));
  }
  if (!found.empty()) return found;
  constexpr std::array kNames = {"source", "reference", "hypothesis"};
  throw InputError("{} is markup, but has no <seg> of a {}; give a sentence on each line instead",
                   reader.name(), kNames.at(static_cast<size_t>(content)));
}

void check_same_order(const Sentences& one, const Sentences& other) {
  const auto sorted = [](std::vector<std::string> ids) {
    std::ranges::sort(ids);
    return ids;
  };
  if (one.ids == other.ids || sorted(one.ids) != sorted(other.ids)) return;
  const auto [here, there] = std::ranges::mismatch(one.ids, other.ids);
  throw InputError("{} has segment {} where {} has {}; put their documents in the same order",
                   one.name, *here, other.name, *there);
}

}  // namespace nmt
