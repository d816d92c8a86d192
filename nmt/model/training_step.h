// A batch's way through the model: cut among replicas and micro-batches, forward, and back.
#pragma once

#include <span>

#include "nmt/model/model.h"
#include "nmt/model/word_sampler.h"
#include "nmt/text/ids.h"
#include "src/exchange/exchange.h"

namespace nmt {

// Host memory that is filled when the program runs.
struct TokenLosses {
  struct Chunk {
    std::span<const float> losses;  // [tokens, kLossColumns]
    std::vector<int> sentences;     // of each token, in the batch
  };

  std::vector<Chunk> chunks;
  size_t sentences = 0;

  std::vector<std::vector<double>> by_token(LossColumn column) const;  // by sentence, then time
};

struct StepOutputs {
  TokenLosses losses;
  std::span<const float> squared_gradient_norm;  // with the loss scale
  int64_t source_tokens = 0;
  int64_t target_tokens = 0;
};

// Where a process's sentences lie in the global batch. By default they are all of it.
struct BatchPlace {
  int first_sentence = 0;
  int64_t all_sentences = 0;
  int64_t all_target_tokens = 0;
};

struct StepInputs {
  std::span<const SentencePair> batch;
  BatchPlace place;
  StepSettings settings;
  int micro_batches = 1;
  const WordSampler* sampler = nullptr;  // for a sampled softmax
  float loss_scale = 1;
  bool overlap = true;  // of micro-batches, and the exchange, which saves time and takes memory
};

// Both passes and the update.
StepOutputs record_training_step(Program& program, const Model& model, const Exchanges& exchanges,
                                 const StepInputs& inputs);

// The forward pass alone, without dropout.
TokenLosses record_scoring(Program& program, const Model& model,
                           std::span<const SentencePair> batch);

}  // namespace nmt
