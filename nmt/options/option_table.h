// A table binds each option's name, range and help to a member of a config. It serves the command
// line, YAML files, the help, checkpoints and the comparison between processes.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "nmt/config.h"
#include "nmt/options/values.h"

namespace nmt {

constexpr size_t kMaxWordBytes = 4096;
constexpr size_t kMaxListWords = 4096;

struct ValueType {
  enum class Kind : uint8_t {
    kFlag,
    kInteger,
    kNumber,
    kNumbers,  // between spaces or commas
    kChoice,
    kText,
    kTexts,
    kPath,
    kPathOrName,  // a path if it ends in .yaml or .yml, or has a slash
    kPaths,
    kDuration,
    kPeriod,
    kSizes,
  };

  Kind kind;
  std::string_view shown;  // in the help; for a choice, the names between bars
  double least = 0;        // of an integer or a number
  double most = 0;
  size_t count = 0;  // of a list's values; 0: any

  bool is_list() const {
    return kind == Kind::kPaths || kind == Kind::kTexts || kind == Kind::kNumbers;
  }
  bool is_path(std::string_view word) const;  // Not "-", the standard input or output.
};

constexpr ValueType integer(double least, double most) {
  return {ValueType::Kind::kInteger, "N", least, most};
}
template <class Enum>
constexpr ValueType kChoiceOf{ValueType::Kind::kChoice, names(Enum{})};
constexpr ValueType kFlag{ValueType::Kind::kFlag, ""};
constexpr ValueType kText{ValueType::Kind::kText, "TEXT"};
constexpr ValueType kField{ValueType::Kind::kText, "PATH"};
constexpr ValueType kFile{ValueType::Kind::kPath, "FILE"};
constexpr ValueType kFiles{ValueType::Kind::kPaths, "FILE..."};
constexpr ValueType kFolder{ValueType::Kind::kPath, "FOLDER"};

enum OptionTrait : uint8_t {
  kKept = 1,   // Checkpoints hold it, and it stands until it is given again.
  kFixed = 2,  // Checkpoints hold it, and it may not change.
  kLocal = 4,  // A job's processes may differ in it.
  kRequired = 8,
  kSteers = 16 | kKept,     // It changes what the steps do, and may change on the way.
  kDefines = 32 | kSteers,  // Another value more likely means another experiment.
};

// Of the help, in its order.
enum class Section : uint8_t {
  kInputOutput,
  kData,
  kTokens,
  kWorkload,
  kModel,
  kTraining,
  kCourse,
  kOutput,
  kDecoding,
  kDevices,
  kLayout,
  kMemory,
  kGeneral
};

struct OptionInfo {
  template <class T>
  OptionInfo(std::string_view option, Option<T>& member, ValueType kind, std::string_view text,
             int trait_bits = 0)
      : name(option),
        type(kind),
        help(text),
        traits(trait_bits),
        given([&member] { return member.given(); }),
        get([&member] { return member ? words_of(*member) : Words(); }),
        set([&member](const Words& words) {
          words.empty() ? member.reset() : void(member = value_of<T>(words));
        }) {}

  std::string_view name;
  ValueType type;
  std::string_view help;
  int traits;
  Section section{};
  std::function<bool()> given;
  std::function<Words()> get;             // The value or the default, if there is either.
  std::function<void(const Words&)> set;  // To checked words; to the default if there are none.

  // The words in their plainest spelling. Throws InputError if they are no value of this option.
  Words checked(Words words) const;
};

// It refers to the members that it binds.
class OptionTable {
 public:
  OptionTable() = default;
  explicit OptionTable(DeviceConfig& config);
  explicit OptionTable(TrainConfig& config);
  explicit OptionTable(PlanConfig& config);
  explicit OptionTable(DecodeConfig& config);

  void add(Section section, std::vector<OptionInfo> rows);
  void erase(std::string_view names);  // between spaces
  const std::vector<OptionInfo>& rows() const { return rows_; }
  const OptionInfo* find(std::string_view name) const;

  // Checks and sets the values that have a row here. An option also displaces its alternatives, as
  // --train-tsv does --train-source.
  void set(const OptionValues& values) const;
  OptionValues given() const;
  OptionValues kept() const;  // What a checkpoint holds, with defaults and absolute paths.

 private:
  void add_search(SearchConfig& config);
  void add_job(JobConfig& config);

  std::vector<OptionInfo> rows_;
};

OptionValues given_values(auto config) { return OptionTable(config).given(); }
OptionValues kept_values(auto config) { return OptionTable(config).kept(); }

// Checks what was given in one config, and lays it over another, which may be of another type.
template <class Config>
Config overlay(Config base, const OptionValues& values) {
  OptionTable(base).set(values);
  return base;
}
template <class Config>
Config overlay(Config base, const std::derived_from<DeviceConfig> auto& top) {
  return overlay(std::move(base), given_values(top));
}

}  // namespace nmt
