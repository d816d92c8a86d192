#include "nmt/server/queue.h"

#include <algorithm>
#include <numeric>

namespace nmt {

JobQueue::JobQueue(Decode decode, size_t batch_size)
    : decode_(std::move(decode)),
      batch_size_(batch_size),
      thread_([this](const std::stop_token& stop) { serve(stop); }) {}

bool JobQueue::submit(Job job) {
  Entry entry{.job = std::move(job)};
  const Translator::Lines& lines = entry.job.lines;
  for (const std::string& line : lines) entry.bytes += line.size();
  entry.found.resize(lines.size());
  entry.waiting.resize(lines.size());
  std::iota(entry.waiting.rbegin(), entry.waiting.rend(), 0);
  std::ranges::stable_sort(entry.waiting, std::greater(),
                           [&](size_t i) { return lines[i].size(); });
  entry.alone = entry.job.options.contains("seed");  // A sample depends on its place in the batch.
  {
    const std::lock_guard lock(mutex_);
    if (lines_ + lines.size() > kMostWaitingLines || bytes_ + entry.bytes > kMostWaitingBytes)
      return false;
    lines_ += lines.size();
    bytes_ += entry.bytes;
    entries_.push_back(std::move(entry));
  }
  changed_.notify_one();
  return true;
}

void JobQueue::release(const Entry& entry) {
  lines_ -= entry.job.lines.size();
  bytes_ -= entry.bytes;
}

void JobQueue::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !entries_.empty(); }) && !stop.stop_requested()) {
    entries_.remove_if([&](const Entry& entry) {
      const bool gone = entry.job.is_abandoned();
      if (gone) release(entry);
      return gone;
    });
    if (entries_.empty()) continue;
    Batch batch = take_batch();
    lock.unlock();
    decode(batch);
    lock.lock();
    batch.entries.remove_if([&](const Entry& entry) {
      if (entry.waiting.empty()) release(entry);
      return entry.waiting.empty();
    });
    entries_.splice(entries_.end(), batch.entries);  // behind those that came meanwhile
  }
}

// A line of each job that has the first one's options, and then round again.
JobQueue::Batch JobQueue::take_batch() {
  Batch batch;
  size_t bytes = 0;
  const auto take_line = [&](Entry& entry) {
    if (entry.waiting.empty() || batch.lines.size() == batch_size_) return false;
    const size_t size = entry.job.lines[entry.waiting.back()].size();
    if (!batch.lines.empty() && bytes + size > kMostLineBytes) return false;
    bytes += size;
    batch.lines.emplace_back(&entry, entry.waiting.back());
    entry.waiting.pop_back();
    return true;
  };
  const Entry& first = entries_.front();
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    const bool joins = &*entry == &first ||
                       (!first.alone && !entry->alone && entry->job.options == first.job.options);
    if (joins && take_line(*entry)) batch.entries.splice(batch.entries.end(), entries_, entry);
  }
  for (size_t before = 0; before < batch.lines.size();) {
    before = batch.lines.size();
    for (Entry& entry : batch.entries) take_line(entry);
  }
  return batch;
}

void JobQueue::decode(Batch& batch) {
  Translator::Lines lines;
  for (const auto& [entry, line] : batch.lines) lines.push_back(entry->job.lines[line]);
  std::exception_ptr failure;
  try {
    Found found = decode_(lines, batch.entries.front().job.options);
    for (size_t i = 0; const auto& [entry, line] : batch.lines)
      entry->found[line] = std::move(found.at(i++));
  } catch (...) {
    failure = std::current_exception();
  }
  // One job's fault must not fail the others, so each tries again by itself.
  if (failure && batch.entries.size() > 1) {
    for (const auto& [entry, line] : batch.lines) {
      entry->waiting.push_back(line);
      entry->alone = true;
    }
    return;
  }
  for (Entry& entry : batch.entries) {
    if (failure) entry.waiting.clear();
    if (entry.waiting.empty()) entry.job.finish(entry.found, failure);
  }
}

}  // namespace nmt
