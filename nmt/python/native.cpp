// The library's calls for the Python package; nmt_train/_native.pyi has their types. Each releases
// the GIL while it works.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include "nmt/checkpoint/export.h"
#include "nmt/checkpoint/run_folder.h"
#include "nmt/evaluation/evaluation.h"
#include "nmt/io/sentence_reader.h"
#include "nmt/io/unicode.h"
#include "nmt/parser/parser.h"
#include "nmt/trainer.h"
#include "nmt/translator.h"
#include "src/base/context.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

namespace py = pybind11;
using WithoutGil = py::call_guard<py::gil_scoped_release>;
using Lines = Translator::Lines;
using Keywords = std::map<std::string, std::optional<Words>>;  // absent for None

OptionTable options_of(std::derived_from<DeviceConfig> auto& config) { return OptionTable(config); }

template <class Config>
struct Parsed {
  Config config;
  OptionValues direct;  // what did not come from a config file
};

template <class Config>
Parsed<Config> parse(std::string_view command, const Keywords& keywords) {
  Parsed<Config> parsed;
  Option<std::vector<Path>> files;
  OptionTable options = options_of(parsed.config);
  options.add(Section::kGeneral, {{"config", files, kFiles, ""}});
  TrainConfig train;
  PlanConfig plan;
  DecodeConfig decode;
  OptionTable all = options;
  for (const OptionTable& other : {OptionTable(train), OptionTable(plan), OptionTable(decode)}) {
    for (const OptionInfo& row : other.rows()) all.add(row.section, {row});
  }
  for (const char* name : {"input", "output", "encoding", "json", "jsonl"}) {
    if (keywords.contains(name) && options.find(name) == nullptr) {
      throw InputError("only the command has --{}; in Python, calls take and return values", name);
    }
  }
  const Parser parser{command, options, all};
  OptionValues values;
  for (const auto& [spelling, words] : keywords) {
    const std::string name = parser.name_of(spelling);
    if (words) values[name] = *words;
  }
  parsed.direct = parser.apply(values);
  return parsed;
}

std::tuple<std::string, std::string, std::string> parts_of(const PlanResult& result) {
  return {result.json, valid_utf8(result.text), result.draw ? valid_utf8(result.draw()) : ""};
}

using Found = std::tuple<std::string, double, Lines, std::vector<double>, std::string, bool>;

std::vector<Found> tuples_of(const std::vector<Translation>& translations) {
  std::vector<Found> tuples;
  tuples.reserve(translations.size());
  for (const auto& [text, score, tokens, token_scores, alignment, truncated] : translations)
    tuples.emplace_back(valid_utf8(text), score, tokens, token_scores, alignment, truncated);
  return tuples;
}

// `log` must outlive it. A handle may be copied without the GIL.
Logger logger_for(py::handle log) {
  return [log](LogLevel level, std::string_view line) {
    const py::gil_scoped_acquire gil;
    try {
      log(level == LogLevel::kWarning, valid_utf8(line));
    } catch (py::error_already_set& error) {
      error.discard_as_unraisable("nmt_train");
    }
  };
}

// A child of fork has none of the library's threads, and would wait for ever for them to end.
template <class Object>
struct InProcess {
  InProcess(const auto& config, py::handle log) : object(new Object(config, logger_for(log))) {}
  InProcess(const InProcess&) = delete;
  ~InProcess() {
    if (getpid() == process) delete object;
  }

  Object* object;
  pid_t process = getpid();
  Path output_dir;  // of a Trainer
};
using Training = InProcess<Trainer>;
using Loaded = InProcess<Translator>;

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11's signature
void translate_exception(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const py::builtin_exception&) {
    throw;
  } catch (const std::exception&) {
    const auto [status, cause] = describe_failure(exception);
    PyObject* memory_or_other = status == 3 ? PyExc_MemoryError : PyExc_RuntimeError;
    PyErr_SetString(status == 2 ? PyExc_ValueError : memory_or_other, valid_utf8(cause).c_str());
  }
}

void bind_training(py::module_& module) {
  py::class_<Training>(module, "Trainer")
      .def(py::init([](const Keywords& keywords, bool dry_run, py::handle log) {
             const py::gil_scoped_release release;
             auto [config, direct] = parse<TrainConfig>("train", keywords);
             if (!dry_run) ignore_described_hardware(config, direct);
             auto training = std::make_unique<Training>(config, log);
             training->output_dir = *config.output_dir;
             return training;
           }),
           py::keep_alive<1, 4>())
      .def("output_dir", [](const Training& self) { return py::bytes(self.output_dir.string()); })
      .def("request_stop", [](Training& self) { self.object->request_stop(); })
      .def(
          "dry_run", [](const Training& self) { return parts_of(self.object->dry_run()); },
          WithoutGil())
      .def(
          "train",
          [](Training& self, const py::function& on_metrics) {
            const TrainResult result = self.object->train({.on_metrics = [&](const Metrics& line) {
              const py::gil_scoped_acquire gil;
              on_metrics(line.event, line.step, valid_utf8(line.set), line.values);
            }});
            return std::pair(result.step, result.reason == TrainResult::Reason::kFinished);
          },
          WithoutGil());
}

void bind_decoding(py::module_& module) {
  py::class_<Loaded>(module, "Translator")
      .def(py::init([](const Keywords& keywords, py::handle log) {
             const py::gil_scoped_release release;
             return std::make_unique<Loaded>(parse<DecodeConfig>("translate", keywords).config,
                                             log);
           }),
           py::keep_alive<1, 3>())
      .def("request_stop", [](Loaded& self) { self.object->request_stop(); })
      .def(
          "set_options",
          [](Loaded& self, const Keywords& keywords) {
            const DecodeConfig options = keywords.empty()
                                             ? DecodeConfig()
                                             : parse<DecodeConfig>("translate", keywords).config;
            self.object->set_options(options);
            if (options.seed) self.object->restart_sampling();
          },
          WithoutGil())
      .def(
          "search",
          [](Loaded& self, const Lines& sources, const Lines& prefixes, bool align) {
            std::vector<std::vector<Found>> lists;
            for (const auto& found : self.object->search(sources, {"sources"}, prefixes, align))
              lists.push_back(tuples_of(found));
            return lists;
          },
          WithoutGil())
      .def(
          "reply",
          [](Loaded& self, const Lines& turns) {
            return tuples_of(self.object->reply(turns, {"turns"}));
          },
          WithoutGil())
      .def(
          "score",
          [](Loaded& self, const Lines& sources, const Lines& targets) {
            return self.object->score(sources, targets);
          },
          WithoutGil());
}

struct EvaluationOfFiles : EvaluationConfig {
  Option<std::string> encoding;
};

OptionTable options_of(EvaluationOfFiles& config) {
  OptionTable options = nmt::options_of(static_cast<EvaluationConfig&>(config));
  options.add(Section::kInputOutput, {{"encoding", config.encoding, kText, ""}});
  return options;
}

// A file's path, or lines and their name for messages.
using Text = std::variant<std::string, std::pair<std::string, Lines>>;

std::vector<Sentences> versions_of(const Text& text, Content content,
                                   const EvaluationOfFiles& config) {
  if (const auto* path = std::get_if<std::string>(&text)) {
    SentenceReader reader(
        *path, {.content = content, .lines = {.encoding = config.encoding.value_or("")}});
    return content == Content::kReference ? reader.read_versions() : std::vector{reader.read_all()};
  }
  const auto& [name, lines] = std::get<1>(text);
  return {{name, lines}};
}

std::string evaluate_texts(const Keywords& keywords, const Text& hypotheses,
                           const std::vector<Text>& references, const std::optional<Text>& baseline,
                           py::handle log) {
  return CallThread(INFINITY, logger_for(log)).call([&] {
    const auto config = parse<EvaluationOfFiles>("evaluate", keywords).config;
    std::vector<Sentences> all;
    for (const Text& text : references)
      std::ranges::move(versions_of(text, Content::kReference, config), std::back_inserter(all));
    std::optional<Sentences> other;
    if (baseline) other = versions_of(*baseline, Content::kHypothesis, config).front();
    return evaluate(config, versions_of(hypotheses, Content::kHypothesis, config).front(), all,
                    other)
        .json;
  });
}

void export_models(const Keywords& keywords, py::handle log) {
  const ExportConfig config = parse<ExportConfig>("export", keywords).config;
  CallThread(INFINITY, logger_for(log)).call([&] { export_model(config); });
}

// By side and id.
std::array<Lines, 2> tokens_of(const std::string& model) {
  const Tokenizer tokenizer = open_model(model).info().tokenizer;
  std::array<Lines, 2> tokens;
  for (const Side side : kSides) {
    for (int id = 0; id < tokenizer.size(side); ++id)
      tokens[static_cast<size_t>(side)].push_back(valid_utf8(tokenizer.token(side, id)));
  }
  return tokens;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_local_exception_translator(translate_exception);
  module.attr("version") = NMT_VERSION;
  module.def(
      "plan",
      [](const Keywords& keywords, py::handle log) {
        return parts_of(plan(parse<PlanConfig>("plan", keywords).config, logger_for(log)));
      },
      WithoutGil());
  module.def("evaluate", evaluate_texts, WithoutGil());
  module.def("export", export_models, WithoutGil());
  module.def("tokens", tokens_of, WithoutGil());
  bind_training(module);
  bind_decoding(module);
}

}  // namespace nmt
