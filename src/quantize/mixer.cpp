#include "quantize/mixer.h"

#include <algorithm>
#include <map>

namespace wavefold {
namespace {

// Limits on a block's size, since its time grows as columns^3 and as vectors * columns^2.
constexpr Index kMostColumns = 1536;
constexpr Index kMostVectors = 12'288;

/// The sizes from `first` on as a height and a width. Further axes count as height.
Shape as_plane(const Shape& shape, Index first) {
  return {element_count(Shape(shape.begin() + first, shape.end() - 1)), shape.back()};
}

}  // namespace

Index output_axis(const Node& node) {
  const bool comes_first = is_one_of(node, {"Conv", "InstanceNormalization"}) ||
                           attribute<Index>(node, "transB", 0) != 0;
  return comes_first ? 0 : 1;
}

Mixer::Mixer(const Graph& graph, const Node& node) {
  const Shape& weights = *graph.tensors[node.inputs[1]].shape;
  if (weights.size() > 2) {
    read_convolution(graph, node);
    return;
  }
  const Index axis = output_axis(node);
  const Shape steps{weights[1], 1};
  input_[1] = weights[1 - axis];
  input_[0] = element_count(*graph.tensors[node.inputs[0]].shape) / input_[1];
  std::vector<Column> columns;
  columns.reserve(input_[1]);
  for (Index channel = 0; channel < input_[1]; ++channel)
    columns.push_back({channel * steps[1 - axis], channel, 0, 0});
  add_blocks(0, weights[axis], steps[axis], columns);
}

void Mixer::read_convolution(const Graph& graph, const Node& node) {
  const Shape& weights = *graph.tensors[node.inputs[1]].shape;
  const Shape& input = *graph.tensors[node.inputs[0]].shape;
  const bool is_transposed = node.op == "ConvTranspose";
  const Index last = std::ssize(input) - 3;
  const Index first = std::max<Index>(last - 1, 0);
  const Slides slides(node, last + 1);
  const Shape kernel = as_plane(weights, 2);
  const Shape plane = as_plane(input, 2);
  input_ = {input[0], input[1], plane[0], plane[1]};
  places_ = is_transposed ? plane : as_plane(*graph.tensors[node.outputs[0]].shape, 2);
  if (!is_transposed) strides_ = {slides.stride(first), slides.stride(last)};

  // Returns a tap's output phase, and its offset in the input from a vector's position.
  const auto tap_along = [&](Index axis, Index tap) {
    const Index reach = tap * slides.dilation(axis);
    return is_transposed ? std::pair(reach % slides.stride(axis), -(reach / slides.stride(axis)))
                         : std::pair(Index{0}, reach - slides.pad_before(axis));
  };
  const Index groups = attribute<Index>(node, "group", 1);
  const Index taps = kernel[0] * kernel[1];
  const Index inputs = input[1] / groups;
  const Index outputs = is_transposed ? weights[1] : weights[0] / groups;
  for (Index group = 0; group < groups; ++group) {
    std::map<std::pair<Index, Index>, std::vector<Column>> phases;
    for (Index channel = 0; channel < inputs; ++channel) {
      for (Index tap = 0; tap < taps; ++tap) {
        const auto [row_phase, down] = tap_along(first, tap / kernel[1]);
        const auto [phase, across] = tap_along(last, tap % kernel[1]);
        phases[{row_phase, phase}].push_back(
            {(channel * (is_transposed ? outputs : 1) * taps) + tap, (group * inputs) + channel,
             last == 0 ? 0 : down, across});
      }
    }
    for (const auto& [phase, columns] : phases)
      add_blocks(group * outputs * inputs * taps, outputs, (is_transposed ? 1 : inputs) * taps,
                 columns);
  }
}

void Mixer::add_blocks(Index first_row, Index rows, Index row_step,
                       const std::vector<Column>& columns) {
  std::vector<Index> starts(rows);
  for (Index row = 0; row < rows; ++row) starts[row] = first_row + (row * row_step);
  const Index count = std::ssize(columns);
  const Index size = ceil_div(count, ceil_div(count, kMostColumns));
  for (Index begin = 0; begin < count; begin += size) {
    const Index end = std::min(begin + size, count);
    blocks_.push_back(
        {starts, {columns.begin() + begin, columns.begin() + end}, Covariance(end - begin)});
  }
}

Index Mixer::bytes() const {
  Index elements = element_count(input_);
  for (const Block& block : blocks_)
    elements += std::ssize(block.columns) * std::ssize(block.columns);
  return elements * Index{sizeof(float)};
}

void Mixer::observe(std::span<const float> input, Index runs) {
  const Index places = input_[0] * places_[0] * places_[1];
  const Index taken = std::min(places, ceil_div(kMostVectors, runs));
  std::vector<float> vector;
  for (Block& block : blocks_) {
    for (Index number = 0; number < taken; ++number) {
      // Evenly spaced positions could all hit one phase of an upsampled signal, so add jitter.
      constexpr Index kPrime = 7919;
      const Index place = (number * places / taken) + (number * kPrime % (places / taken));
      const Index batch = place / (places_[0] * places_[1]);
      vector.clear();
      for (const Column& column : block.columns) {
        const Index down = (place / places_[1] % places_[0] * strides_[0]) + column.down;
        const Index across = (place % places_[1] * strides_[1]) + column.across;
        const bool is_inside = down >= 0 && down < input_[2] && across >= 0 && across < input_[3];
        const Index row = ((((batch * input_[1]) + column.channel) * input_[2]) + down);
        vector.push_back(is_inside ? input[(row * input_[3]) + across] : 0);
      }
      block.inputs.add(vector);
    }
  }
}

bool Mixer::has_few_samples() const {
  return std::ranges::any_of(
      blocks_, [](const Block& block) { return block.inputs.count() < std::ssize(block.columns); });
}

void Mixer::round(std::vector<float>& weights, float limit) && {
  for (Block& block : blocks_) {
    std::vector<float> matrix;
    for (const Column& column : block.columns) {
      for (const Index row : block.rows) matrix.push_back(weights[row + column.weight]);
    }
    std::move(block.inputs).round(matrix, limit);
    auto rounded = matrix.begin();
    for (const Column& column : block.columns) {
      for (const Index row : block.rows) weights[row + column.weight] = *rounded++;
    }
  }
  blocks_.clear();
}

}  // namespace wavefold
