// Recurrent layers. Most of a compiled small GRU's time is spent between its steps, so short
// sequences are unrolled, and the layers and directions that can run in parallel share one cell.
#include <algorithm>
#include <cctype>

#include "graph/ops.h"
#include "respell/rows.h"

namespace wavefold {
namespace {

constexpr Index kMostUnrolledSteps = 128;
constexpr Index kWidestSharedCell = 128;

// The positions of the inputs.
constexpr std::size_t kInputWeights = 1;
constexpr std::size_t kStateWeights = 2;
constexpr std::size_t kBias = 3;
constexpr std::size_t kLengths = 4;
constexpr std::size_t kFirstState = 5;

std::string direction_of(const Node& node) {
  return attribute<std::string>(node, "direction", "forward");
}
Index directions_of(const Node& node) { return direction_of(node) == "bidirectional" ? 2 : 1; }

bool has_default_activations(const Node& node) {
  std::string usual = "tanh";
  if (node.op != "RNN") usual = node.op == "GRU" ? "sigmoid,tanh" : "sigmoid,tanh,tanh";
  if (directions_of(node) == 2) usual += "," + usual;
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(attribute(node, "activations", usual), usual, {}, lower, lower);
}

bool can_unroll(const Speller& speller, const Node& node) {
  if ((node.op != "GRU" && node.op != "RNN") || !speller.may_change(node) ||
      !has_default_activations(node) || node.attributes.contains("clip") ||
      attribute<Index>(node, "layout", 0) != 0 || !speller.is_plain_float(node.inputs[0]) ||
      speller.rank(node.inputs[0]) != 3) {
    return false;
  }
  const Shape x = speller.shape(node.inputs[0]);
  const auto size = attribute<Index>(node, "hidden_size", 0);
  if (size < 1 || size > kMostWrittenWeights) return false;
  const Index rows = size * (node.op == "GRU" ? 3 : 1);
  const auto is_stored = [&](std::size_t position, const Shape& shape) {
    const TensorId id = input_at(node, position);
    return speller.is_plain_float(id) && speller.is_plain_constant(id) &&
           speller.shape(id) == shape;
  };
  const Index ways = directions_of(node);
  return x[0] <= kMostUnrolledSteps && is_stored(kInputWeights, {ways, rows, x[2]}) &&
         is_stored(kStateWeights, {ways, rows, size}) &&
         (input_at(node, kBias) == kNoTensor || is_stored(kBias, {ways, 2 * rows})) &&
         (input_at(node, kLengths) == kNoTensor ||
          integers_of(speller.source, node.inputs[kLengths]) == Shape(x[1], x[0]));
}

/// One direction of one layer, and its place in the shared cell.
struct Lane {
  const Node* node;
  Index direction;
  bool is_reversed;
  Index size;
  Index first_state;
  Index first_feature;
};

struct Gate {
  Index number;
  float sign = 1;
};
using Gates = std::vector<Gate>;

class Cell {
 public:
  explicit Cell(Speller& speller) : speller_(speller), like_(speller.input()) {
    for (const std::int32_t index : speller.group()) {
      const Node& node = speller.source.nodes[index];
      const auto size = attribute<Index>(node, "hidden_size", 0);
      for (Index direction = 0; direction < directions_of(node); ++direction) {
        lanes_.push_back({&node, direction, direction == 1 || direction_of(node) == "reverse", size,
                          width_, features_});
        width_ += size;
        features_ += speller.size(node.inputs[0], 2);
      }
    }
  }

  bool write() {
    if (2 * width_ * std::max(width_, features_) > kMostWrittenWeights) return false;
    std::vector<TensorId> inputs;
    std::vector<TensorId> states;
    for (const Lane& lane : lanes_) {
      inputs.push_back(in_its_order(lane, lane.node->inputs[0]));
      const TensorId first = input_at(*lane.node, kFirstState);
      states.push_back(
          first == kNoTensor
              ? speller_.floats(std::vector(batch() * lane.size, 0.0F), {batch(), lane.size}, like_)
              : speller_.reshape(speller_.slice(first, 0, lane.direction, lane.direction + 1),
                                 {batch(), lane.size}));
    }
    const TensorId x = speller_.reshape(speller_.concat(inputs, 2), {steps() * batch(), features_});
    const auto step = speller_.node().op == "GRU" ? gated_step(x) : plain_step(x);
    TensorId state = speller_.concat(states, 1);
    states.clear();
    for (Index t = 0; t < steps(); ++t) states.push_back(state = step(state, t));
    give(speller_.reshape(speller_.concat(states, 0), {steps(), batch(), width_}), state);
    return true;
  }

 private:
  using Step = std::function<TensorId(TensorId, Index)>;

  [[nodiscard]] Index steps() const { return speller_.size(like_, 0); }
  [[nodiscard]] Index batch() const { return speller_.size(like_, 1); }

  TensorId in_its_order(const Lane& lane, TensorId x) {
    return lane.is_reversed ? speller_.reversed(x, 0) : x;
  }
  TensorId at(TensorId x, Index t) { return speller_.slice(x, 0, t * batch(), (t + 1) * batch()); }
  TensorId apply(const std::string& op, const std::vector<TensorId>& operands) {
    return speller_.apply(op, operands);
  }

  /// The lanes' weights for these gates. Each gate has a block of columns, in which the lanes'
  /// matrices lie along the diagonal.
  TensorId matrix(std::size_t position, const Gates& gates) {
    const Shape shape{position == kInputWeights ? features_ : width_, std::ssize(gates) * width_};
    std::vector<float> all(element_count(shape));
    for (const Lane& lane : lanes_) {
      const TensorId id = lane.node->inputs[position];
      const std::vector<float> own = speller_.values(id);
      const Index depth = speller_.size(id, 2);
      const Index first_row = position == kInputWeights ? lane.first_feature : lane.first_state;
      for_each_unit(lane, gates, [&](Index unit, Index column, float sign) {
        const Index from = ((lane.direction * speller_.size(id, 1)) + unit) * depth;
        for (Index row = 0; row < depth; ++row)
          all[((first_row + row) * shape[1]) + column] = sign * own[from + row];
      });
    }
    return speller_.floats(std::move(all), shape, like_);
  }

  /// The sum of the given halves of ONNX's bias: half 0 is the input's bias, and half 1 the
  /// state's.
  TensorId bias(const Gates& gates, const Shape& halves) {
    const Shape shape{std::ssize(gates) * width_};
    std::vector<float> all(shape[0]);
    for (const Lane& lane : lanes_) {
      const TensorId id = input_at(*lane.node, kBias);
      if (id == kNoTensor) continue;
      const std::vector<float> own = speller_.values(id);
      for_each_unit(lane, gates, [&](Index unit, Index column, float sign) {
        for (const Index half : halves)
          all[column] +=
              sign * own[(((2 * lane.direction) + half) * speller_.size(id, 1) / 2) + unit];
      });
    }
    return speller_.floats(std::move(all), shape, like_);
  }

  /// Calls `visit` with each unit's row in the layer's weights, its column in the cell's weights,
  /// and its gate's sign.
  void for_each_unit(const Lane& lane, const Gates& gates,
                     const std::function<void(Index, Index, float)>& visit) const {
    for (Index place = 0; place < std::ssize(gates); ++place) {
      const Gate& gate = gates[place];
      for (Index unit = 0; unit < lane.size; ++unit)
        visit((gate.number * lane.size) + unit, (place * width_) + lane.first_state + unit,
              gate.sign);
    }
  }

  TensorId linear(TensorId x, TensorId weights, TensorId offsets) {
    return speller_.compute({.op = "Gemm", .inputs = {x, weights, offsets}},
                            {speller_.size(x, 0), speller_.size(weights, 1)});
  }

  /// The input's contribution to the gates at every step, negated so that a step can use a Sub. The
  /// compiler would fuse an Add with the MatMul before it and the activation after it, which costs
  /// 16 dB.
  TensorId negated_share(TensorId x, Gates gates, const Shape& halves) {
    for (Gate& gate : gates) gate.sign = -gate.sign;
    return linear(x, matrix(kInputWeights, gates), bias(gates, halves));
  }

  Step plain_step(TensorId x) {
    const Gates only{{0}};
    return [this, share = negated_share(x, only, {0, 1}), weights = matrix(kStateWeights, only)](
               TensorId state, Index t) {
      return apply("Tanh", {apply("Sub", {speller_.matmul(state, weights), at(share, t)})});
    };
  }

  /// ONNX's gates are the update, the reset and the candidate, in that order. The update gate's
  /// input is negated, so that the gate gives the fraction of the state that changes. fp16 holds
  /// that fraction most precisely when it is small.
  Step gated_step(TensorId x) {
    const bool resets_late = attribute<Index>(speller_.node(), "linear_before_reset", 0) != 0;
    const Gates first{{0, -1}, {1}};
    const Gates last{{2}};
    return [this, resets_late, first_share = negated_share(x, first, {0, 1}),
            last_share = negated_share(x, last, {0}), first_weights = matrix(kStateWeights, first),
            weights = matrix(kStateWeights, last),
            offsets = bias(last, {1})](TensorId state, Index t) {
      const TensorId gates = apply(
          "Sigmoid", {apply("Sub", {speller_.matmul(state, first_weights), at(first_share, t)})});
      const TensorId reset = speller_.slice(gates, 1, width_, 2 * width_);
      const TensorId kept = resets_late ? apply("Mul", {reset, linear(state, weights, offsets)})
                                        : linear(apply("Mul", {reset, state}), weights, offsets);
      const TensorId candidate = apply("Tanh", {apply("Sub", {kept, at(last_share, t)})});
      const TensorId change = speller_.slice(gates, 1, 0, width_);
      return apply("Add", {state, apply("Mul", {change, apply("Sub", {candidate, state})})});
    };
  }

  void give(TensorId sequence, TensorId last) {
    for (auto lane = lanes_.begin(); lane != lanes_.end();) {
      const Node& node = *lane->node;
      std::vector<TensorId> sequences;
      std::vector<TensorId> lasts;
      for (; lane != lanes_.end() && lane->node == &node; ++lane) {
        const Index end = lane->first_state + lane->size;
        sequences.push_back(
            in_its_order(*lane, speller_.slice(sequence, 2, lane->first_state, end)));
        lasts.push_back(speller_.slice(last, 1, lane->first_state, end));
      }
      const std::array values{speller_.concat(sequences, batch() == 1 ? 2 : 1),
                              speller_.concat(lasts, 0)};
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (speller_.is_read_outside(node.outputs[i])) speller_.give(node.outputs[i], values.at(i));
      }
    }
  }

  Speller& speller_;
  TensorId like_;
  std::vector<Lane> lanes_;
  Index width_ = 0;
  Index features_ = 0;
};

std::vector<Group> find_cells(const Speller& speller, std::string_view op) {
  // Two layers with equally many recurrent layers upstream cannot feed each other.
  std::vector<Index> depths(speller.source.tensors.size());
  std::map<Shape, std::pair<std::size_t, Index>> open;  // A group, and the width of its cell.
  std::vector<Group> groups;
  for (std::int32_t index = 0; index < std::ssize(speller.source.nodes); ++index) {
    const Node& node = speller.source.nodes[index];
    Index depth = 0;
    for (const TensorId id : reads_of(node)) depth = std::max(depth, depths[id]);
    for (const TensorId id : node.outputs) {
      if (id != kNoTensor) depths[id] = depth + (op_of(node).family == Family::Recurrent ? 1 : 0);
    }
    if (node.op != op || !can_unroll(speller, node)) continue;
    const TensorId x = node.inputs[0];
    const Index width = directions_of(node) * attribute<Index>(node, "hidden_size", 0);
    auto& [group, filled] =
        open[{depth, speller.size(x, 0), speller.size(x, 1), static_cast<Index>(speller.type(x)),
              attribute<Index>(node, "linear_before_reset", 0)}];
    if (filled == 0 || filled + width > kWidestSharedCell) {
      group = groups.size();
      filled = 0;
      groups.emplace_back();
    }
    groups[group].push_back(index);
    filled += width;
  }
  return groups;
}

}  // namespace

bool write_without_default_activations(Speller& speller) {
  const Node& node = speller.node();
  if (!node.attributes.contains("activations") || !has_default_activations(node)) return false;
  Node plain{.op = node.op, .inputs = node.inputs, .attributes = node.attributes};
  std::erase_if(plain.attributes,
                [](const auto& held) { return held.first.starts_with("activation"); });
  return speller.give_all(std::move(plain));
}

std::vector<Group> find_gru_cells(const Speller& speller) { return find_cells(speller, "GRU"); }
std::vector<Group> find_rnn_cells(const Speller& speller) { return find_cells(speller, "RNN"); }
bool write_unrolled(Speller& speller) { return Cell(speller).write(); }

}  // namespace wavefold
