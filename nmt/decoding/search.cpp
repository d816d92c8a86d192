#include "nmt/decoding/search.h"

#include <algorithm>

#include "nmt/decoding/beam.h"
#include "nmt/decoding/ensemble.h"
#include "src/base/errors.h"
#include "src/base/random.h"

namespace nmt {
namespace {

bool fits(Engine& engine, size_t sentences, size_t source_length, const SearchOptions& options) {
  const auto length = static_cast<int>(source_length);
  const std::vector<int64_t> needed =
      decoding_bytes(engine.model(), static_cast<int>(sentences), length,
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

DecodingRows open_rows(std::span<Beam> beams) {
  DecodingRows rows;
  for (int32_t i = 0; i < std::ssize(beams); ++i) beams[i].add_rows(i, rows);
  return rows;
}

void advance(std::span<Beam> beams, const Selection& selection, const Decoding& decoding) {
  for (int32_t i = 0; i < std::ssize(beams); ++i) beams[i].advance(i, selection, decoding);
}

// The replicas each take a share of the sources, and step together.
void search_batch(Engine& engine, const std::vector<const Ids*>& sources, std::span<Beam> beams,
                  const SearchOptions& options) {
  struct Share {
    const Replica& replica;
    std::span<Beam> beams;
    Decoding decoding;
    Selection selection;
  };
  std::deque<Allocation> memory;
  const Plan& plan = engine.model().plan();
  std::vector<Share> shares;
  Program encoding;
  for (const Replica& replica : engine.model().replicas()) {
    const Range own = Range{0, std::ssize(sources)}.part(replica.index, plan.replicas);
    if (own.empty()) break;
    shares.push_back({replica, beams.subspan(own.begin, own.size()),
                      Decoding(replica, {sources.begin() + own.begin, sources.begin() + own.end},
                               options.beam_size, allocator(engine, memory)),
                      Selection(static_cast<int>(own.size()), options.beam_size)});
    shares.back().decoding.record_encoding(encoding, plan.time_chunks);
  }
  engine.executor().run(std::move(encoding));

  for (;;) {
    Program program;
    for (Share& share : shares) {
      const DecodingRows rows = open_rows(share.beams);
      if (rows.tokens.empty()) continue;
      const Tensor tokens = share.decoding.record_step(program, rows, options.attention);
      share.selection.record(program, share.replica.softmax, tokens, rows, options.sampling);
    }
    if (program.tasks().empty()) return;
    const Schedule step = engine.executor().run(std::move(program));
    for (const Share& share : shares) advance(share.beams, share.selection, share.decoding);
  }
}

// Every member takes all the sources.
void search_batch(Ensemble& ensemble, const std::vector<const Ids*>& sources, std::span<Beam> beams,
                  const SearchOptions& options) {
  std::deque<Allocation> memory;
  std::vector<Decoding> decodings;
  std::vector<Program> encodings(ensemble.members().size());
  for (size_t m = 0; const Engine* member : ensemble.members()) {
    decodings
        .emplace_back(member->model().replicas().front(), sources, options.beam_size,
                      allocator(*member, memory))
        .record_encoding(encodings[m++], member->model().plan().time_chunks);
  }
  ensemble.run(std::move(encodings));

  Selection selection(static_cast<int>(sources.size()), options.beam_size);
  for (DecodingRows rows; !(rows = open_rows(beams)).tokens.empty();) {
    std::vector<Program> programs(decodings.size());
    std::vector<Tensor> tokens(decodings.size());
    for (size_t m = 0; m < decodings.size(); ++m)
      tokens[m] = decodings[m].record_step(programs[m], rows, options.attention && m == 0);
    const auto step =
        ensemble.run_and_select(std::move(programs), tokens, rows, options.sampling, selection);
    advance(beams, selection, decodings.front());
  }
}

std::vector<std::vector<Hypothesis>> search_in_batches(auto& searcher,
                                                       const std::vector<Engine*>& engines,
                                                       std::span<const Ids> sources,
                                                       const SearchOptions& options,
                                                       std::span<const int64_t> numbers) {
  std::vector<const Ids*> sorted;
  for (const Ids& source : sources) sorted.push_back(&source);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Ids* a, const Ids* b) { return a->size() < b->size(); });

  const int batch_size = options.batch_size_on(engines.front()->placement().devices.front());
  std::vector<std::vector<Hypothesis>> results(sources.size());
  for (auto first = sorted.begin(); first != sorted.end();) {
    int64_t count = std::min<int64_t>(batch_size, sorted.end() - first);
    for (Engine* engine : engines) {
      while (count > 1 && !fits(*engine, count, first[count - 1]->size(), options)) count /= 2;
    }
    const std::vector<const Ids*> batch(first, first + count);
    std::vector<Beam> beams;
    beams.reserve(batch.size());
    for (const Ids* source : batch) {
      const int64_t place = source - sources.data();
      const int64_t number = numbers.empty() ? place : numbers[place];
      beams.emplace_back(options, engines.front()->model().config().target_vocab_size,
                         source->size(), sampling_key(options.sampling, *source, number));
    }
    search_batch(searcher, batch, beams, options);
    for (Beam& beam : beams) results[*first++ - sources.data()] = std::move(beam).ranked();
  }
  for (Engine* engine : engines) engine->reset_workspaces();
  return results;
}

}  // namespace

SearchOptions search_options(const SearchConfig& config, TokenizerKind tokenizer) {
  if (*config.replace_unk && tokenizer != TokenizerKind::kWhitespace) {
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
          .no_repeat_ngram = *config.no_repeat_ngram};
}

int SearchOptions::batch_size_on(const DeviceSpec& device) const {
  if (batch_size > 0) return batch_size;
  return device.is_gpu() ? 512 : 64;
}

int SearchOptions::longest_output(int source_length) const {
  return max_output_length > 0 ? max_output_length : std::max(2 * source_length + 10, min_length);
}

std::vector<std::vector<Hypothesis>> search(Engine& engine, std::span<const Ids> sources,
                                            const SearchOptions& options,
                                            std::span<const int64_t> numbers) {
  std::vector<std::vector<Hypothesis>> results;
  const auto work = [&] {
    results = search_in_batches(engine, {&engine}, sources, options, numbers);
  };
  Device& first = *engine.devices().front();
  first.spec().is_gpu() ? work() : engine.executor().call_on(first, work);
  return results;
}

std::vector<std::vector<Hypothesis>> search(Ensemble& ensemble, std::span<const Ids> sources,
                                            const SearchOptions& options,
                                            std::span<const int64_t> numbers) {
  return search_in_batches(ensemble, ensemble.members(), sources, options, numbers);
}

}  // namespace nmt
