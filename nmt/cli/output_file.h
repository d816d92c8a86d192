// Where a command's results go.
#pragma once

#include <optional>

#include "nmt/config/option_table.h"
#include "src/base/files.h"

namespace nmt {

// Throws InputError if --output is a file that another option names, or part of a model or a run.
void check_output(const Path& output, const OptionTable& options);

// Results can be read as they come, but a file that has content keeps it until commit().
class OutputFile {
 public:
  explicit OutputFile(const Path& path);  // - is standard output.

  void write(std::string_view text);
  void commit();

 private:
  Path path_;
  std::optional<FileWriter> file_;
  bool held_back_ = false;  // Then `file_` is a scratch file.
};

}  // namespace nmt
