#include "src/cpu/kernels/elementwise.h"
#include "src/cpu/kernels/kernels.h"

namespace nmt::cpu {
namespace {

float dot(const auto* a, const auto* b, int64_t count) {
  return sum_of(count, [&](int i) { return a[i] * b[i]; });
}

void add_scaled(float* out, float scale, const auto* in, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] += scale * in[i];
}

// Adds weights[r] times row r, in order. Four rows share a load and a store of `out`.
void add_weighted(float* out, const float* weights, int rows, const auto* in, int64_t stride,
                  int64_t count) {
  constexpr int kGroup = 4;
  for (; rows >= kGroup; rows -= kGroup, weights += kGroup, in += kGroup * stride) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      float sum = out[i];
      for (int row = 0; row < kGroup; ++row) sum += weights[row] * in[row * stride + i];
      out[i] = sum;
    }
  }
  for (int row = 0; row < rows; ++row) add_scaled(out, weights[row], in + row * stride, count);
}

// Rows of fp32 sums, which are rounded once, when they are stored.
class Sums {
 public:
  void reset(int64_t rows, int64_t cols) {
    cols_ = cols;
    values_.assign(rows * cols, 0.0F);
  }
  float* operator[](int64_t row) { return &values_[row * cols_]; }

  template <class T>
  void store(int64_t row, T* out, bool accumulate = false) {
    float* sums = (*this)[row];
    if (accumulate) add_scaled(sums, 1, out, cols_);
    for (int64_t i = 0; i < cols_; ++i) out[i] = T(sums[i]);
  }

 private:
  std::vector<float> values_;
  int64_t cols_ = 0;
};

template <class T>
float score(const AttentionInputs& in, const T* query, const T* key) {
  const int64_t units = in.query.cols;
  if (!in.score_weight) return dot(query, key, units);
  const T* weight = in.score_weight.row<T>();
  const T* bias = in.query_bias.row<T>();
  return sum_of(units, [&](int i) { return weight[i] * math::tanh(query[i] + bias[i] + key[i]); });
}

template <class T>
void attend(const AttentionForward& op, int64_t row, Sums& context) {
  const AttentionInputs& in = op.in;
  const int64_t sentence = op.sentences ? op.sentences.id(row) : row % in.batch();
  const int length = in.lengths.id(sentence);
  float* weights = op.weights.row(row);
  for (int s = 0; s < length; ++s) {
    weights[s] = score(in, in.query.row<T>(row), in.key.row<T>(s * in.batch() + sentence));
  }
  const float maximum = *std::max_element(weights, weights + length);
  float sum = 0;
  for (int s = 0; s < length; ++s) {
    weights[s] = math::exp(weights[s] - maximum);
    sum += weights[s];
  }
  std::fill(weights + length, weights + op.weights.cols, 0.0F);

  for (int s = 0; s < length; ++s) weights[s] /= sum;
  context.reset(1, op.context.cols);
  add_weighted(context[0], weights, length, in.memory.row<T>(sentence),
               in.batch() * in.memory.stride, op.context.cols);
  context.store(0, op.context.row<T>(row));
}

// The backward pass of one sentence at a time.
template <class T>
class SentenceBackward {
 public:
  explicit SentenceBackward(const AttentionBackward& op) : op_(op), in_(op.in) {}

  void run(int64_t sentence) {
    const int64_t steps = op_.weights.cols;
    d_key_.reset(steps, in_.key.cols);
    d_memory_.reset(steps, in_.memory.cols);
    if (in_.score_weight) std::fill_n(op_.d_score_weight.row(sentence), in_.key.cols, 0.0F);
    for (int64_t row = sentence; row < in_.query.rows; row += in_.batch()) add_query(sentence, row);
    for (int64_t s = 0; s < steps; ++s) {
      d_key_.store(s, op_.d_key.row<T>(s * in_.batch() + sentence), op_.accumulate);
      d_memory_.store(s, op_.d_memory.row<T>(s * in_.batch() + sentence), op_.accumulate);
    }
  }

 private:
  void add_query(int64_t sentence, int64_t row) {
    const int length = in_.lengths.id(sentence);
    const float* weights = op_.weights.row(row);
    const T* d_context = op_.d_context.row<T>(row);
    float* d_weights = op_.d_scores.row(row);
    for (int s = 0; s < length; ++s) {
      d_weights[s] = dot(d_context, in_.memory.row<T>(s * in_.batch() + sentence), in_.memory.cols);
      add_scaled(d_memory_[s], weights[s], d_context, in_.memory.cols);
    }
    const float mean = dot(weights, d_weights, length);
    d_query_.reset(1, in_.query.cols);
    for (int s = 0; s < length; ++s)
      add_score(sentence, row, s, weights[s] * (d_weights[s] - mean));
    d_query_.store(0, op_.d_query.row<T>(row));
  }

  // Adds what one score's gradient gives to those of its query, its key and the score weight.
  void add_score(int64_t sentence, int64_t row, int s, float d_score) {
    const int64_t units = in_.query.cols;
    const T* query = in_.query.row<T>(row);
    const T* key = in_.key.row<T>(s * in_.batch() + sentence);
    float* d_query = d_query_[0];
    float* d_key = d_key_[s];
    if (!in_.score_weight) {
      add_scaled(d_query, d_score, key, units);
      add_scaled(d_key, d_score, query, units);
      return;
    }
    const T* weight = in_.score_weight.row<T>();
    const T* bias = in_.query_bias.row<T>();
    float* d_weight = op_.d_score_weight.row(sentence);
#pragma omp simd
    for (int64_t i = 0; i < units; ++i) {
      const float squashed = math::tanh(query[i] + bias[i] + key[i]);
      const float d_sum = d_score * weight[i] * (1 - squashed * squashed);
      d_weight[i] += d_score * squashed;
      d_query[i] += d_sum;
      d_key[i] += d_sum;
    }
  }

  const AttentionBackward& op_;
  const AttentionInputs& in_;
  Sums d_query_, d_key_, d_memory_;
};

}  // namespace

void run(const AttentionForward& op, ThreadPool& pool) {
  // Unless told otherwise, take a sentence's queries together, while its keys are in the cache.
  const int64_t count = op.in.query.rows;
  const int64_t batch = op.sentences ? count : std::min(op.in.batch(), count);
  with_cpu_type(op.context.type, [&]<class T>(T) {
    parallel_for(pool, batch, count / batch * op.weights.cols * op.in.query.cols,
                 [&](Range firsts) {
                   Sums context;
                   for (int64_t first = firsts.begin; first < firsts.end; ++first) {
                     for (int64_t row = first; row < count; row += batch)
                       attend<T>(op, row, context);
                   }
                 });
  });
}

// A thread takes whole sentences, so no two add to the same key or memory.
void run(const AttentionBackward& op, ThreadPool& pool) {
  const int64_t batch = op.in.batch();
  with_cpu_type(op.d_context.type, [&]<class T>(T) {
    parallel_for(pool, batch, op.weights.size() / batch * op.in.query.cols, [&](Range sentences) {
      SentenceBackward<T> backward(op);
      for (int64_t sentence = sentences.begin; sentence < sentences.end; ++sentence)
        backward.run(sentence);
    });
  });
}

}  // namespace nmt::cpu
