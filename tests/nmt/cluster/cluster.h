// Runs the built program under a real mpirun, and compares a job with one CPU device.
#pragma once

#include <fstream>

#include "tests/nmt/commands/program.h"

namespace nmt {

class Cluster : public ProgramTest {
 protected:
  // Each process gets the options for its rank, or the last that there are.
  Process launch(int processes, const std::vector<std::string>& options,
                 const std::string& mpi = "") const {
    // Open MPI leaks memory of its own.
    std::string script = "export LSAN_OPTIONS=detect_leaks=0\n";
    script += "echo $$ > pid-$OMPI_COMM_WORLD_RANK\ncase $OMPI_COMM_WORLD_RANK in\n";
    for (size_t rank = 0; rank < options.size(); ++rank) {
      script += fmt::format("{}) {} ;;\n", rank + 1 < options.size() ? std::to_string(rank) : "*",
                            options[rank]);
    }
    folder.write("rank.sh", script + "esac\n");
    return {folder.path(),
            fmt::format("--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca "
                        "btl {} -n {} sh rank.sh",
                        mpi.empty() ? "self,vader --mca btl_vader_single_copy_mechanism none" : mpi,
                        processes),
            "true", "mpirun"};
  }

  static std::string command(const std::string& name, const std::string& options,
                             const char* program = NMT_PROGRAM) {
    return fmt::format("exec '{}' --config tiny.yaml --config recipe.yaml --output-dir {} {}",
                       program, name, options);
  }

  Outcome train_with(int processes, const std::string& name, const std::string& options) const {
    return launch(processes, {command(name, options)}).finish();
  }

  Outcome train_alone(const std::string& name, const std::string& options) const {
    return train(name, "--config recipe.yaml " + options);
  }

  std::vector<double> figures(const Path& name) const {
    const std::string log = folder.read(name / "metrics.jsonl");
    std::vector<double> all;
    for (const std::string key : {"\"loss\":", "\"grad_norm\":", "\"perplexity\":", "\"bleu\":"}) {
      for (size_t at = log.find(key); at != std::string::npos; at = log.find(key, at + 1))
        all.push_back(std::stod(log.substr(at + key.size(), 30)));
    }
    return all;
  }

  void expect_like_one_device(const Path& name, const std::string& options = "") const {
    ASSERT_THAT(train_alone("alone", "--train-steps 12 " + options), Succeeds());
    const std::vector<double> expected = figures("alone");
    const std::vector<double> found = figures(name);
    ASSERT_EQ(expected.size(), 2 * 12 + 2 * 2);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i)
      EXPECT_NEAR(found[i], expected[i], 1e-4 * expected[i]) << i;
  }

  pid_t pid_of(int rank) const { return std::stoi(folder.read(fmt::format("pid-{}", rank))); }

  // A process that nobody has waited for yet is gone too.
  bool is_gone(int rank) const {
    for (int tries = 0; tries < 500; ++tries) {
      std::string pid, name, state = "Z";
      std::ifstream(fmt::format("/proc/{}/stat", pid_of(rank))) >> pid >> name >> state;
      if (state == "Z") return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

  // 13 sentences do not divide evenly, and an epoch's last batch of one leaves replicas nothing.
  Path recipe = folder.write("recipe.yaml",
                             "{batch-size: 13, log-every: 1, valid-every: 6, memory-limit: 64MiB}");
};

}  // namespace nmt
