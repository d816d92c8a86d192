// How a project describes its settings, and what its conversion reads and writes them with.
#pragma once

#include <set>
#include <span>

#include "nmt/config/option_table.h"
#include "nmt/import/import.h"

namespace nmt {

class Conversion;

struct Key {
  std::string_view name;
  std::string_view fallback = {};  // the project's default
  std::string_view option = {};    // ours, if it takes the value as it is
};

// Settings that have no meaning here.
struct LeftOut {
  std::string_view names;  // between spaces; a final * stands for any ending
  std::string_view reason;
};

struct ForeignChoice {
  std::string_view theirs;
  std::string_view ours = {};
  std::string_view difference = {};  // none if it is exact
};

struct Project {
  std::string_view name;
  std::span<const Key> keys;
  std::span<const LeftOut> left_out;
  void (*convert)(Conversion&);  // the keys that have no `option`

  bool knows(std::string_view key) const;  // Also true of a section that holds its keys.
};

extern const Project kTfSeq2seq, kTensorflowNmt;

class Conversion {
 public:
  Conversion(const Project& project, Settings settings)
      : project_(project), settings_(std::move(settings)) {}
  Conversion(const Conversion&) = delete;

  std::string run();  // Returns the YAML.

  // Their value, or their default. Null reads as "", 0 or false.
  Words words(std::string_view key);
  std::string text(std::string_view key);
  double number(std::string_view key);
  int64_t count(std::string_view key);
  bool flag(std::string_view key);
  // Notes the choice's difference, and refuses any other value. A class may have its module's name.
  std::string_view choose(std::string_view key, std::span<const ForeignChoice> choices);

  // A value that the option does not take is blamed on `key`.
  void set(std::string_view option, const auto& value, std::string_view key = {}) {
    set(option, Words{fmt::format("{}", value)}, key);
  }
  void set(std::string_view option, Words value, std::string_view key);
  void note(std::string_view key, std::string_view difference);
  [[noreturn]] void refuse(std::string_view key, std::string_view reason);

  // What both projects have.
  void set_length_limit(std::string_view option, std::string_view key);
  void set_length_penalty(std::string_view key);
  // After `start` steps, the rate is multiplied by `factor_key`'s value every `period` steps.
  void set_decay(int64_t start, int64_t period, std::string_view factor_key);

 private:
  template <class T>
  T parsed(std::string_view key);
  std::string comments() const;
  std::string options() const;

  const Project& project_;
  Settings settings_;
  std::set<std::string, std::less<>> read_;
  std::string notes_;
  TrainConfig config_;
  OptionTable table_{config_};
};

// Of both projects' cells.
constexpr std::string_view kLstmDifference = "nothing is added to the forget gate here";
constexpr std::string_view kGruDifference =
    "the reset gate follows the recurrent product here, as in PyTorch";

}  // namespace nmt
