#include "explain/nodes.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/ops.h"
#include "htp/habits.h"

namespace wavefold {
namespace {

/// Attributes are unchecked, so the product is kept within bounds.
Index product_of(const Shape& factors) {
  constexpr Index kLargest = 1'000'000'000;
  Index product = 1;
  for (const Index factor : factors) {
    product = std::min(product * std::clamp<Index>(factor, 1, kLargest), kLargest);
  }
  return product;
}

}  // namespace

bool NodeView::is_elementwise() const { return op_of(node()).treats_elements_alike(); }

bool NodeView::folds_by_itself() const { return wavefold::folds_by_itself(*graph_, node()); }

bool NodeView::is_quantization() const { return is_quantize(node()) || is_dequantize(node()); }

const Tensor* NodeView::input(std::size_t position) const {
  const TensorId id = input_at(node(), position);
  return id == kNoTensor ? nullptr : &graph_->tensors[id];
}

bool NodeView::is_constant() const {
  const auto known = [&](TensorId id) { return id == kNoTensor || graph_->tensors[id].data; };
  return std::ranges::all_of(node().outputs, known) ||
         (is_quantization() && std::ranges::all_of(node().inputs, known));
}

bool is_rewritten(const Node& node) { return node.name.find(kNewNameMark) != std::string::npos; }

std::string NodeView::layer() const {
  std::optional<NodeView> served;
  if (is_quantization() && !is_rewritten()) {
    served = producer(0);
    if (!served) served = first_reader();
  }
  const Node& named = served ? served->node() : node();
  const std::string& name = named.layer.empty() ? named.name : named.layer;
  if (!name.empty()) return source_layer(name);
  return named.op + " #" + std::to_string(served ? served->index_ : index_);
}

const Shape* NodeView::input_shape(std::size_t position) const {
  const Tensor* tensor = input(position);
  return tensor != nullptr && tensor->shape ? &*tensor->shape : nullptr;
}

const Shape* NodeView::output_shape() const {
  if (node().outputs.empty() || node().outputs[0] == kNoTensor) return nullptr;
  const std::optional<Shape>& shape = graph_->tensors[node().outputs[0]].shape;
  return shape ? &*shape : nullptr;
}

std::optional<Dims> NodeView::channel_last_dims() const {
  const Shape* shape = output_shape();
  if (shape == nullptr || (shape->size() != 3 && shape->size() != 4)) return std::nullopt;
  return Dims{(*shape)[0], shape->size() == 4 ? (*shape)[2] : 1, shape->back(), (*shape)[1]};
}

Index NodeView::kernel() const {
  const Shape* weight = input_shape(1);
  if (!is_conv() || weight == nullptr || weight->size() < 3) return 1;
  return product_of({weight->begin() + 2, weight->end()});
}

Index NodeView::stride() const { return product_of(attribute<Shape>(node(), "strides", {})); }

Index NodeView::dilation() const { return product_of(attribute<Shape>(node(), "dilations", {})); }

double NodeView::nonzero_share_of_weights() const {
  const Tensor* weight = input(1);
  const Tensor* zero_points = nullptr;
  if (const std::int32_t from = links_->producer[node().inputs[1]];
      from >= 0 && is_dequantize(graph_->nodes[from])) {
    const NodeView dequantize(*graph_, *links_, from);
    weight = dequantize.input(0);
    zero_points = dequantize.input(2);
  }
  const std::size_t size = weight != nullptr && weight->data ? element_bytes(weight->type) : 0;
  if (size == 0) return 1;
  const Bytes values = weight->data();
  const Bytes zeros = zero_points != nullptr && zero_points->data ? zero_points->data() : Bytes{};
  const std::size_t count = values.view.size() / size;
  const std::size_t channels = zeros.view.size() / size;
  const std::uint64_t float_zero = 0;
  std::size_t nonzero = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const void* zero = &float_zero;
    if (channels > 0) zero = &zeros.view[i * channels / count * size];
    nonzero += std::memcmp(&values.view[i * size], zero, size) != 0 ? 1 : 0;
  }
  return count > 0 ? static_cast<double>(nonzero) / static_cast<double>(count) : 1;
}

Index NodeView::useful_macs() const {
  const Index all = macs(*graph_, node());
  if (all == 0 || !is_rewritten()) return all;
  return std::llround(static_cast<double>(all) * nonzero_share_of_weights());
}

bool NodeView::steps_backwards() const {
  const Tensor* steps = input(4);
  if (!is("Slice") || steps == nullptr || !steps->data) return false;
  const Bytes bytes = steps->data();
  // The upper half of a small negative int64 is a negative int32, so one loop serves both types.
  for (std::size_t at = 0; at + sizeof(std::int32_t) <= bytes.view.size(); at += 4) {
    std::int32_t step = 0;
    std::memcpy(&step, &bytes.view[at], sizeof step);
    if (step < 0) return true;
  }
  return false;
}

std::optional<NodeView> NodeView::producer(std::size_t position) const {
  for (TensorId id = input_at(node(), position); id != kNoTensor && links_->producer[id] >= 0;) {
    const NodeView from(*graph_, *links_, links_->producer[id]);
    if (!from.is_quantization()) return from;
    id = input_at(from.node(), 0);
  }
  return std::nullopt;
}

std::optional<NodeView> NodeView::first_reader() const {
  NodeView at = *this;
  do {
    const std::vector<TensorId>& outputs = at.node().outputs;
    if (outputs.empty() || outputs[0] == kNoTensor || links_->readers[outputs[0]].empty()) {
      return std::nullopt;
    }
    at.index_ = links_->readers[outputs[0]].front();
  } while (at.is_quantization());
  return at;
}

}  // namespace wavefold
