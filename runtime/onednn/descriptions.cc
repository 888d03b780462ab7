#include "runtime/onednn/descriptions.h"

#include <span>

namespace rlx::runtime::onednn {
namespace {

using Description = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Type = dnnl::memory::data_type;

std::span<const cpu::WindowAxis> spatialAxesOf(const ProvidedShape& shape) {
  return std::span(shape.window.axes).last(shape.spatialAxes);
}

Dims alongAxes(const ProvidedShape& shape, int64_t cpu::WindowAxis::* field) {
  Dims values;
  for (const cpu::WindowAxis& axis : spatialAxesOf(shape)) values.push_back(axis.*field);
  return values;
}

/// oneDNN lists the spatial axes last. Here they lie outside a dense block of `blockSize` elements.
Description withSpatialAxes(Dims dims, Dims strides, const Dims& extents, int64_t blockSize,
                            Type type) {
  const auto firstSpatial = std::ssize(strides);
  for (auto extent = extents.rbegin(); extent != extents.rend(); ++extent) {
    strides.insert(strides.begin() + firstSpatial, blockSize);
    blockSize *= *extent;
  }
  dims.insert(dims.end(), extents.begin(), extents.end());
  return {dims, type, strides};
}

Description describeImages(int64_t batch, const Dims& extents, int64_t channels) {
  int64_t image = channels;
  for (const int64_t extent : extents) image *= extent;
  return withSpatialAxes({batch, channels}, {image, 1}, extents, channels, Type::f32);
}

Description describeWeights(const ProvidedShape& shape) {
  const cpu::FilterShape& filter = shape.filter;
  const Type type = shape.isBfloat16 ? Type::bf16 : Type::f32;
  if (shape.spatialAxes == 0) {
    return {{filter.inputs(), filter.outputs()}, type, Dims{filter.outputs(), 1}};
  }
  Dims dims = {filter.groupOutputs, filter.groupInputs};
  Dims strides = {1, filter.outputs()};
  if (filter.groups > 1) {
    dims.insert(dims.begin(), filter.groups);
    strides.insert(strides.begin(), filter.groupOutputs);
  }
  return withSpatialAxes(dims, strides, alongAxes(shape, &cpu::WindowAxis::kernel),
                         filter.groupInputs * filter.outputs(), type);
}

/// Without these instructions oneDNN emulates bfloat16, more slowly than it runs float32.
bool multipliesBfloat16() {
  const auto needed = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_bf16);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & needed) == needed;
}

dnnl::primitive_attr attributesOf(const ProvidedShape& shape) {
  dnnl::post_ops steps;
  if (shape.addsToResult) steps.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(steps);
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

}  // namespace

Layouts::Layouts(const ProvidedShape& shape)
    : x(describeImages(shape.window.batch, alongAxes(shape, &cpu::WindowAxis::input),
                       shape.filter.inputs())),
      weights(describeWeights(shape)),
      y(describeImages(shape.window.batch, alongAxes(shape, &cpu::WindowAxis::output),
                       shape.filter.outputs())) {
  if (!shape.hasBias) return;
  const int64_t outputs = shape.filter.outputs();
  bias = shape.spatialAxes == 0 ? describeImages(1, {}, outputs)
                                : Description({outputs}, Type::f32, Dims{1});
}

dnnl::primitive_desc describeProduct(const dnnl::engine& engine, const ProvidedShape& shape,
                                     const Layouts& layouts) {
  const Type type = shape.isBfloat16 && multipliesBfloat16() ? Type::bf16 : Type::f32;
  const Description x(layouts.x.get_dims(), type, layouts.x.get_strides());
  const Description weights(layouts.weights.get_dims(), type, dnnl::memory::format_tag::any);
  const dnnl::primitive_attr attributes = attributesOf(shape);
  if (shape.spatialAxes == 0) {
    return dnnl::matmul::primitive_desc(engine, x, weights, layouts.bias, layouts.y, attributes);
  }
  Dims gaps = alongAxes(shape, &cpu::WindowAxis::dilation);
  for (int64_t& gap : gaps) --gap;
  return dnnl::convolution_forward::primitive_desc(
      engine, dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct, x, weights,
      layouts.bias, layouts.y, alongAxes(shape, &cpu::WindowAxis::stride), gaps,
      alongAxes(shape, &cpu::WindowAxis::padBefore), alongAxes(shape, &cpu::WindowAxis::padAfter),
      attributes);
}

}  // namespace rlx::runtime::onednn
