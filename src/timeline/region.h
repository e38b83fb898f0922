// A region: signals along time and the steps between them, whatever the source's orientation.
#pragma once

#include "graph/slide.h"
#include "graph/weights.h"
#include "htp/habits.h"
#include "wavefold/pieces.h"

namespace wavefold {

/// An index into Region::signals.
using SignalId = std::int32_t;

struct Signal {
  Index batch = 1;
  Index channels = 1;
  Index length = 1;
  ElementType type = ElementType::Float32;
  std::optional<Quantization> grid;  ///< What the values are rounded to in a quantized model.
  SignalId copy_of = -1;             ///< In a chunk: the same signal in the first chunk.
  bool is_transposed = false;        ///< The source has a Transpose straight after it.
  /// If this signal is a stateful model's state: the signal whose last samples it holds. A state is
  /// never folded.
  SignalId state_of = -1;
  Index bins = 1;
};

/// Tap j of output t reads input (stride * t + step * j + offset) / upsample, if the division is
/// exact.
struct Taps {
  Index count = 1;
  Index stride = 1;
  Index upsample = 1;  ///< Either this or `stride` is 1.
  Index step = 1;
  Index offset = 0;
  /// With a stride: the samples at the input's end that are too few for one more output. None
  /// where the padding itself depends on the length.
  std::optional<Index> slack = 0;

  [[nodiscard]] Index first() const { return offset + std::min<Index>(0, step * (count - 1)); }
  [[nodiscard]] Index last() const { return offset + std::max<Index>(0, step * (count - 1)); }
};

Taps taps_along(const Slide& slide, bool is_transposed);

/// The input samples that the outputs read.
Span samples_read(const Taps& taps, Span outputs);

/// What a 2-D convolution does besides sliding along time.
struct AcrossBins {
  Slide slide;
  bool is_transposed = false;
  Index channels = 1;  ///< The channels of the output.
  Index bins = 1;
};

/// Conv, ConvTranspose, MatMul, AveragePool and linear Resize.
struct Convolve {
  Taps taps;
  Index groups = 1;
  Weights weights;  ///< [output channels, input channels of a group, taps]
  std::optional<Weights> bias;
  bool repeats_edges = false;  ///< Pads with the signal's first and last samples, not with zeros.
  /// If set, the weights are as ONNX holds them, with the taps along time last.
  std::optional<AcrossBins> across;
};

/// Stands for the step's next input signal.
struct NextInput {};
/// An optional operand that is left out.
struct Absent {};
/// A tensor of the graph that is computed at run time and does not vary along time.
struct Conditioning {
  TensorId tensor = kNoTensor;
  Index batch = 1;
  Index channels = 1;
  /// If not empty, factors for each channel that multiply the vector first.
  std::vector<float> gains;
  /// If set, the vector is this linear layer applied to `tensor`.
  std::optional<Convolve> projection;
};
/// Weights hold one value, or one per channel.
using Operand = std::variant<NextInput, Absent, Weights, Conditioning>;

/// An ONNX op that treats every element alike.
struct Elementwise {
  std::string op;
  std::string domain;
  Attributes attributes;
  std::vector<Operand> operands = {NextInput()};
  /// Whether the op may be fused into a convolution, which makes GELU, Tanh and Sigmoid less
  /// precise.
  bool may_fuse = false;
};

/// Rounds to the output's grid.
struct Requantize {};

/// x * scale + shift, by channel.
struct Affine {
  std::vector<float> scale;
  std::vector<float> shift;
};

struct SelectChannels {
  std::vector<Index> channels;
};
struct JoinChannels {};

/// Pads and crops: y[t] = x[t - delay], with Pad's `mode` outside the signal.
struct Retime {
  Index delay = 0;
  std::string mode = "constant";
  TensorId value = kNoTensor;  ///< Zero if absent.
};
struct JoinTime {};

/// Repeats each sample or, as a pixel shuffle does, interleaves `times` blocks of channels.
struct Upsample {
  Index times = 1;
  bool interleaves = false;
};

/// Never reads outside the signal.
struct MaxPool {
  Taps taps;
};

/// An ONNX op on each sample's channels: a batch or layer norm, a softmax, or a reduction.
struct AcrossChannels {
  std::string op;
  Attributes attributes;
  std::vector<TensorId> parameters;
  bool is_spelled =
      false;  ///< The source spells this layer norm out, so its opset may lack the op.
};

/// Instance and group norm. Without parameters, the scale is 1 and the bias 0.
struct NormalizeTime {
  Index groups = 1;
  float epsilon = 0;
  std::vector<TensorId> parameters;  ///< A scale and a bias for each group.
  /// Not every QNN provider has GroupNormalization, so the optimized model uses that op only where
  /// the source does.
  bool was_group_norm_op = false;
  std::optional<Weights> quantized_gains;  ///< The first parameter, as it is stored.
};

/// A reduction over time. Its output has length 1 and is read only from outside the region.
struct ReduceTime {
  std::string op;
};

/// An LSTM, a GRU or an RNN that runs forwards. Only a stream takes it into a region.
struct Recur {
  std::string op;
  Attributes attributes;
  /// The index of the source's node, which has attributes that a Graph cannot hold.
  std::int32_t origin = -1;
  std::vector<TensorId> parameters;  ///< ONNX's W, R and, if there is one, B.
};

class Builder;

/// In a region of 2-D convolutions: any op that treats each time step by itself.
struct PerFrame {
  /// Writes the op. Its inputs and its output are [batch, channels, bins, time], at any length.
  std::function<TensorId(Builder&, const std::vector<TensorId>&)> write;
  bool has_poles = false;
};

using Operation = std::variant<Convolve, Elementwise, Requantize, Affine, SelectChannels,
                               JoinChannels, Retime, JoinTime, Upsample, MaxPool, AcrossChannels,
                               NormalizeTime, ReduceTime, Recur, PerFrame>;

struct Step {
  Operation operation;
  std::vector<SignalId> inputs;
  SignalId output = -1;
  std::string layer;

  template <typename T>
  [[nodiscard]] const T* as() const {
    return std::get_if<T>(&operation);
  }
};

/// Where a signal meets a tensor of the graph.
struct Port {
  SignalId signal = -1;
  TensorId tensor = kNoTensor;
  bool channels_last = false;
  std::string layer;
  bool bins_last = false;
};

struct Region {
  std::vector<Signal> signals;
  std::vector<Step> steps;  ///< Each after the steps whose outputs it reads.
  std::vector<Port> entries;
  std::vector<Port> exits;
  std::vector<std::int32_t> nodes;  ///< The nodes of the graph that the region stands for.
  bool has_joined_gates = false;

  SignalId add(Signal signal) {
    signals.push_back(std::move(signal));
    return static_cast<SignalId>(signals.size() - 1);
  }
};

/// How a step's output lines up with its inputs in time.
Taps taps_of(const Step& step);

/// The convolution as one op on a single row would state it. Negative padding is a crop.
RowConv as_row_conv(const Convolve& conv, const Signal& input, const Signal& output);

bool is_gelu(const Step& step);

/// Whether a Convolve or a Retime has a second input, which holds the samples that precede the
/// first input.
bool has_past(const Step& step);

/// The tensors of the graph that a step reads whole.
std::vector<TensorId> side_inputs(const Step& step);

/// Whether the step can produce an infinity from samples that are not part of the signal. A weight
/// of zero would then turn that infinity into NaN in the neighbouring samples.
bool may_leave_its_domain(const Step& step);

/// Which step writes each signal, and which read it.
struct Uses {
  explicit Uses(const Region& region);

  /// The step that reads a signal, if nothing else does. Otherwise -1.
  [[nodiscard]] Index only_reader(SignalId signal) const {
    return readers[signal].size() == 1 && !is_exit[signal] ? readers[signal][0] : -1;
  }

  std::vector<Index> producer;  ///< -1 for an entry.
  std::vector<std::vector<Index>> readers;
  std::vector<bool> is_exit;
};

/// Drops the steps, entries and signals that no exit needs.
void remove_dead_steps(Region& region);

/// How many concatenated copies of the signal's channels a `channel_picker` reads. The chip drops a
/// sum's low bits, so a single weight cannot copy a 16-bit value exactly.
Index copies_to_pick_from(const Signal& input);

/// 1x1 weights that copy the given input channels.
Convolve channel_picker(const std::vector<Index>& channels, const Signal& input);

}  // namespace wavefold
