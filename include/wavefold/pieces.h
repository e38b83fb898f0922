// wavefold's C++ API for models of open length: write one as a stream, or as a package.
#pragma once

#include <algorithm>
#include <string_view>

#include "wavefold/wavefold.h"

namespace wavefold {

/// Shapes by tensor name. In an open shape, a size that may differ from run to run is -1.
using Shapes = std::map<std::string, Shape, std::less<>>;

/// The shapes and magnitudes that were recorded in one run of a model on real inputs.
struct Observation {
  Shapes shapes;
  std::map<std::string, float, std::less<>> peaks;  ///< The largest magnitude in a float tensor.
};

/// A model whose lengths may be open, which means that they may differ from run to run.
struct OpenGraph {
  /// The model at one length, with the shapes and the constants that it has there.
  Graph graph;
  /// Required for each input with an open axis. The shapes of other tensors are optional, and help
  /// to infer the sizes that follow an unknown op.
  Shapes open_shapes;
  std::vector<Observation> samples;
};

/// The samples from `begin` up to `end`.
struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  [[nodiscard]] Span shifted(std::int64_t by) const { return {begin + by, end + by}; }
  /// The smallest span that covers both spans. An empty span is ignored.
  [[nodiscard]] Span with(Span other) const {
    if (size() <= 0 || other.size() <= 0) return size() <= 0 ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

/// n becomes floor((n + add) / divide) * multiply.
struct LawStep {
  std::int64_t add = 0;
  std::int64_t divide = 1;
  std::int64_t multiply = 1;

  auto operator<=>(const LawStep&) const = default;
};

/// A signal's length as a function of the clock's length: the steps are applied in order.
using Law = std::vector<LawStep>;

/// The name of the input that tells a piece where the signal is. Row 0 is 1 inside the signal, and
/// row 1 is 1 after the signal's end.
inline constexpr std::string_view kMaskInput = "wavefold_mask";

/// An input or output along time. Its tensor holds the samples of `span`.
struct PieceSignal {
  std::string name;
  std::int64_t axis = 0;
  std::int64_t per_hop = 1;
  Law length;
  Span span;
};

/// A network as a plain graph of fixed shape, which a runtime runs over a signal of any length.
/// docs/runtime.md says how each field is used.
struct Piece {
  Graph graph;  ///< The graph before optimization.
  std::int64_t hops = 0;
  std::vector<PieceSignal> inputs;
  std::vector<PieceSignal> outputs;
  std::optional<Span> mask;  ///< In the clock's samples.
  /// For a piece with no mask: the clock's samples that must all lie inside the signal.
  std::optional<Span> inside;
  std::optional<std::int64_t> longest;
  std::vector<StatePair> state;
  std::string file;  ///< The piece's file name in a package.
  Result optimized;
};

/// The input signal with the highest sample rate. All other lengths follow from its length.
struct Clock {
  std::string name;
  std::int64_t axis = 0;
  std::int64_t hop = 1;
  /// If set, the result is exact only where length % hop equals this value.
  std::optional<std::int64_t> remainder;
  std::int64_t shortest = 1;     ///< The shortest length with an exact result.
  std::int64_t empty_below = 1;  ///< The original's output is empty for a shorter signal.
};

/// The input shapes at which to compare a stream or a package with the original model.
struct Trials {
  /// The original model may fail on some of these shapes. Real samples come first, and the longest
  /// inputs last.
  std::vector<Shapes> shapes;
  bool has_open_length = false;
  /// Describes each length at which a size formula changes, but which is too long to test.
  std::vector<std::string> skipped;
};

/// How thoroughly the caller should check a piece's plan.
enum class Scrutiny : std::uint8_t { None, Cpu, Emulator };

/// Optimizes a piece's graph, with the caller's estimator and checks. With Scrutiny::None only the
/// estimated time is needed. If the function is empty, the cost model alone plans, and nothing is
/// checked.
using OptimizePiece = std::function<Result(const Piece&, const Options&, Scrutiny)>;

struct Stream {
  Clock clock;
  Piece piece;
  std::int64_t delay = 0;  ///< In the clock's samples: how far the slowest output trails.
  /// For comparison: the estimated time of an overlapping window that yields as many samples as one
  /// step of the stream.
  std::optional<double> window_microseconds;
  Trials trials;
};

struct StreamOptions {
  std::int64_t step = 0;  ///< In the clock's samples.
  OptimizePiece optimize;
  /// Called before the piece is optimized, so that the caller can find real inputs for its checks.
  std::function<void(const Stream&)> laid_out;
};

/// Rewrites the model as one streaming step that carries its state. Throws an InputError that names
/// the layer which cannot stream.
Stream stream(const OpenGraph& model, const StreamOptions& how, const Options& options = {});

/// The original model's unchanged nodes between `inputs` and `outputs`.
struct CpuPart {
  std::string file;  ///< Empty if the package has no file for this part.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Graph graph;  ///< Only its constants have shapes.
};

/// A fixed size, or the law that gives it from the clock's length.
using PaddedSize = std::variant<std::int64_t, Law>;

struct PaddedEdge {
  std::string name;
  ElementType type = ElementType::Float32;
  std::vector<PaddedSize> shape;
};

/// A runtime pads each input with zeros, and crops each output. A mask is an input of ones.
struct PaddedEdges {
  std::vector<PaddedEdge> inputs;
  std::vector<PaddedEdge> masks;
  std::vector<PaddedEdge> outputs;
};

enum class StepKind : std::uint8_t { Call, Windows, Lengths, Stream, Padded };

struct PackageStep {
  StepKind kind = StepKind::Call;
  /// For StepKind::Call, the part to run. For any other kind, the original nodes that the pieces
  /// replace. If that part has a file, it is the pieces' CPU fallback.
  CpuPart original;
  Clock clock;  ///< The clock's name is empty in a padded step whose sizes are all fixed.
  std::vector<Piece> pieces;
  PaddedEdges padded;
  /// The outputs of the later rounding ops that a numerical error in the pieces may change.
  std::vector<std::string> rounded_after;
};

/// The layers that stay on the CPU for one reason.
struct CpuWork {
  std::string reason;
  std::string layer;  ///< The layer with the most multiply-accumulates.
  std::int64_t layers = 0;
  std::vector<std::string> ops;  ///< The op types: products and unusual ops first.
  double share = 0;              ///< Of the model's multiply-accumulates.
};

/// How fp16 changed the values that a model rounds, such as its durations, on the samples.
struct Movement {
  std::int64_t values = 0;
  std::int64_t moved = 0;
  double farthest = 0;  ///< The largest change, in rounding steps.
  bool on_emulator = false;
};

struct Package {
  Shapes edges;  ///< The open shapes of the inputs, and of the tensors that the steps write.
  std::vector<PackageStep> steps;
  double share_on_npu = 0;  ///< Of the multiply-accumulates, at the length that was read.
  std::vector<Refusal> refusals;
  std::vector<CpuWork> cpu_work;  ///< The most work first.
  /// Set if work ahead of a rounding op was tried on the NPU. That work stayed on the NPU if a step
  /// has `rounded_after`.
  std::optional<Movement> movement;
  /// Describes what the package cannot do on the NPU, or cannot do at all.
  std::vector<std::string> limits;
  Trials trials;
};

enum class Favour : std::uint8_t { Latency, Throughput };

/// The names of tensors at which the NPU's work begins and ends, overriding the automatic choice.
struct Bounds {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// By tensor name: the most samples that the NPU must accept along the tensor's open axis. An empty
/// name applies to every open input.
using MaxLengths = std::map<std::string, std::int64_t>;

/// Returns the graph with the shapes and the constants inferred again from its inputs' shapes.
using Reread = std::function<Graph(const Graph&)>;

struct PackageOptions {
  Favour favour = Favour::Latency;
  Bounds bounds;
  OptimizePiece optimize;
  /// Called before any piece is optimized, so that the caller can find real inputs for its checks.
  std::function<void(const Package&)> laid_out;
  /// Forces Windows or Stream for each network that has no norm over time. If unset, the faster of
  /// the two is chosen, as `favour` measures speed.
  std::optional<StepKind> kind;
  MaxLengths max_lengths;
  bool exact_timing = false;  ///< Keep the work ahead of a rounding on the CPU.
  /// If this function is empty, no part is padded.
  Reread reread;
  /// Measures how the rounded values changed, once the steps with `rounded_after` are optimized. If
  /// they changed too much, the package is laid out again with exact timing. An empty function has
  /// the same effect as `exact_timing`.
  std::function<Movement(const Package&)> count_moved;
  std::vector<std::string> other_socs;  ///< Further SoCs that the package must run on.
};

/// Splits the model between the NPU and the CPU. Throws InputError if nothing can go on the NPU.
Package package(const OpenGraph& model, const PackageOptions& how, const Options& options = {});

}  // namespace wavefold
