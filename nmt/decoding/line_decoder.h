// Translates whole lines: prepares each for the model, searches, and puts the results together.
#pragma once

#include "nmt/decoding/loaded_model.h"
#include "nmt/document/assembly.h"
#include "nmt/document/preparation.h"
#include "nmt/text/input_check.h"
#include "nmt/translator.h"

namespace nmt {

struct LineOptions {
  DecodeConfig config;
  SearchOptions search;
  bool crops = false;  // The user has limited the input, so it is not divided.
  std::shared_ptr<const Glossary> glossary;
};

struct LineRequest {
  std::vector<std::string> lines;     // for a dialogue model, contexts
  std::vector<std::string> prefixes;  // one for each, or none
  Location from;
  bool align = false;
  int64_t first_sample = 0, first_map = 0;  // The first line's number, for samples and for files.
};

class LineDecoder {
 public:
  explicit LineDecoder(LoadedModel& model);

  std::vector<std::vector<Translation>> decode(const LineRequest& request,
                                               const LineOptions& options);
  // The sources in the model's spelling, but whole.
  std::vector<Ids> encode_whole(const LineRequest& request, const LineOptions& options);

  [[nodiscard]] SourceKind source_kind() const { return preparer_.profile().kind; }

 private:
  struct Source {
    Segment segment;
    Ids ids;  // Only </s> if the model has nothing to do.
    bool cropped = false;
    std::string prefix;
    Ids prefix_ids;
    std::vector<Hypothesis> found;
  };
  using Line = std::vector<Source>;  // never empty

  Line prepare(const LineRequest& request, size_t index, const LineOptions& options, bool whole);
  [[nodiscard]] PreparationOptions preparation(const LineOptions& options) const;
  void give_prefix(Line& line, std::string_view prefix) const;
  void search(std::vector<Line>& lines, const LineRequest& request, const LineOptions& options);
  [[nodiscard]] Translation translation(const Line& line, size_t rank, bool align,
                                        const DecodeConfig& config) const;
  [[nodiscard]] std::vector<std::string> source_tokens(const Source& source,
                                                       const DecodeConfig& config) const;
  [[nodiscard]] std::vector<std::string> target_tokens(const Source& source,
                                                       const Hypothesis& hypothesis,
                                                       const DecodeConfig& config) const;
  [[nodiscard]] SegmentOutput output_of(const Source& source, const Hypothesis& hypothesis,
                                        std::vector<std::string> tokens, bool with_spans,
                                        const DecodeConfig& config) const;
  void write_attention(const Line& line, int64_t number, const DecodeConfig& config) const;

  LoadedModel& model_;
  const Tokenizer& tokenizer_;
  Preparer preparer_;
  InputCheck check_;
  bool warned_of_copying_ = false, warned_of_length_ = false;
};

}  // namespace nmt
