// What the users of oneDNN's primitives share.
#pragma once

#include <dnnl.hpp>

namespace nmt::cpu::onednn {

using Layout = dnnl::memory::desc;

inline const dnnl::engine& engine() {
  static const dnnl::engine instance(dnnl::engine::kind::cpu, 0);
  return instance;
}

// With these, scratch memory is the calling thread's own.
inline dnnl::primitive_attr attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

inline dnnl::matmul::primitive_desc describe_matmul(const Layout& left, const Layout& right,
                                                    const Layout& out,
                                                    const dnnl::primitive_attr& attributes) {
#if DNNL_VERSION_MAJOR < 3
  return {dnnl::matmul::desc(left, right, out), attributes, engine()};
#else
  return {engine(), left, right, out, attributes};
#endif
}

inline void execute(const dnnl::primitive& primitive,
                    const std::unordered_map<int, dnnl::memory>& arguments) {
  thread_local dnnl::stream stream(engine());
  primitive.execute(stream, arguments);
  stream.wait();
}

inline void reorder(const dnnl::memory& from, const dnnl::memory& to) {
  execute(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

}  // namespace nmt::cpu::onednn
