// The library's calls for the Python package; nmt_train/_native.pyi has their types. Each releases
// the GIL while it works.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include "nmt/io/unicode.h"
#include "nmt/parser/parser.h"
#include "nmt/trainer.h"
#include "nmt/translator.h"
#include "src/base/errors.h"

namespace nmt {
namespace {

namespace py = pybind11;
using WithoutGil = py::call_guard<py::gil_scoped_release>;
using Lines = Translator::Lines;

template <class Config>
struct Parsed {
  Config config;
  OptionValues direct;  // what did not come from a config file
};

template <class Config>
Parsed<Config> parse(std::string_view command, const OptionValues& keywords) {
  Parsed<Config> parsed;
  Option<std::vector<Path>> files;
  OptionTable options(parsed.config);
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
  parsed.direct = Parser{command, options, all}.apply(keywords);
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
      .def(py::init([](const OptionValues& keywords, bool dry_run, py::handle log) {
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
      .def(py::init([](const OptionValues& keywords, py::handle log) {
             const py::gil_scoped_release release;
             return std::make_unique<Loaded>(parse<DecodeConfig>("translate", keywords).config,
                                             log);
           }),
           py::keep_alive<1, 3>())
      .def("request_stop", [](Loaded& self) { self.object->request_stop(); })
      .def(
          "set_options",
          [](Loaded& self, const OptionValues& keywords) {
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

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_local_exception_translator(translate_exception);
  module.attr("version") = NMT_VERSION;
  module.def(
      "plan",
      [](const OptionValues& keywords, py::handle log) {
        return parts_of(plan(parse<PlanConfig>("plan", keywords).config, logger_for(log)));
      },
      WithoutGil());
  bind_training(module);
  bind_decoding(module);
}

}  // namespace nmt
