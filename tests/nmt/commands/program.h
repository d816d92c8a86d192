// Runs the built program as a user would, on a tiny corpus.
#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "nmt/io/unicode.h"
#include "src/base/random.h"
#include "tests/support/temp_folder.h"

namespace nmt {

struct Outcome {
  int status = 0;  // Negative: killed by that signal.
  std::string output;
  std::string log;
};

inline void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "status " << outcome.status << '\n' << outcome.output << outcome.log;
}

MATCHER_P2(ExitsWith, status, message, "") {
  return arg.status == status && arg.log.find(message) != std::string::npos;
}
MATCHER(Succeeds, "") { return arg.status == 0; }

class Process {
 public:
  // The shell reads `arguments`, so they may redirect. It runs `before` first.
  Process(const Path& folder, const std::string& arguments, const std::string& before = "true",
          const char* program = NMT_PROGRAM) {
    int input[2];
    int output[2];
    if (pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0) throw Error("no pipes");
    const Descriptor child_input(input[0]);
    const Descriptor child_output(output[1]);
    input_ = Descriptor(input[1]);
    output_ = Descriptor(output[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, child_input.number(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, child_output.number(), STDOUT_FILENO);
    std::string line = fmt::format("cd '{}' && {} && exec '{}' 2>'{}' {}", folder.c_str(), before,
                                   program, logs_.write("log", "").c_str(), arguments);
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    char* const words[] = {shell.data(), flag.data(), line.data(), nullptr};
    const int failure = posix_spawn(&id_, shell.c_str(), &actions, nullptr, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) throw Error("cannot run {}", line);
  }
  Process(const Process&) = delete;
  ~Process() {
    if (id_ != 0) stop(SIGKILL);
  }

  void tell(const std::string& line) const {
    EXPECT_EQ(write(input_.number(), line.data(), line.size()), std::ssize(line));
  }

  // Returns one line of output, and leaves the input open.
  std::string ask(const std::string& line) {
    tell(line);
    std::string answer;
    for (char letter = 0; letter != '\n' && read(output_.number(), &letter, 1) == 1;) {
      answer += letter;
    }
    return answer;
  }

  // Returns once the log holds `text`, or the process has ended.
  void await(std::string_view text) const {
    for (siginfo_t ended{};
         ended.si_pid == 0 && logs_.read("log").find(text) == std::string::npos;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      waitid(P_PID, id_, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
  }

  Outcome stop(int signal) {
    kill(id_, signal);
    return finish();
  }

  Outcome finish() {
    input_ = Descriptor();
    Outcome outcome;
    char bytes[4096];
    for (ssize_t count = 0; (count = read(output_.number(), bytes, sizeof bytes)) > 0;) {
      outcome.output.append(bytes, count);
    }
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    outcome.log = logs_.read("log");
    std::erase(outcome.log, '\0');  // Open MPI 5 writes some, and a regular expression stops there.
    return outcome;
  }

 private:
  TempFolder logs_;
  Descriptor input_;
  Descriptor output_;
  pid_t id_ = 0;
};

// Each test has a folder with train.src, train.tgt, valid.src and valid.tgt, in which the target
// is the source in capitals; and tiny.yaml, a model that takes 5 steps an epoch over them.
class ProgramTest : public testing::Test {
 protected:
  ProgramTest() {
    write_corpus("train", 40);
    write_corpus("valid", 6);
    folder.write("tiny.yaml",
                 "{train-source: train.src, train-target: train.tgt, valid-source: valid.src,\n"
                 " valid-target: valid.tgt, tokenizer: whitespace, hidden-size: 8, batch-size: 8,\n"
                 " learning-rate: 0.02, warmup-steps: 3, lr-schedule: inverse-sqrt, log-every: 2,\n"
                 " beam-size: 2, max-output-length: 6, devices: 'cpu:0', threads: 1}\n");
  }

  void write_corpus(const std::string& name, int pairs) const {
    std::string source;
    std::string target;
    for (int pair = 0; pair < pairs; ++pair) {
      const uint64_t key = derive_key(pair, name);
      for (uint64_t left = 1 + key % 5; left > 0; --left) {
        const int letter = derive_key(key, left) % 7;
        source += {static_cast<char>('a' + letter), left > 1 ? ' ' : '\n'};
        target += {static_cast<char>('A' + letter), left > 1 ? ' ' : '\n'};
      }
    }
    folder.write(name + ".src", source);
    folder.write(name + ".tgt", target);
  }

  Outcome run(const std::string& arguments) const {
    return Process(folder.path(), arguments).finish();
  }
  static std::string tiny(const std::string& name, const std::string& options) {
    return fmt::format("--config tiny.yaml --output-dir {} {}", name, options);
  }
  Outcome train(const std::string& name, const std::string& options) const {
    return run(tiny(name, options));
  }

  TempFolder folder;
};

inline std::vector<double> numbers_in(std::string_view lines) {
  std::vector<double> numbers;
  for (const std::string_view line : split_words(lines, "\n")) {
    numbers.push_back(std::stod(std::string(line)));
  }
  return numbers;
}

}  // namespace nmt
