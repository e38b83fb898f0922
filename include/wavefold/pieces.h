// wavefold's C++ API for models of open length: write one as a stream, or as a package.
#pragma once

#include <algorithm>
#include <string_view>

#include "wavefold/wavefold.h"

namespace wavefold {

/// By the tensors' names. In an open shape, a size that may differ from run to run is -1.
using Shapes = std::map<std::string, Shape, std::less<>>;

/// What one run of a model on real inputs showed.
struct Observation {
  Shapes shapes;
  std::map<std::string, float, std::less<>> peaks;  ///< The largest magnitude in a float tensor.
};

/// A model whose lengths may be open.
struct OpenGraph {
  /// The model at one length, with the shapes and the constants that it has there.
  Graph graph;
  /// Needed for each input with an open axis. Those of other tensors help behind unknown ops.
  Shapes open_shapes;
  std::vector<Observation> samples;
};

/// The samples from `begin` up to `end`.
struct Span {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  [[nodiscard]] Span shifted(std::int64_t by) const { return {begin + by, end + by}; }
  /// The least span that covers both. An empty one adds nothing.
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

/// Applied in turn to the clock's length, the steps give a signal's.
using Law = std::vector<LawStep>;

/// The input that tells a piece where the signal is: row 0 is 1 inside it, and row 1 after its end.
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
  Graph graph;  ///< Before it is optimized.
  std::int64_t hops = 0;
  std::vector<PieceSignal> inputs;
  std::vector<PieceSignal> outputs;
  std::optional<Span> mask;    ///< In the clock's samples.
  std::optional<Span> inside;  ///< With no mask: the clock's samples that must all exist.
  std::optional<std::int64_t> longest;
  std::vector<StatePair> state;
  std::string file;  ///< Its name in a package.
  Result optimized;
};

/// The input signal with the highest rate, from whose length all others follow.
struct Clock {
  std::string name;
  std::int64_t axis = 0;
  std::int64_t hop = 1;
  /// If set, only a length that leaves this remainder by the hop is exact.
  std::optional<std::int64_t> remainder;
  std::int64_t shortest = 1;     ///< The least length that is exact.
  std::int64_t empty_below = 1;  ///< The original gives nothing for a signal shorter than this.
};

/// The input shapes at which to hold a stream or a package against its original.
struct Trials {
  /// The original may fail on some. Real samples come first, and the longest inputs last.
  std::vector<Shapes> shapes;
  bool has_open_length = false;
  std::vector<std::string> skipped;  ///< Thresholds that are too long to run at, in words.
};

/// How far the caller should check a piece's plan.
enum class Scrutiny : std::uint8_t { None, Cpu, Emulator };

/// Optimizes a piece's graph, with the caller's estimator and checks. With Scrutiny::None only the
/// time is wanted. If it is empty, the cost model alone plans, and nothing is checked.
using OptimizePiece = std::function<Result(const Piece&, const Options&, Scrutiny)>;

struct Stream {
  Clock clock;
  Piece piece;
  std::int64_t delay = 0;  ///< In the clock's samples: how far the slowest output trails.
  /// The estimate for an overlapping window that keeps as much as one step does.
  std::optional<double> window_microseconds;
  Trials trials;
};

struct StreamOptions {
  std::int64_t step = 0;  ///< In the clock's samples.
  OptimizePiece optimize;
  /// Called before the piece is optimized, so that the caller can find real inputs for its checks.
  std::function<void(const Stream&)> laid_out;
};

/// Writes the model as one step that carries its state. Throws InputError with the layer that
/// cannot stream.
Stream stream(const OpenGraph& model, const StreamOptions& how, const Options& options = {});

/// The original's own nodes between these tensors.
struct CpuPart {
  std::string file;  ///< Empty if the package does not hold it.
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
  /// What a call runs. For pieces, it is what they stand for, and with a file their fallback.
  CpuPart original;
  Clock clock;  ///< It has no name in a padded step whose sizes are all fixed.
  std::vector<Piece> pieces;
  PaddedEdges padded;
  /// The outputs of the roundings that an error of the pieces may move.
  std::vector<std::string> rounded_after;
};

/// The layers that stay on the CPU for one reason.
struct CpuWork {
  std::string reason;
  std::string layer;  ///< The one with the most work.
  std::int64_t layers = 0;
  std::vector<std::string> ops;  ///< Their types, the most telling first.
  double share = 0;              ///< Of the multiply-accumulates.
};

/// What fp16 did to the values that a model rounds, such as its durations, on the samples.
struct Movement {
  std::int64_t values = 0;
  std::int64_t moved = 0;
  double farthest = 0;  ///< In steps of the rounding.
  bool on_emulator = false;
};

struct Package {
  Shapes edges;  ///< The open shapes of its inputs, and of what one step hands to another.
  std::vector<PackageStep> steps;
  double share_on_npu = 0;  ///< Of the multiply-accumulates, at the length that was read.
  std::vector<Refusal> refusals;
  std::vector<CpuWork> cpu_work;  ///< The most work first.
  /// If work ahead of a rounding was tried on the NPU. It is there if a step has `rounded_after`.
  std::optional<Movement> movement;
  std::vector<std::string> limits;  ///< What it cannot do on the NPU, or at all, in words.
  Trials trials;
};

enum class Favour : std::uint8_t { Latency, Throughput };

/// Tensors that overrule where the NPU's work begins and ends.
struct Bounds {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// By a tensor's name: the most samples that the NPU must take along its open axis. An empty name
/// stands for each open input.
using MaxLengths = std::map<std::string, std::int64_t>;

/// Gives the graph again, with the shapes and the constants that follow from its inputs' shapes.
using Reread = std::function<Graph(const Graph&)>;

struct PackageOptions {
  Favour favour = Favour::Latency;
  Bounds bounds;
  OptimizePiece optimize;
  /// Called before any piece is optimized, so that the caller can find real inputs for its checks.
  std::function<void(const Package&)> laid_out;
  /// Windows or Stream, in place of the faster, for each network that has no norm over time.
  std::optional<StepKind> kind;
  MaxLengths max_lengths;
  bool exact_timing = false;  ///< Keep the work ahead of a rounding on the CPU.
  /// Without it, no part is padded.
  Reread reread;
  /// Called once the steps with `rounded_after` are optimized. Without it, timing stays exact. If
  /// too much moved, the package is laid out again.
  std::function<Movement(const Package&)> count_moved;
  std::vector<std::string> other_socs;  ///< The package must run on these too.
};

/// Splits the model between the NPU and the CPU. Throws InputError if nothing can go on the NPU.
Package package(const OpenGraph& model, const PackageOptions& how, const Options& options = {});

}  // namespace wavefold
