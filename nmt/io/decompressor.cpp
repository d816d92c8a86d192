#include "nmt/io/decompressor.h"

#include <bzlib.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <new>

namespace nmt {
namespace {

using enum Decompressor::Status;

// Three of the libraries name their streams' fields alike.
int advance(auto& stream, std::string_view& input, std::span<char>& output, const auto& call) {
  stream.next_in = reinterpret_cast<decltype(stream.next_in)>(const_cast<char*>(input.data()));
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<decltype(stream.next_out)>(output.data());
  stream.avail_out = output.size();
  const int status = call();
  input.remove_prefix(input.size() - stream.avail_in);
  output = output.last(stream.avail_out);
  return status;
}

void check_memory(bool enough) {
  if (!enough) throw std::bad_alloc();
}

struct Gzip final : Decompressor {
  Gzip() { check_memory(inflateInit2(&stream, MAX_WBITS + 16) == Z_OK); }  // 16: gzip's header
  ~Gzip() override { inflateEnd(&stream); }
  Status step(std::string_view& input, std::span<char>& output) override {
    const int status = advance(stream, input, output, [&] { return inflate(&stream, Z_NO_FLUSH); });
    check_memory(status != Z_MEM_ERROR);
    if (status == Z_STREAM_END) return kEnded;
    return status == Z_OK || status == Z_BUF_ERROR ? kGoesOn : kDamaged;
  }
  z_stream stream{};
};

struct Xz final : Decompressor {
  Xz() { check_memory(lzma_stream_decoder(&stream, UINT64_MAX, 0) == LZMA_OK); }
  ~Xz() override { lzma_end(&stream); }
  Status step(std::string_view& input, std::span<char>& output) override {
    const int status = advance(stream, input, output, [&] { return lzma_code(&stream, LZMA_RUN); });
    check_memory(status != LZMA_MEM_ERROR);
    if (status == LZMA_STREAM_END) return kEnded;
    return status == LZMA_OK || status == LZMA_BUF_ERROR ? kGoesOn : kDamaged;
  }
  lzma_stream stream{};
};

struct Bzip2 final : Decompressor {
  Bzip2() { check_memory(BZ2_bzDecompressInit(&stream, 0, 0) == BZ_OK); }
  ~Bzip2() override { BZ2_bzDecompressEnd(&stream); }
  Status step(std::string_view& input, std::span<char>& output) override {
    const int status = advance(stream, input, output, [&] { return BZ2_bzDecompress(&stream); });
    check_memory(status != BZ_MEM_ERROR);
    if (status == BZ_STREAM_END) return kEnded;
    return status == BZ_OK ? kGoesOn : kDamaged;
  }
  bz_stream stream{};
};

struct Zstd final : Decompressor {
  Zstd() {
    check_memory(context != nullptr);
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }
  ~Zstd() override { ZSTD_freeDCtx(context); }
  Status step(std::string_view& input, std::span<char>& output) override {
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context, &to, &from);
    check_memory(ZSTD_getErrorCode(status) != ZSTD_error_memory_allocation);
    input.remove_prefix(from.pos);
    output = output.subspan(to.pos);
    if (ZSTD_isError(status)) return kDamaged;
    return status == 0 ? kEnded : kGoesOn;
  }
  [[nodiscard]] int64_t window_bytes() const override {
    return static_cast<int64_t>(ZSTD_sizeof_DCtx(context));
  }
  ZSTD_DCtx* context = ZSTD_createDCtx();
};

template <class Kind>
std::unique_ptr<Decompressor> make() {
  return std::make_unique<Kind>();
}

}  // namespace

DecompressorFactory find_decompressor(std::string_view start) {
  const auto has = [&](size_t at, std::string_view magic) {
    return start.size() > at && start.substr(at).starts_with(magic);
  };
  if (has(0, "\x1f\x8b")) return make<Gzip>;
  if (has(0, "\3757zXZ")) return make<Xz>;
  // Then comes a block, or the end. Text may start with the three letters.
  if (has(0, "BZh") && (has(4, "1AY&SY") || has(4, "\x17rE8P\x90"))) return make<Bzip2>;
  // pzstd starts with a frame that is to be skipped.
  return has(0, "\x28\xb5\x2f\xfd") || has(1, "\x2a\x4d\x18") ? make<Zstd> : nullptr;
}

}  // namespace nmt
