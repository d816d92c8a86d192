// Where a command's results go.
#pragma once

#include <optional>

#include "nmt/options/option_table.h"
#include "src/base/files.h"

namespace nmt {

// Throws InputError if --output is a file that another option names, or part of a model or a run.
void check_output(const Path& output, const OptionTable& options);

// Results can be read as they come. Unless commit() is reached, a file gets back what it held.
class OutputFile {
 public:
  explicit OutputFile(const Path& path);  // - is standard output.
  OutputFile(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view text);
  void commit();

 private:
  FileWriter& opened();

  Path path_;
  std::optional<FileWriter> file_;
  std::optional<FileWriter> backup_;  // of what the file held
};

}  // namespace nmt
