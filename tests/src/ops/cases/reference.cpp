#include "tests/src/ops/cases/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "src/base/errors.h"

namespace nmt {
namespace {

using Index = int64_t;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double sum(Index count, const std::function<double(Index)>& term) {
  double total = 0;
  for (Index i = 0; i < count; ++i) total += term(i);
  return total;
}

void for_each(Index rows, Index cols, const std::function<void(Index, Index)>& visit) {
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < cols; ++c) visit(r, c);
  }
}

// The places of the `count` largest values, the largest first. NaN is larger than any number.
std::vector<Index> largest(const std::vector<double>& values, Index count) {
  std::vector<Index> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Index a, Index b) {
    return values[a] > values[b] || (std::isnan(values[a]) && !std::isnan(values[b]));
  });
  order.resize(std::min(count, std::ssize(order)));
  return order;
}

class Reference {
 public:
  explicit Reference(Shadow& shadow) : shadow_(shadow) {}

  void operator()(const Zero& op) {
    set(op.out, [](Index, Index) { return 0.0; });
  }
  void operator()(const Uniform& op) {
    set(op.out, [&](Index r, Index c) {
      return op.bound * (2.0 * uniform(derive_key(op.key, op.first_row + r), op.first_col + c) - 1);
    });
  }
  void operator()(const Add& op) {
    set(op.out,
        [&](Index r, Index c) { return at(op.left, r, c) + at(op.right, r % op.right.rows, c); });
  }
  void operator()(const Copy& op) {
    set(op.out, [&](Index r, Index c) { return at(op.in, r, c); });
  }
  void operator()(const Accumulate& op) {
    set(op.sum, [&](Index r, Index c) {
      return (op.accumulate ? at(op.sum, r, c) : 0) + at(op.term, r, c);
    });
  }
  void operator()(const Dropout& op) {
    set(op.out, [&](Index r, Index c) {
      return op.scale * gathered(op.in, op.rows, r, c) * kept(op.mask, r, c) +
             or_zero(op.addend, r, c);
    });
  }
  void operator()(const TanhDropout& op) {
    set(op.out, [&](Index n, Index c) {
      const Index r = id(op.rows, n);
      return r < 0 ? 0 : std::tanh(at(op.in, r, c) + at(op.bias, 0, c)) * kept(op.mask, r, c);
    });
  }
  void operator()(const TanhDropoutBackward& op) {
    set(op.values, [&](Index r, Index c) {
      return gathered(op.d_out, op.out_rows, r, c) * kept(op.mask, r, c) /
             std::pow(std::cosh(at(op.values, r, c) + at(op.bias, 0, c)), 2);
    });
  }
  void operator()(const RmsNorm& op) {
    for (Index r = 0; r < op.out.rows; ++r) {
      const double rms = rms_of(op.in, r);
      for (Index c = 0; c < op.out.cols; ++c) {
        at(op.out, r, c) = joined(op.in, r, c) / rms + or_zero(op.addend, r, c);
        if (op.dropped) at(op.dropped, r, c) = at(op.out, r, c) * kept(op.mask, r, c);
      }
    }
  }
  void operator()(const RmsNormBackward& op) {
    const Index width = op.in.cols();
    for (Index r = 0; r < op.in.first.rows; ++r) {
      const auto d_out = [&](Index c) {
        return or_zero(op.d_out, r, c) + or_zero(op.d_dropped, r, c) * kept(op.mask, r, c);
      };
      const double rms = rms_of(op.in, r);
      const double d_rms =
          -sum(width, [&](Index c) { return d_out(c) * joined(op.in, r, c); }) / (rms * rms);
      for (Index c = 0; c < width; ++c) {
        joined(op.d_in, r, c) =
            d_out(c) / rms + d_rms * joined(op.in, r, c) / (rms * static_cast<double>(width));
        if (op.d_addend) at(op.d_addend, r, c) = d_out(c);
      }
    }
  }
  void operator()(const GatherRows& op) {
    set(op.out, [&](Index r, Index c) { return gathered(op.in, op.rows, r, c); });
  }
  void operator()(const AddToRows& op) {
    for_each(op.in.rows, op.in.cols, [&](Index r, Index c) {
      if (id(op.rows, r) >= 0) at(op.out, id(op.rows, r), c) += at(op.in, r, c);
    });
  }
  void operator()(const SumRowGroups& op) {
    set(op.out, [&](Index r, Index c) {
      const Index first = id(op.starts, r);
      return sum(id(op.starts, r + 1) - first,
                 [&](Index i) { return at(op.in, id(op.members, first + i), c); });
    });
  }

  void operator()(const Matmul& op) {
    set(op.out, [&](Index r, Index c) {
      return (op.accumulate ? at(op.out, r, c) : 0) + sum(op.depth(), [&](Index k) {
               return (op.transpose_left ? at(op.left, k, r) : at(op.left, r, k)) *
                      (op.transpose_right ? at(op.right, c, k) : at(op.right, k, c));
             });
    });
  }
  void operator()(const ColumnSums& op) {
    set(op.out, [&](Index, Index c) {
      return (op.accumulate ? at(op.out, 0, c) : 0) +
             sum(op.in.rows, [&](Index r) { return at(op.in, r, c); });
    });
  }
  void operator()(const SumSquares& op) {
    (*this)(Zero{op.out});
    for (Index i = 0; i < op.in.cols; ++i) {
      at(op.out, i / SumSquares::kStretch, 0) += std::pow(at(op.in, 0, i), 2);
    }
  }

  void operator()(const SgdUpdate& op) {
    update(op.in, [&](Index, Index, double gradient) { return gradient; });
  }
  void operator()(const AdamUpdate& op) {
    update(op.in, [&](Index r, Index c, double gradient) {
      const double mean = at(op.mean, r, c) =
          (1.0 - op.mean_rate) * at(op.mean, r, c) + op.mean_rate * gradient;
      const double variance = at(op.variance, r, c) =
          (1.0 - op.variance_rate) * at(op.variance, r, c) + op.variance_rate * gradient * gradient;
      return mean / (std::sqrt(variance) * at(op.in.scalars, 0, kDeviationScale) + op.epsilon);
    });
  }

  void operator()(const SoftmaxStatistics& op) {
    for (Index n = 0; n < op.logits.rows; ++n) {
      const std::vector<double> logits = biased(op, n);
      const double maximum = std::ranges::max(logits);
      const Index label = op.labels ? id(op.labels, n) - op.first_id : -1;
      at(op.statistics, n, kMaximum) = maximum;
      at(op.statistics, n, kLabelLogit) = label >= 0 && label < op.logits.cols ? logits[label] : 0;
      at(op.statistics, n, kSumOfLogits) = std::reduce(logits.begin(), logits.end());
      at(op.statistics, n, kSumOfExp) =
          sum(op.logits.cols, [&](Index v) { return std::exp(logits[v] - maximum); });
    }
  }
  void operator()(const SoftmaxLosses& op) {
    const Index tokens = op.losses.rows;
    for (Index n = 0; n < tokens; ++n) {
      const auto shard = [&](Index k, int column) {
        return at(op.statistics, k * tokens + n, column);
      };
      const Index shards = op.statistics.rows / tokens;
      const double normalizer = std::log(
          sum(shards, [&](Index k) { return shard(k, kSumOfExp) * std::exp(shard(k, kMaximum)); }));
      const double of_label =
          normalizer - sum(shards, [&](Index k) { return shard(k, kLabelLogit); });
      const double of_any_word = normalizer - sum(shards, [&](Index k) {
                                                return shard(k, kSumOfLogits);
                                              }) / classes(op, n);
      at(op.losses, n, kLogNormalizer) = normalizer;
      at(op.losses, n, kNegativeLogLikelihood) = of_label;
      at(op.losses, n, kSmoothedLoss) = std::lerp(of_label, of_any_word, double{op.smoothing});
    }
  }
  void operator()(const SoftmaxGradient& op) {
    set(op.logits, [&](Index n, Index v) {
      const double logit = at(op.logits, n, v) + at(op.bias, 0, v);
      const double is_label = op.first_id + v == id(op.labels, n) ? 1 : 0;
      const double target = std::lerp(is_label, 1.0 / classes(op, n), double{op.smoothing});
      return at(op.scales, 0, n) * (std::exp(logit - at(op.losses, n, kLogNormalizer)) - target);
    });
  }
  void operator()(const AddProbabilities& op) {
    set(op.log_sum, [&](Index n, Index v) {
      const double term =
          at(op.logits, n, v) + at(op.bias, 0, v) - at(op.losses, n, kLogNormalizer);
      return std::log(std::exp(term) + (op.accumulate ? std::exp(at(op.log_sum, n, v)) : 0));
    });
  }
  void operator()(const CrossEntropy& op) {
    (*this)(op.first_part());
    (*this)(op.second_part());
    (*this)(op.gradient);
  }
  void operator()(const LabelStatistics& op) {
    set(op.statistics, [&](Index n, Index column) -> double {
      if (id(op.classes.extra, n) == 0) return column == kMaximum ? -INFINITY : 0;
      if (column == kSumOfExp) return 1;
      return at(op.biases, n, 0) + sum(op.tokens.cols, [&](Index e) {
               return at(op.tokens, n, e) * at(op.weights, n, e);
             });
    });
  }
  void operator()(const LabelGradient& op) {
    set(op.d_biases, [&](Index n, Index) {
      const double target = std::lerp(1.0, 1.0 / classes(op, n), double{op.smoothing});
      return id(op.classes.extra, n) * at(op.scales, 0, n) *
             (std::exp(-at(op.losses, n, kNegativeLogLikelihood)) - target);
    });
    set(op.d_tokens, [&](Index n, Index e) {
      return at(op.d_tokens, n, e) + at(op.d_biases, n, 0) * at(op.weights, n, e);
    });
    set(op.weights, [&](Index n, Index e) { return at(op.d_biases, n, 0) * at(op.tokens, n, e); });
  }
  void operator()(const TopK& op) {
    if (op.weight) (*this)(op.projection());
    if (op.statistics) (*this)(op.softmax());
    for (Index n = 0; n < op.logits.rows; ++n) {
      std::set<double> blocked;
      for (Index b = 0; b < op.blocked.cols; ++b) blocked.insert(at(op.blocked, n, b));
      const Index forced = op.forced ? id(op.forced, n) : -1;
      for (Index v = 0; v < op.logits.cols; ++v) {
        const Index token = op.first_id + v;
        if (blocked.contains(token) || (forced >= 0 && token != forced))
          at(op.logits, n, v) = -INFINITY;
      }
      const std::vector<double> logits = biased(op, n);
      std::vector<Index> kept = largest(logits, op.out.ids.cols);
      std::ranges::sort(kept);
      for (Index k = 0; k < op.out.ids.cols; ++k) {
        at(op.out.logits, n, k) = logits[kept[k]];
        at(op.out.ids, n, k) = op.ids ? at(op.ids, n, kept[k]) : op.first_id + kept[k];
      }
    }
  }
  void operator()(const ExtendBeams& op) {
    const Index cols = op.in.ids.cols;
    for (Index s = 0; s < op.out.ids.rows; ++s) {
      const Index first = id(op.starts, s);
      std::vector<double> totals;
      for_each(id(op.starts, s + 1) - first, cols, [&](Index r, Index c) {
        totals.push_back(std::bit_cast<double>(joined(op.totals, first + r)) +
                         log_probability(op, first + r, c));
      });
      std::vector<Index> kept = largest(totals, op.out.ids.cols);
      std::ranges::sort(kept);
      for (Index w = 0; w < op.out.ids.cols; ++w) {
        const bool used = w < std::ssize(kept);
        const Index n = used ? first + kept[w] / cols : -1;
        at(op.out.rows, s, w) = n;
        at(op.out.ids, s, w) = used ? at(op.in.ids, n, kept[w] % cols) : -1;
        at(op.out.log_probabilities, s, w) =
            used ? log_probability(op, n, kept[w] % cols) : -INFINITY;
      }
    }
  }
  void operator()(const Sample& op) {
    const Index cols = op.in.ids.cols;
    for (Index n = 0; n < op.in.ids.rows; ++n) {
      std::vector<double> logits(cols);
      for (Index c = 0; c < cols; ++c) logits[c] = at(op.in.logits, n, c);
      const std::vector<Index> order = largest(logits, cols);
      const auto weight = [&](Index c) {
        return std::exp((logits[c] - logits[order[0]]) / op.temperature);
      };
      const double nucleus = op.top_p * sum(cols, weight);
      Index winner = order[0];
      double best_time = INFINITY;
      double taken = 0;
      for (Index i = 0; i < cols && taken < nucleus; taken += weight(order[i++])) {
        const uint64_t bits = derive_key(joined(op.keys, n), at(op.in.ids, n, order[i]));
        const double time = -std::log(std::ldexp((bits >> 11) + 1, -53)) / weight(order[i]);
        if (time < best_time) winner = order[i];
        best_time = std::min(best_time, time);
      }
      at(op.out.rows, n, 0) = op.first_row + n;
      at(op.out.ids, n, 0) = at(op.in.ids, n, winner);
      at(op.out.log_probabilities, n, 0) = log_probability(op, n, winner);
    }
  }

  void operator()(const RecurrenceForward<Lstm>& op) {
    const Index units = op.weight_hh.cols;
    for_each(op.steps.count, op.steps.batch, [&](Index step, Index b) {
      const Index row = row_of(op.steps, step, b);
      const auto before = [&](const Tensor& sequence, const Tensor& initial, Index u) {
        return step > 0 ? at(sequence, row_of(op.steps, step - 1, b), u) : or_zero(initial, b, u);
      };
      const Index time = op.steps.first_time + row / op.steps.batch;
      const bool padding = op.lengths && time >= id(op.lengths, b);
      for (Index j = 0; j < 4 * units; ++j) {
        const double x = at(op.gates, row, j) + at(op.bias, 0, j) + sum(units, [&](Index u) {
                           return at(op.weight_hh, j, u) * before(op.hidden, op.previous_hidden, u);
                         });
        at(op.gates, row, j) = padding ? 0 : j / units == 2 ? std::tanh(x) : sigmoid(x);
      }
      for (Index u = 0; u < units; ++u) {
        const auto gate = [&](int which) { return at(op.gates, row, which * units + u); };
        at(op.cell, row, u) = gate(1) * before(op.cell, op.previous_cell, u) + gate(0) * gate(2);
        at(op.hidden, row, u) = gate(3) * std::tanh(at(op.cell, row, u));
      }
    });
  }
  void operator()(const RecurrenceForward<Gru>& op) {
    const Index units = op.weight_hh.cols;
    for_each(op.steps.count, op.steps.batch, [&](Index step, Index b) {
      const Index row = row_of(op.steps, step, b);
      const auto before = [&](const Tensor& sequence, const Tensor& initial, Index u) {
        return step > 0 ? at(sequence, row_of(op.steps, step - 1, b), u) : or_zero(initial, b, u);
      };
      for (Index j = step > 0 || op.continues() ? 0 : 2 * units; j < 3 * units; ++j) {
        at(op.products, row, j) = sum(units, [&](Index u) {
          return at(op.weight_hh, j, u) * before(op.hidden, op.previous_hidden, u);
        });
      }
      const bool padding =
          op.lengths && op.steps.first_time + row / op.steps.batch >= id(op.lengths, b);
      for (Index u = 0; u < units; ++u) {
        const auto gate = [&](int which) -> double& {
          return at(op.gates, row, which * units + u);
        };
        const auto input = [&](int which) {
          return gate(which) + at(op.bias, 0, which * units + u);
        };
        const auto product = [&](int which) {
          return step > 0 || op.continues() ? at(op.products, row, which * units + u) : 0;
        };
        const double candidate = at(op.products, row, 2 * units + u) += at(op.product_bias, 0, u);
        gate(0) = sigmoid(input(0) + product(0));
        gate(1) = padding ? 1 : sigmoid(input(1) + product(1));
        gate(2) = std::tanh(input(2) + gate(0) * candidate);
        at(op.hidden, row, u) = at(op.cell, row, u) =
            gate(2) + gate(1) * (before(op.cell, op.previous_cell, u) - gate(2));
      }
    });
  }
  void operator()(const RecurrenceBackward<Gru>& op) {
    const Index units = op.weight_hh.cols;
    for_each(op.steps.count, op.steps.batch, [&](Index steps_done, Index b) {
      const Index step = op.steps.count - 1 - steps_done;
      const Index row = row_of(op.steps, step, b);
      const auto next = [&](Index j) {
        return steps_done > 0 ? at(op.products, row_of(op.steps, step + 1, b), j)
                              : or_zero(op.next_gates, b, j);
      };
      for (Index u = 0; u < units; ++u) {
        const auto gate = [&](int which) -> double& {
          return at(op.gates, row, which * units + u);
        };
        const auto product = [&](int which) -> double& {
          return at(op.products, row, which * units + u);
        };
        const double r = gate(0), z = gate(1), n = gate(2);
        const double before = step > 0 ? at(op.cell, row_of(op.steps, step - 1, b), u)
                                       : or_zero(op.previous_cell, b, u);
        const double d_hidden =
            at(op.d_hidden, row, u) +
            sum(3 * units, [&](Index j) { return next(j) * at(op.weight_hh, j, u); }) +
            (steps_done > 0 || op.next_gates ? at(op.d_cell, b, u) : 0);
        gate(2) = d_hidden * (1 - z) * (1 - n * n);
        product(0) = gate(0) = gate(2) * product(2) * (r - r * r);
        product(1) = gate(1) = d_hidden * (before - n) * (z - z * z);
        product(2) = gate(2) * r;
        at(op.d_cell, b, u) = d_hidden * z;
      }
    });
    set(op.d_recurrent, [](Index, Index) { return kAnything; });
  }
  void operator()(const RecurrenceBackward<Lstm>& op) {
    const Index units = op.weight_hh.cols;
    for_each(op.steps.count, op.steps.batch, [&](Index steps_done, Index b) {
      const Index step = op.steps.count - 1 - steps_done;
      const Index row = row_of(op.steps, step, b);
      const auto next = [&](Index j) {
        return steps_done > 0 ? at(op.gates, row_of(op.steps, step + 1, b), j)
                              : or_zero(op.next_gates, b, j);
      };
      for (Index u = 0; u < units; ++u) {
        const auto gate = [&](int which) -> double& {
          return at(op.gates, row, which * units + u);
        };
        const double i = gate(0), f = gate(1), g = gate(2), o = gate(3);
        const double cell = at(op.cell, row, u);
        const double before = step > 0 ? at(op.cell, row_of(op.steps, step - 1, b), u)
                                       : or_zero(op.previous_cell, b, u);
        const double d_hidden = at(op.d_hidden, row, u) + sum(4 * units, [&](Index j) {
                                  return next(j) * at(op.weight_hh, j, u);
                                });
        const double d_cell = d_hidden * o / std::pow(std::cosh(cell), 2) +
                              (steps_done > 0 || op.next_gates ? at(op.d_cell, b, u) : 0);
        gate(0) = d_cell * g * (i - i * i);
        gate(1) = d_cell * before * (f - f * f);
        gate(2) = d_cell * i * (1 - g * g);
        gate(3) = d_hidden * std::tanh(cell) * (o - o * o);
        at(op.d_cell, b, u) = d_cell * f;
      }
    });
    set(op.d_recurrent, [](Index, Index) { return kAnything; });
  }

  void operator()(const AttentionForward& op) {
    const AttentionInputs& in = op.in;
    for (Index n = 0; n < in.query.rows; ++n) {
      const Index b = op.sentences ? id(op.sentences, n) : n % in.batch();
      const Index length = id(in.lengths, b);
      (*this)(Zero{op.weights.slice_rows(n, 1)});
      const double total = sum(length, [&](Index s) {
        const Index source = s * in.batch() + b;
        return at(op.weights, n, s) = std::exp(sum(in.key.cols, [&](Index u) {
                 return in.score_weight ? at(in.score_weight, 0, u) * squashed(in, n, source, u)
                                        : at(in.query, n, u) * at(in.key, source, u);
               }));
      });
      for (Index s = 0; s < length; ++s) at(op.weights, n, s) /= total;
      set(op.context.slice_rows(n, 1), [&](Index, Index m) {
        return sum(length, [&](Index s) {
          return at(op.weights, n, s) * at(in.memory, s * in.batch() + b, m);
        });
      });
    }
  }
  void operator()(const AttentionBackward& op) {
    const AttentionInputs& in = op.in;
    (*this)(Zero{op.d_query});
    (*this)(Zero{op.d_score_weight});
    if (!op.accumulate) (*this)(Zero{op.d_key}), (*this)(Zero{op.d_memory});
    for (Index n = 0; n < in.query.rows; ++n) {
      const Index b = n % in.batch();
      std::vector<double> d_weights(id(in.lengths, b));
      for_each(std::ssize(d_weights), in.memory.cols, [&](Index s, Index m) {
        d_weights[s] += at(op.d_context, n, m) * at(in.memory, s * in.batch() + b, m);
        at(op.d_memory, s * in.batch() + b, m) += at(op.weights, n, s) * at(op.d_context, n, m);
      });
      for (Index s = 0; s < std::ssize(d_weights); ++s) {
        const Index source = s * in.batch() + b;
        const double d_score = sum(std::ssize(d_weights), [&](Index other) {  // softmax's Jacobian
          return d_weights[other] * at(op.weights, n, other) *
                 ((other == s) - at(op.weights, n, s));
        });
        for (Index u = 0; u < in.key.cols; ++u) {
          double by_query = at(in.key, source, u);
          double by_key = at(in.query, n, u);
          if (in.score_weight) {
            const double t = squashed(in, n, source, u);
            by_query = by_key = at(in.score_weight, 0, u) * (1 - t * t);
            at(op.d_score_weight, b, u) += d_score * t;
          }
          at(op.d_query, n, u) += d_score * by_query;
          at(op.d_key, source, u) += d_score * by_key;
        }
      }
    }
    set(op.d_scores, [](Index, Index) { return kAnything; });
  }

  // Every case uploads and downloads, and the others have tests of their own.
  void operator()(const PackWeight&) { throw Error("packing has no reference"); }
  void operator()(const LibraryLstm&) { throw Error("a library's LSTM has no reference"); }
  void operator()(const Upload&) { throw Error("an upload has no reference"); }
  void operator()(const Download&) { throw Error("a download has no reference"); }
  template <class Op>
  void operator()(const Paired<Op>& op) {
    (*this)(op.first);
    (*this)(op.second);
  }

  void operator()(const Collective&) { throw Error("a collective has no reference"); }

 private:
  double& at(const Tensor& tensor, Index r, Index c) {
    return shadow_.at(tensor.buffer).at(tensor.offset + r * tensor.stride + c);
  }
  double or_zero(const Tensor& tensor, Index r, Index c) { return tensor ? at(tensor, r, c) : 0; }
  Index id(const Tensor& tensor, Index i) { return static_cast<Index>(at(tensor, 0, i)); }

  double classes(const auto& op, Index n) {
    return op.classes.count + or_zero(op.classes.extra, 0, n);
  }

  void set(const Tensor& tensor, const std::function<double(Index, Index)>& value) {
    for_each(tensor.rows, tensor.cols, [&](Index r, Index c) { at(tensor, r, c) = value(r, c); });
  }

  double gathered(const Tensor& table, const Tensor& rows, Index r, Index c) {
    const Index row = rows ? id(rows, r) : r;
    return row < 0 ? 0 : at(table, row, c);
  }

  double& joined(const Halves& halves, Index r, Index c) {
    const Index half = halves.first.cols;
    return at(c < half ? halves.first : halves.second, r, c % half);
  }

  double rms_of(const Halves& in, Index r) {
    const double squares = sum(in.cols(), [&](Index c) { return std::pow(joined(in, r, c), 2); });
    return std::sqrt(squares / in.cols() + 1e-6);
  }

  double kept(const DropoutMask& mask, Index r, Index c) {
    const uint64_t key = (id(mask.key, 1) << 32) + (id(mask.key, 0) & 0xffffffff);
    const uint64_t sentence = derive_key(key, mask.first_sentence + r % mask.batch);
    const uint64_t step = derive_key(sentence, mask.first_time + r / mask.batch);
    return uniform(step, mask.first_unit + c) < mask.rate ? 0 : 1 / (1.0 - mask.rate);
  }

  void update(const UpdateInputs& in, const std::function<double(Index, Index, double)>& change) {
    const double unscale = at(in.scalars, 0, kInverseLossScale);
    const double norm = std::sqrt(at(in.squared_norm, 0, 0)) * unscale;
    if (!std::isfinite(norm)) return (*this)(Copy{in.weights, in.master});
    const double clip = in.max_norm > 0 ? std::min(1.0, in.max_norm / (norm + 1e-6)) : 1;
    set(in.master, [&](Index r, Index c) {
      return at(in.scalars, 0, kShrinkage) * at(in.master, r, c) -
             at(in.scalars, 0, kStepSize) * change(r, c, clip * unscale * at(in.gradients, r, c));
    });
    (*this)(Copy{in.weights, in.master});
  }

  std::vector<double> biased(const auto& op, Index n) {
    std::vector<double> logits(op.logits.cols);
    for (Index v = 0; v < op.logits.cols; ++v)
      logits[v] = at(op.logits, n, v) + or_zero(op.bias, 0, v);
    return logits;
  }

  double log_probability(const auto& op, Index n, Index c) {
    return at(op.in.logits, n, c) - at(op.losses, n, kLogNormalizer);
  }

  uint64_t joined(const Tensor& halves, Index n) {
    const auto half = [&](Index c) {
      return static_cast<uint32_t>(static_cast<Index>(at(halves, n, c)));
    };
    return uint64_t{half(1)} << 32 | half(0);
  }

  double squashed(const AttentionInputs& in, Index n, Index source, Index u) {
    return std::tanh(at(in.query, n, u) + at(in.query_bias, 0, u) + at(in.key, source, u));
  }

  static Index row_of(const RecurrentSteps& steps, Index step, Index b) {
    return (steps.reverse ? steps.count - 1 - step : step) * steps.batch + b;
  }

  Shadow& shadow_;
};

}  // namespace

void run_reference(const Operation& operation, Shadow& shadow) {
  std::visit(Reference(shadow), operation);
}

}  // namespace nmt
