#pragma once

#include <memory>

#include "nmt/config.h"

namespace nmt {

struct Translation {
  std::string text;
  double score =
      0;  // the log-probability, after the length penalty; summed over a line's sentences
  std::vector<std::string> tokens;   // as the model wrote them, with each sentence's </s>
  std::vector<double> token_scores;  // their natural-log probabilities
  std::string alignment;   // of the source's words with the text's, from 0, as in "0-0 2-1"
  bool truncated = false;  // A limit on lengths cut the source or the text.
};

// Where the first of some lines came from, for messages.
struct Location {
  std::string name = "input";
  int64_t line = 1;
};

class CallThread;

// A trained model, or an ensemble of them. The first call puts it on its devices, even with no
// lines. Calls must not overlap. For a dialogue model, a line is a conversation with __eou__
// between its turns.
class Translator {
 public:
  using Lines = std::vector<std::string>;

  explicit Translator(const DecodeConfig& config, Logger logger = {});
  Translator(Translator&&) noexcept = default;

  // If there are `prefixes`, each output starts with its own, which may be empty.
  Lines translate(const Lines& sources, const Lines& prefixes = {});
  // Up to n_best for each source, the best first. Leaving out the alignment saves a little time.
  std::vector<std::vector<Translation>> search(const Lines& sources, const Location& from = {},
                                               const Lines& prefixes = {}, bool align = true);
  // The same for the next turn of a conversation.
  std::vector<Translation> reply(const Lines& turns, const Location& from = {});
  // Each target's natural-log probability, </s> included.
  std::vector<double> score(const Lines& sources, const Lines& targets,
                            const Location& sources_from = {"sources"},
                            const Location& targets_from = {"targets"});

  // Lays these over the constructor's options for the calls that follow, in place of any that were
  // set so before. The model and the devices cannot change.
  void set_options(const DecodeConfig& options);
  // Has the call in progress, or else the next, throw. Safe in a signal handler or another thread.
  // set_options withdraws it.
  void request_stop() noexcept;
  // A sample depends on how many sources came before it. This starts that count again.
  void restart_sampling();
  const DecodeConfig& config() const;  // with the model's own defaults

 private:
  class Impl;
  auto call(auto work);

  std::shared_ptr<CallThread> thread_;
  std::shared_ptr<Impl> impl_;
};

}  // namespace nmt
