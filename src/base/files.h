// The one way to write files, and read-only mapping. Every failure names the path and the reason.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace nmt {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }

 private:
  int number_;
};

// Throws InputError for a missing or unreadable file, a folder, or a pointer file.
Descriptor open_to_read(const Path& path);
// Throws InputError if a file that starts so only stands for one that Git has not fetched.
void refuse_pointer_file(std::string_view start, std::string_view name);

// A buffered stream of bytes. Nothing is certain to be written until flush() or commit().
class FileWriter {
 public:
  enum class Mode {
    kReplace,   // Appears whole at commit(), or not at all. A link, device or pipe just streams.
    kTruncate,  // Written in place, so that it can be read as it grows.
    kAppend,
  };

  explicit FileWriter(const Path& path, Mode mode = Mode::kReplace);
  static FileWriter standard_output();
  // A hidden file in `folder`, which is gone once this writer is and nothing has it mapped.
  static FileWriter scratch(const Path& folder);

  FileWriter(FileWriter&& other) noexcept;
  FileWriter& operator=(FileWriter&&) = delete;
  ~FileWriter();

  void write(std::string_view bytes);
  template <class T>
  void write_array(std::span<T> values) {
    write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  }
  void flush();   // Hands what was written to the system.
  void commit();  // Also waits for the disk, and puts a replacement in its place.

  [[nodiscard]] uint64_t bytes_written() const { return bytes_written_; }
  // Opens what has been flushed, for as long as this writer lives, even if it has no name.
  [[nodiscard]] Path reading_path() const;

 private:
  FileWriter(Path path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}
  void send(std::string_view bytes);

  Path path_;
  Descriptor file_;
  Path partial_;  // The name that a replacement has just before it takes the place of `path_`.
  std::string buffer_;
  uint64_t bytes_written_ = 0;
};

// Replaces the file atomically and durably.
void write_file(const Path& path, std::string_view bytes);
void create_folders(const Path& folder);
// Renames a file or a link, and waits for the disk.
void rename_durably(const Path& from, const Path& to);
// Atomically makes `link` a symbolic link to `target`, which is stored as given.
void replace_link(const Path& link, const Path& target);

// A whole file in memory that the system can reclaim. Throws InputError.
class MappedFile {
 public:
  MappedFile() = default;
  explicit MappedFile(const Path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }  // Starts on a page.

 private:
  std::string_view bytes_;
};

}  // namespace nmt
