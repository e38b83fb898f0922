// wavefold's C++ API: build a Graph, then optimize it with an Estimator or without.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace wavefold {

/// The caller's mistake. The message names the cause and the remedy. Any other exception is our
/// bug.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// ONNX's codes for element types. A code that is not listed passes through untouched.
enum class ElementType : std::uint8_t {
  Unknown = 0,
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt4 = 21,  ///< In a Graph, each element has a byte, and lies in its low four bits.
  Int4 = 22,   ///< Likewise.
};

using Shape = std::vector<std::int64_t>;

/// An index into Graph::tensors.
using TensorId = std::int32_t;
/// An optional input or output that is left out.
inline constexpr TensorId kNoTensor = -1;

/// Row-major elements in the machine's byte order, valid for as long as `owner` lives.
struct Bytes {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> view;
};

/// Gives a constant's elements on demand, so that a plan which loses never computes its weights.
using Constant = std::function<Bytes()>;

/// value = (stored - zero point) * scale, with one pair per tensor or one per index of `axis`.
struct Quantization {
  ElementType stored = ElementType::UInt8;
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  std::int64_t axis = 0;
  std::string domain;  ///< Of the QuantizeLinear and DequantizeLinear ops.

  bool operator==(const Quantization&) const = default;
};

struct Tensor {
  std::string name;
  ElementType type = ElementType::Unknown;
  std::optional<Shape> shape;  ///< Absent unless every dimension is fixed.
  Constant data;               ///< Set when the value is known, whether or not a node computes it.
  std::optional<Quantization> quantization;  ///< Filled in by wavefold for dequantized tensors.
};

using Attribute =
    std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// One op, with ONNX's semantics. An op that wavefold does not know is kept as it is.
struct Node {
  std::string op;
  std::string domain;  ///< Empty for standard ONNX.
  std::string name;
  std::string layer;  ///< The user's layer that this node is, or came from.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
  std::vector<TensorId> captures;  ///< Tensors that the node's subgraphs read by name.
  Attributes attributes;
  std::int32_t origin = -1;  ///< In a result: the index of a kept node in the input. -1 when new.
  /// The layer names of convolutions that `op` does not show, such as those in its subgraphs.
  std::vector<std::string> hidden_convs;
};

struct Graph {
  std::int64_t opset = 17;
  std::vector<Tensor> tensors;
  std::vector<Node> nodes;  ///< Each after the nodes whose outputs it reads.
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

/// What Qualcomm's compiler compiles for.
struct Target {
  std::string soc;
  std::int32_t soc_model = 0;  ///< QNN's number for the SoC.
  std::int32_t vtcm_mb = 0;

  bool operator==(const Target&) const = default;
};

/// What one compile reported.
struct Estimate {
  std::string failure;                 ///< Why it did not compile. Empty when it did.
  std::optional<double> microseconds;  ///< The compiler gives none for most chips.
  std::int64_t ops_without_cost = 0;
  std::int64_t ops_off_chip = 0;  ///< Ops left to the CPU, which make the estimate partial.
  std::optional<std::int64_t> dram_bytes;
  double compile_seconds = 0;
  bool gave_up = false;  ///< The compile hit a time or memory limit, and was not refused.
  bool skipped = false;  ///< No compile was asked for, so nothing is known.
  std::vector<std::string> nodes_off_chip;  ///< The ops left to the CPU, by name, where known.
};

/// Qualcomm's compiler, or anything else that can rank graphs.
class Estimator {
 public:
  virtual ~Estimator() = default;

  /// Starts a compile. Several may be in flight. A failed or late one sets Estimate::failure.
  virtual std::future<Estimate> estimate(std::shared_ptr<const Graph> graph, const Target& target,
                                         double time_limit_seconds) = 0;
};

enum class Effort : std::uint8_t { Fast, Normal, Thorough };

/// What the Estimator is asked about.
enum class CompilerUse : std::uint8_t {
  Everything,
  PlansOnly,  ///< Only plans are compiled and emulated. The original is not.
  Nothing,    ///< The Estimator is ignored.
};

/// How a float model will be run. A model that is already quantized states its own.
enum class Precision : std::uint8_t { Float16, W8A16, W8A8 };

/// An input or output that Options::channels_last changed: new = transpose(old, permutation).
struct MovedAxes {
  std::string tensor;
  Shape permutation;
};

/// Why a graph may not be the result.
struct Objection {
  std::string check;  ///< Which one it failed, such as "cpu" or "emulator".
  std::string reason;
  bool original_too = false;  ///< The original fails too, so leaving a region alone may be no cure.
};

/// Checks a candidate for the result, which may be the unchanged graph. No Objection means a pass.
using Accept = std::function<std::optional<Objection>(std::shared_ptr<const Graph>,
                                                      const std::vector<MovedAxes>&)>;

/// Where one of the original's state tensors lies inside a packed state tensor.
struct StateSlot {
  std::string input;
  std::string output;
  std::int64_t offset = 0;  ///< In elements, to the start of transpose(state, permutation).
  Shape permutation;
};

/// An output that is the next step's input. The state starts as zeros.
struct StatePair {
  std::string input;
  std::string output;
  std::vector<StateSlot> slots;  ///< What Options::repack_state joined into it, if anything.
};

/// What a real device made of one graph.
struct Measurement {
  std::string failure;  ///< Why it did not run, or how its outputs are wrong. Empty if all is well.
  double microseconds = 0;
};

/// Times the graphs in turns. The first graph is the original. The inputs and outputs of the others
/// differ from it as the MovedAxes say.
using Measure = std::function<std::vector<Measurement>(
    const std::vector<std::shared_ptr<const Graph>>&, const std::vector<MovedAxes>&)>;

/// How a convolution reaches its taps.
enum class Method : std::uint8_t {
  Aligned,           ///< A halo of whole tiles, which is cheap to attach, and a crop afterwards.
  Exact,             ///< A halo of just the taps' reach.
  Gathered,          ///< Shifted copies joined on the channel axis, then a 1x1 convolution.
  Split,             ///< A few shifted copies, then a short kernel.
  AsItWas,           ///< The user's own op, on a single row.
  FoldedKernel,      ///< A long kernel as a 2-D one, on rows of 8 or more, with groups joined.
  WideFoldedKernel,  ///< The same on rows of 16 or more, with the groups as they are.
  Vertical,          ///< On rows as wide as the dilation, where the taps lie one below another.
  Blocks,   ///< Groups joined to dense convolutions of 32 channels, which can run in phases.
  ByPhase,  ///< Gathered for each phase of the output by itself, so that no weight is a zero.
};

struct ConvPlan {
  std::string layer;
  Method method = Method::Aligned;
};

/// The layers of a region at one sample rate, and how they are written.
struct StagePlan {
  std::int64_t channels = 0;
  std::int64_t length = 0;  ///< In samples, of one chunk.
  std::int64_t chunks = 1;
  std::int64_t rows = 1;
  std::int64_t width = 1;
  std::int64_t phases = 1;
  bool columns = false;  ///< Time runs down `rows` columns, each `width` high.
  std::vector<ConvPlan> convs;
};

/// The smallest and the largest magnitude in a tensor, on the caller's samples.
struct Range {
  float least = 0;
  float peak = 0;
};
/// By the tensors' names.
using Ranges = std::map<std::string, Range, std::less<>>;

struct Options {
  std::string soc = "SM8650";
  Effort effort = Effort::Normal;
  Precision precision = Precision::Float16;
  bool channels_last = false;  ///< Change the inputs and outputs to that layout.
  std::int32_t keep_candidates = 0;
  std::int32_t max_plans = 0;  ///< The most plans to compile. With 0, `effort` decides.
  /// Receives each progress message, as "phase" or "phase: detail".
  std::function<void(const std::string&)> progress;
  /// Patterns of layers to keep as they are, in which * stands for any text and ? for any one
  /// character. A pattern also covers what lies below it, after a "/" or a ".".
  std::vector<std::string> leave_alone;
  Accept accept;
  bool repack_state = false;  ///< Let a stateful model's state take any layout, in few tensors.
  Measure measure;            ///< If set, it picks among the original and the best few plans.
  /// The stages of a plan for the same network at another length. The result arranges its weights
  /// in the same way, so that the two can share them.
  std::vector<StagePlan> same_weights_as;
  CompilerUse compiler_use = CompilerUse::Everything;
  /// How many compiles the Estimator runs at once. More jobs make the search faster, and never
  /// change its result.
  std::int32_t jobs = 2;
  /// The time that is left. The search ends early enough to check its best plan. Once it is zero or
  /// less, no further check counts, and the result is the best plan that had passed by then.
  std::function<double()> seconds_left;
  /// Once it gives true, the search ends, and its best plan is checked as usual.
  std::function<bool()> wants_to_stop;
  /// For debugging: gets the name of each pass, and what that pass made, as text.
  std::function<void(const std::string&, const std::string&)> dump;
  /// If set, tensors that leave fp16's range are scaled back into it, or else become a Hazard.
  std::function<Ranges()> ranges;
};

/// Why a layer was left alone.
struct Refusal {
  std::string layer;
  std::string reason;
};

struct RegionReport {
  std::vector<std::string> layers;
  std::int64_t macs = 0;
  bool rewritten = false;
  std::vector<std::string> plan;  ///< In words, a line per stage.
  std::vector<StagePlan> stages;  ///< The same as data. Empty unless it is rewritten.
};

/// How an output depends on an input along time, for running a fixed window over a longer signal.
struct Window {
  std::string input;
  std::string output;
  std::int64_t input_axis = 0;  ///< The time axis.
  std::int64_t output_axis = 0;
  std::int64_t input_hop = 1;     ///< A shift of this many input samples moves the output
  std::int64_t output_hop = 1;    ///< by this many.
  std::int64_t left_context = 0;  ///< In input samples.
  std::int64_t right_context = 0;
  std::string inexact_because;  ///< Empty when windows with that context join exactly.
};

/// The original and the result on one target.
struct Comparison {
  Target target;
  Estimate before;
  Estimate after;
};

/// An op or a pattern that was removed or written otherwise, whether or not it lies in a region.
struct Respelling {
  std::string layer;
  std::string what;
};

/// A plan that was dropped.
struct Rejection {
  std::string check;  ///< "compiler", "chip", or the Objection's `check`.
  std::string reason;
  std::string layer;  ///< The first layer of the region or stage at fault, if one was found.
  std::vector<std::string> plan;
};

/// A fault of Qualcomm's compiler that may spoil a layer which was not rewritten.
struct Hazard {
  std::string layer;
  std::string kind;
  std::string what;
};

struct Candidate {
  std::shared_ptr<const Graph> graph;
  std::vector<std::string> plan;
  std::optional<double> microseconds;
  std::optional<double> second_opinion_microseconds;
  std::vector<StagePlan> stages;
};

/// A graph that Options::measure timed.
struct Finalist {
  std::vector<std::string> plan;  ///< Empty for the original.
  std::optional<double> estimated_microseconds;
  Measurement measured;
  bool is_chosen = false;
};

struct Result {
  /// Starts with the input graph's tensors, under the same ids. Some may no longer be used.
  std::shared_ptr<const Graph> graph;
  bool changed = false;
  Target chip;
  Target estimator;            ///< The chip itself, or its stand-in.
  double modelled_before = 0;  ///< Microseconds on `estimator`, by wavefold's own cost model.
  double modelled_after = 0;
  std::optional<Comparison> ranking;         ///< On `estimator`.
  std::optional<Comparison> second_opinion;  ///< On the other estimator, for a chip with none.
  std::optional<Comparison> on_chip;         ///< Compiled for `chip` itself.
  std::int32_t plans_compiled = 0;
  std::vector<RegionReport> regions;
  std::vector<Refusal> refusals;
  std::vector<Window> windows;
  std::vector<MovedAxes> moved_axes;
  std::vector<Candidate> candidates;  ///< Best first, up to Options::keep_candidates.
  std::vector<Rejection> rejected;
  std::vector<Hazard> hazards;
  /// Why no estimate shows the result to be faster than the original. Empty when one does.
  std::string unconfirmed_because;
  std::vector<Respelling> respelled;
  /// The share of the original's time that lay in regions or respelled ops. None if it is unknown.
  std::optional<double> share_in_reach;
  std::string dearest_op_out_of_reach;  ///< The slowest op type outside that share.
  /// Inputs that are no longer than their windows' context.
  std::vector<std::string> short_inputs;
  std::vector<StatePair> state;  ///< Of a stateful model, as the result has it.
  std::vector<Finalist> finalists;
  /// The precision that was planned for. It differs from Options::precision when the model is float
  /// and the chip has no fp16.
  Precision precision = Precision::Float16;
  /// The compile of `graph` for `chip`, at any effort. If it failed and did not merely give up, no
  /// plan was found that the chip can run.
  Estimate compile_for_chip{.skipped = true};
  std::string refused_layer;   ///< The layer that makes that compile fail, if one was singled out.
  bool was_cut_short = false;  ///< By Options::seconds_left or Options::wants_to_stop.
};

/// Rewrites `graph`, exactly, into the fastest form found. With no estimator the cost model
/// alone decides. A plan that is rejected gives way to the next, and at worst the graph comes back
/// unchanged. Throws InputError for an unknown SoC, a malformed graph or a pattern with no layer.
Result optimize(Graph graph, const Options& options = {}, Estimator* estimator = nullptr);

}  // namespace wavefold
