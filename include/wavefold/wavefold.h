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

/// The caller's mistake. The message names the cause and the remedy. Any other exception is a bug
/// in wavefold.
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
  UInt4 = 21,  ///< In a Graph, each element is stored in the low four bits of its own byte.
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

/// Returns a constant's elements on demand, so that a discarded plan never computes its weights.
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
  std::string layer;  ///< The name of the user's layer that this node is, or was derived from.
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
  std::vector<Node> nodes;  ///< In topological order.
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
  std::string failure;                 ///< Why the graph did not compile. Empty on success.
  std::optional<double> microseconds;  ///< The compiler estimates no time for most chips.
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

  /// Starts a compile. Several may run at once. A compile that fails or exceeds its time limit sets
  /// Estimate::failure.
  virtual std::future<Estimate> estimate(std::shared_ptr<const Graph> graph, const Target& target,
                                         double time_limit_seconds) = 0;
};

enum class Effort : std::uint8_t { Fast, Normal, Thorough };

/// Which graphs are sent to the Estimator.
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

/// Why a candidate graph is rejected as the result.
struct Objection {
  std::string check;  ///< The check that failed, such as "cpu" or "emulator".
  std::string reason;
  /// The original model fails this check too, so leaving a region unchanged may not help.
  bool original_too = false;
};

/// Checks a candidate for the result, which may be the unchanged graph. Returns no Objection if the
/// candidate passes.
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
  /// The states that Options::repack_state packed into this tensor, if any.
  std::vector<StateSlot> slots;
};

/// The result of running one graph on a real device.
struct Measurement {
  /// Why the graph did not run, or how its outputs are wrong. Empty on success.
  std::string failure;
  double microseconds = 0;
};

/// Times the graphs, alternating between them. The first graph is the original. The inputs and
/// outputs of the other graphs differ from the original's as the MovedAxes describe.
using Measure = std::function<std::vector<Measurement>(
    const std::vector<std::shared_ptr<const Graph>>&, const std::vector<MovedAxes>&)>;

/// How a convolution reads its taps (kernel positions) once its signal is cut into rows. A halo is
/// the samples that a row borrows from its neighbours.
enum class Method : std::uint8_t {
  Aligned,           ///< A halo of whole tiles, which is cheap to attach, and a crop afterwards.
  Exact,             ///< A halo of just the taps' reach.
  Gathered,          ///< Shifted copies joined on the channel axis, then a 1x1 convolution.
  Split,             ///< A few shifted copies, then a short kernel.
  AsItWas,           ///< The user's own op, on a single row.
  FoldedKernel,      ///< A long kernel as a 2-D one, on rows of 8 or more, with groups joined.
  WideFoldedKernel,  ///< Like FoldedKernel, on rows of 16 or more, with the groups unchanged.
  Vertical,          ///< On rows as wide as the dilation, where the taps lie one below another.
  Blocks,   ///< Groups joined to dense convolutions of 32 channels, which can run in phases.
  ByPhase,  ///< Gathered separately for each output phase, so that no weight is zero.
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
/// Ranges by tensor name.
using Ranges = std::map<std::string, Range, std::less<>>;

struct Options {
  std::string soc = "SM8650";
  Effort effort = Effort::Normal;
  Precision precision = Precision::Float16;
  bool channels_last = false;  ///< Change the inputs and outputs to channel-last layout.
  std::int32_t keep_candidates = 0;
  std::int32_t max_plans = 0;  ///< The most plans to compile. With 0, `effort` decides.
  /// Receives each progress message, as "phase" or "phase: detail".
  std::function<void(const std::string&)> progress;
  /// Patterns for the names of layers to leave unchanged, in which * stands for any text and ? for
  /// any one character. A pattern also matches nested layers, whose names continue with "/" or ".".
  std::vector<std::string> leave_alone;
  Accept accept;
  bool repack_state = false;  ///< Let a stateful model's state take any layout, in few tensors.
  /// If set, the measured times choose among the original and the best few plans.
  Measure measure;
  /// The stages of a plan for the same network at another length. The result arranges its weights
  /// as that plan does, so that the two graphs can share their weights.
  std::vector<StagePlan> same_weights_as;
  CompilerUse compiler_use = CompilerUse::Everything;
  /// How many compiles the Estimator runs at once. More jobs make the search faster, and never
  /// change its result.
  std::int32_t jobs = 2;
  /// Returns the seconds left of the time limit. The search ends early enough to check its best
  /// plan. Once no time is left, no further check counts, and the result is the best plan that had
  /// passed by then.
  std::function<double()> seconds_left;
  /// Once this function returns true, the search ends, and the best plan is checked as usual.
  std::function<bool()> wants_to_stop;
  /// For debugging: receives the name of each pass, and the pass's output as text.
  std::function<void(const std::string&, const std::string&)> dump;
  /// If set, tensors that leave fp16's range are scaled back into range, or else reported as a
  /// Hazard.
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
  std::vector<StagePlan> stages;  ///< The plan as data. Empty unless the region is rewritten.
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

/// An op or a pattern that was removed or replaced by an equivalent, inside or outside a region.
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

/// A fault of Qualcomm's compiler that may corrupt the output of a layer which was not rewritten.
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
  /// The chip whose estimates rank the plans: `chip` itself, or a stand-in if the compiler has no
  /// estimate for `chip`.
  Target estimator;
  double modelled_before = 0;  ///< Microseconds on `estimator`, by wavefold's own cost model.
  double modelled_after = 0;
  std::optional<Comparison> ranking;  ///< On `estimator`.
  /// On a second stand-in, if the compiler has no estimate for `chip`.
  std::optional<Comparison> second_opinion;
  std::optional<Comparison> on_chip;  ///< Compiled for `chip` itself.
  std::int32_t plans_compiled = 0;
  std::vector<RegionReport> regions;
  std::vector<Refusal> refusals;
  std::vector<Window> windows;
  std::vector<MovedAxes> moved_axes;
  std::vector<Candidate> candidates;  ///< Best first, up to Options::keep_candidates.
  std::vector<Rejection> rejected;
  std::vector<Hazard> hazards;
  /// Why no estimate shows the result to be faster than the original. Empty if an estimate does.
  std::string unconfirmed_because;
  std::vector<Respelling> respelled;
  /// The share of the original's time that was spent in regions or respelled ops. Unset if unknown.
  std::optional<double> share_in_reach;
  std::string dearest_op_out_of_reach;  ///< The slowest op type outside that share.
  /// Inputs that are no longer than their windows' context.
  std::vector<std::string> short_inputs;
  std::vector<StatePair> state;  ///< The state tensors of a stateful model, as they are in `graph`.
  std::vector<Finalist> finalists;
  /// The precision that was planned for. It differs from Options::precision when the model is float
  /// and the chip has no fp16.
  Precision precision = Precision::Float16;
  /// The compile of `graph` for `chip`, which is done at every effort. A failure without `gave_up`
  /// means that no plan was found which the chip can run.
  Estimate compile_for_chip{.skipped = true};
  std::string refused_layer;   ///< The layer that makes that compile fail, if one was singled out.
  bool was_cut_short = false;  ///< By Options::seconds_left or Options::wants_to_stop.
};

/// Rewrites `graph` into the fastest exact equivalent that the search finds. With no estimator the
/// cost model alone decides. If a plan is rejected the next is tried, and at worst the graph comes
/// back unchanged. Throws InputError for an unknown SoC, a malformed graph, or a `leave_alone`
/// pattern that matches no layer.
Result optimize(Graph graph, const Options& options = {}, Estimator* estimator = nullptr);

}  // namespace wavefold
