// A table binds each option's name, range and help to a member of a config. It serves the command
// line, YAML files, the help, checkpoints and the comparison between processes.
#pragma once

#include <any>
#include <cstdint>
#include <string_view>
#include <vector>

#include "nmt/config.h"
#include "nmt/config/values.h"
#include "nmt/model/config.h"

namespace nmt {

constexpr size_t kMaxWordBytes = 4096;
constexpr size_t kMaxListWords = 4096;

struct ValueType {
  enum class Kind : uint8_t {
    kFlag,
    kInteger,
    kNumber,
    kNumbers,  // between spaces or commas
    kColumns,
    kChoice,
    kText,
    kTexts,
    kPath,
    kPathOrName,  // a path if it ends in .yaml or .yml, or has a slash
    kPaths,
    kDuration,
    kPeriod,
    kSize,
    kSizes,
  };

  Kind kind;
  std::string_view shown;  // in the help; for a choice, the names between bars
  double least = 0;        // of an integer or a number
  double most = 0;
  size_t count = 0;  // of a list's values; 0: any

  bool is_list() const {
    return kind == Kind::kPaths || kind == Kind::kTexts || kind == Kind::kNumbers ||
           kind == Kind::kColumns || kind == Kind::kPathOrName;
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
constexpr ValueType kField{ValueType::Kind::kText, "NAME"};
constexpr ValueType kColumnsType{ValueType::Kind::kColumns, "S,T", 1, 1000, 2};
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
  kFromData = 64,           // A new run takes its default from the corpus.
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
          if (words.empty()) return member.reset();
          member = value_of<T>(words);
        }),
        value([&member] { return std::any(*member); }),
        assign([&member](const std::any& other) { member = std::any_cast<const T&>(other); }) {}

  // An option of the model's shape. Checkpoints hold its `field`, from format `since` on; for
  // earlier ones the field's default stands.
  template <class T>
  OptionInfo(std::string_view option, Option<T>& member, ValueType kind, std::string_view text,
             T ModelConfig::*field, int since)
      : OptionInfo(option, member, kind, text) {
    first_format = since;
    to_model = [&member, field](ModelConfig& model) { model.*field = *member; };
    from_model = [&member, field](const ModelConfig& model) { member = model.*field; };
  }

  std::string_view name;
  ValueType type;
  std::string_view help;
  int traits;
  Section section{};
  std::function<bool()> given;
  std::function<Words()> get;             // The value or the default, if there is either.
  std::function<void(const Words&)> set;  // To checked words; to the default if there are none.
  std::function<std::any()> value;        // which it must have
  std::function<void(const std::any&)> assign;  // that of an option of the same name
  int first_format = 0;                         // 0 unless it is of the model's shape
  std::function<void(ModelConfig&)> to_model;
  std::function<void(const ModelConfig&)> from_model;

  // The words in their plainest spelling. Throws InputError if they are no value of this option.
  Words checked(Words words, std::string_view shown_name = {}) const;
};

// It refers to the members that it binds.
class OptionTable {
 public:
  OptionTable() = default;
  explicit OptionTable(DeviceConfig& config);
  explicit OptionTable(JobConfig& config);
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
  // The same with what another table was given, unchecked.
  void set(const OptionTable& other) const;
  void check() const;  // what was given
  OptionValues given() const;
  OptionValues kept() const;  // What a checkpoint holds, with defaults and absolute paths.

 private:
  void displace_alternatives(const std::function<bool(std::string_view)>& is_given) const;
  void add_search(SearchConfig& config);
  void add_job(JobConfig& config);
  void default_to_data(std::string_view names);

  std::vector<OptionInfo> rows_;
};

OptionValues given_values(auto config) { return OptionTable(config).given(); }
OptionValues kept_values(auto config) { return OptionTable(config).kept(); }

// For a config that a program has filled in. Throws InputError as the command line would.
template <class Config>
Config checked(Config config) {
  OptionTable(config).check();
  return config;
}

// Lays what was given in each layer over the defaults, in order. A layer may be another kind of
// config.
template <class Config>
Config resolve(auto... layers) {
  Config config;
  const OptionTable table(config);
  (table.set(OptionTable(layers)), ...);
  return config;
}

template <class Config>
Config config_from(const OptionValues& values) {
  Config config;
  OptionTable(config).set(values);
  return config;
}

// The options that ask for a model of this shape.
TrainConfig config_for(const ModelConfig& model);

}  // namespace nmt
