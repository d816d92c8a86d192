#include "nmt/decoding/search.h"

#include <algorithm>

#include "nmt/decoding/beam.h"
#include "nmt/engine/engine.h"
#include "src/base/errors.h"
#include "src/base/progress.h"
#include "src/base/random.h"

namespace nmt {
namespace {

bool fits(Engine& engine, size_t sentences, size_t source_length, const SearchOptions& options) {
  const auto length = static_cast<int>(source_length);
  const std::vector<int64_t> needed =
      decoding_bytes(engine.models(), static_cast<int>(sentences), length,
                     options.longest_output(length - 1) + 1, options.beam_size);
  return std::all_of(engine.devices().begin(), engine.devices().end(), [&](const auto& device) {
    return needed[device->index()] <= engine.spare_bytes(*device);
  });
}

uint64_t sampling_key(const Sampling& sampling, const Ids& source, int64_t number) {
  uint64_t key = derive_key(derive_key(sampling.seed, "sampling"), number);
  for (const int32_t id : source) key = derive_key(key, id);
  return key;
}

Decoding::Allocate allocator(const Engine& engine, std::deque<Allocation>& memory) {
  return [&](Device& device, int64_t rows, int64_t cols, DataType type) {
    // The workspace stays if the plan has room for both, since fresh pages are slow.
    Pool& pool = device.pool();
    const int64_t bytes = round_up(rows * cols * size_of(type), kAlignment);
    if (pool.workspace_bytes() + bytes > engine.spare_bytes(device)) pool.release_workspace();
    return memory.emplace_back(pool.allocate(rows, cols, type)).tensor();
  };
}

// The replicas each take a share of the sources, and step together.
void search_batch(Engine& engine, const std::vector<const Ids*>& sources, std::span<Beam> beams,
                  const SearchOptions& options) {
  std::deque<Allocation> memory;
  std::vector<std::pair<Decoding, std::span<Beam>>> shares;
  Program encoding;
  const int replicas = engine.placement().plan.replicas;
  for (int replica = 0; replica < std::min<int64_t>(replicas, std::ssize(sources)); ++replica) {
    const Range own = Range{0, std::ssize(sources)}.part(replica, replicas);
    shares.emplace_back(
        Decoding(engine.models(), replica, {sources.begin() + own.begin, sources.begin() + own.end},
                 options.beam_size, allocator(engine, memory)),
        beams.subspan(own.begin, own.size()));
    shares.back().first.record_encoding(encoding);
  }
  engine.executor().run(std::move(encoding));

  for (;;) {
    Program program;
    for (auto& [decoding, own] : shares) {
      DecodingRows rows;
      for (int32_t i = 0; i < std::ssize(own); ++i) own[i].add_rows(i, rows);
      if (!rows.tokens.empty())
        decoding.record_step(program, rows, options.sampling, options.attention);
    }
    if (program.tasks().empty()) return;
    const Schedule step = engine.executor().run(std::move(program));
    for (const auto& [decoding, own] : shares) {
      for (int32_t i = 0; i < std::ssize(own); ++i) own[i].advance(i, decoding);
    }
  }
}

}  // namespace

SearchOptions search_options(const SearchConfig& config, const TokenizerSettings& tokenizer,
                             const TrainingLengths& lengths) {
  if (*config.replace_unk && (tokenizer.source.kind != TokenizerKind::kWhitespace ||
                              tokenizer.target.kind != TokenizerKind::kWhitespace)) {
    throw InputError("--replace-unk copies words, so it needs a model with --tokenizer whitespace");
  }
  if (*config.min_length > config.max_output_length.value_or(INT32_MAX)) {
    throw InputError("--min-length {} is over --max-output-length {}; change one of them",
                     *config.min_length, *config.max_output_length);
  }
  return {.beam_size = *config.beam_size,
          .length_penalty = *config.length_penalty,
          .max_output_length = config.max_output_length.value_or(0),
          .batch_size = config.decode_batch_size.value_or(0),
          .min_length = *config.min_length,
          .no_repeat_ngram = *config.no_repeat_ngram,
          .lengths = lengths};
}

int SearchOptions::batch_size_on(const DeviceSpec& device) const {
  if (batch_size > 0) return batch_size;
  return device.is_gpu() ? 512 : 64;
}

int SearchOptions::longest_output(int source_length) const {
  return max_output_length > 0 ? max_output_length
                               : std::max(lengths.output_limit(source_length), min_length);
}

std::vector<std::vector<Hypothesis>> search(Engine& engine, std::span<const Ids> sources,
                                            const SearchOptions& options,
                                            std::span<const int64_t> numbers,
                                            std::span<const Ids> prefixes) {
  std::vector<const Ids*> sorted;
  for (const Ids& source : sources) sorted.push_back(&source);
  std::ranges::stable_sort(sorted, {}, &Ids::size);

  const int batch_size = options.batch_size_on(engine.placement().devices.front());
  std::vector<std::vector<Hypothesis>> results(sources.size());
  double tokens = 0, tokens_done = 0;
  for (const Ids& source : sources) tokens += static_cast<double>(source.size());
  for (auto first = sorted.begin(); first != sorted.end();) {
    int64_t count = std::min<int64_t>(batch_size, sorted.end() - first);
    while (count > 1 && !fits(engine, count, first[count - 1]->size(), options)) count /= 2;
    const std::vector<const Ids*> batch(first, first + count);
    std::vector<Beam> beams;
    beams.reserve(batch.size());
    for (const Ids* source : batch) {
      const int64_t place = source - sources.data();
      const int64_t number = numbers.empty() ? place : numbers[place];
      beams.emplace_back(options, engine.model().config().target_vocab_size, source->size(),
                         sampling_key(options.sampling, *source, number),
                         prefixes.empty() ? Ids() : prefixes[place]);
    }
    search_batch(engine, batch, beams, options);
    for (Beam& beam : beams) results[*first++ - sources.data()] = std::move(beam).ranked();
    for (const Ids* source : batch) tokens_done += static_cast<double>(source->size());
    ProgressBar::advance_latest(tokens_done / tokens);
  }
  engine.reset_workspaces();
  return results;
}

}  // namespace nmt
