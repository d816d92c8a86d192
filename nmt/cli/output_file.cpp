#include "nmt/cli/output_file.h"

#include <unistd.h>

#include "nmt/checkpoint/run_folder.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStandardOutput = "/dev/stdout";

bool is_same_file(const Path& a, const Path& b) {
  std::error_code missing;
  return fs::is_regular_file(a, missing) && fs::equivalent(a, b, missing);
}

// A file may be writable where its folder is not, as one that is mounted into a container.
FileWriter scratch_for(const Path& file) {
  const Path folder = fs::canonical(file).parent_path();
  return FileWriter::scratch(::access(folder.c_str(), W_OK) == 0 ? folder
                                                                 : fs::temp_directory_path());
}

}  // namespace

void check_output(const Path& output, const OptionTable& options) {
  const Path file = output == "-" ? kStandardOutput : output;
  const auto refuse = [&](std::string_view victim) {
    throw InputError("{} would overwrite {}; name another file",
                     output == "-" ? "standard output" : "--output " + output.string(), victim);
  };
  std::vector<Path> folders;
  for (const OptionInfo& option : options.rows()) {
    if (option.name == "output") continue;
    for (const std::string& word : option.get()) {
      if (word != "-" && !option.type.is_path(word)) continue;
      if (is_same_file(file, word == "-" ? "/dev/stdin" : word))
        refuse(fmt::format("--{}", option.name));
      if (fs::is_directory(word)) folders.emplace_back(word);
    }
  }
  if (belongs_to_model_or_run(file, folders))
    refuse("a file of a model, of a run or of its corpus");
}

OutputFile::OutputFile(const Path& path) : path_(path) {
  // Opening standard output by a name would undo the shell's >>.
  if (path == "-" || is_same_file(path, kStandardOutput)) {
    file_.emplace(FileWriter::standard_output());
  } else if (fs::is_regular_file(path) && !fs::is_empty(path)) {
    const FileWriter writable(path, FileWriter::Mode::kAppend);
    file_.emplace(scratch_for(path));
    held_back_ = true;
  } else {
    file_.emplace(path, FileWriter::Mode::kTruncate);
  }
}

void OutputFile::write(std::string_view text) {
  file_->write(text);
  file_->flush();
}

// In place, so that the file keeps its links, owner and permissions.
void OutputFile::commit() {
  if (!held_back_) return file_->commit();
  FileWriter file(path_, FileWriter::Mode::kTruncate);
  file.write(MappedFile(file_->reading_path()).bytes());
  file.commit();
}

}  // namespace nmt
