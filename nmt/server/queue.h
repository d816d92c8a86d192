// Requests that wait for the model. One thread takes their lines in turn, and decodes them
// together.
#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "nmt/config/values.h"
#include "nmt/translator.h"

namespace nmt {

// A line cannot be divided among batches, so its limit is also how long others wait for it.
constexpr size_t kMostLineBytes = size_t{8} << 10;
constexpr size_t kMostRequestLines = 10'000;
constexpr size_t kMostWaitingLines = 50'000;
constexpr size_t kMostWaitingBytes = size_t{8} << 20;

using Found = std::vector<std::vector<Translation>>;  // by line, the best first

struct Job {
  Translator::Lines lines;  // at least one
  OptionValues options;     // of decoding, over the server's
  // On the queue's thread, with the translations or else a failure. Abandoned jobs are dropped.
  std::function<void(const Found&, const std::exception_ptr&)> finish;
  std::function<bool()> is_abandoned;
};

// Destroying it drops whatever is still waiting.
class JobQueue {
 public:
  using Decode = std::function<Found(const Translator::Lines&, const OptionValues&)>;

  JobQueue(Decode decode, size_t batch_size);

  // False if the queue is full.
  bool submit(Job job);

 private:
  struct Entry {
    Job job;
    Found found;
    std::vector<size_t> waiting;  // lines, the longest first; they are taken from the back
    size_t bytes = 0;
    bool alone = false;  // Its lines share a batch with no others.
  };
  using Entries = std::list<Entry>;

  struct Batch {
    Entries entries;
    std::vector<std::pair<Entry*, size_t>> lines;
  };

  void serve(const std::stop_token& stop);
  Batch take_batch();
  void decode(Batch& batch);
  void release(const Entry& entry);

  Decode decode_;
  size_t batch_size_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Entries entries_;               // but for those of the running batch
  size_t lines_ = 0, bytes_ = 0;  // of all
  std::jthread thread_;
};

}  // namespace nmt
