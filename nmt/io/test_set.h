// Reads the <seg> elements of the SGML and XML files of WMT, NIST and IWSLT.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nmt/io/line_reader.h"

namespace nmt {

// What sentences are wanted as. One XML file may hold all three.
enum class Content : uint8_t { kSource, kReference, kHypothesis };

struct Sentences {
  std::string name;  // of their file
  std::vector<std::string> lines;
  std::vector<std::string> ids;  // Each one's document and number, if they are a test set's.
};

// One result for each translator or system. A file with just one text gives it for any `content`.
std::vector<Sentences> read_test_set(LineReader& reader, Content content);

// Refuses two test sets that have the same segments in different orders.
void check_same_order(const Sentences& one, const Sentences& other);

}  // namespace nmt
