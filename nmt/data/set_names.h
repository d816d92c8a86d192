// Short names for validation sets.
#pragma once

#include <string>
#include <vector>

#include "nmt/io/parallel_text.h"

namespace nmt {

// A different name for each file, or pair of files: "news" for data/news.en.gz. Where that is
// ambiguous, names have the folder, the extension or a number too.
std::vector<std::string> set_names(const CorpusFiles& files);

}  // namespace nmt
