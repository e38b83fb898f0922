// wavefold's C++ API for quantizing a float graph. Link wavefold::quantize.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

/// Runs graphs, which have the float graph's inputs, on the caller's real samples.
struct SampleRunner {
  /// Gives the float32 outputs of the calibrating run that has this number.
  using Session = std::function<std::vector<Bytes>(std::int64_t run)>;

  std::int64_t calibrating_runs = 0;
  std::function<Session(std::shared_ptr<const Graph>)> open;
  /// Against the float graph, over at most so many runs of the samples that do not calibrate.
  std::function<double(std::shared_ptr<const Graph>, std::int64_t most_runs)> snr_db;
};

/// An op with weights, and the ops that follow it up to the next such op.
struct QuantizedLayer {
  std::string layer;
  std::int32_t weight_bits = 8;
  std::int32_t activation_bits = 16;
  double snr_db = 0;  ///< Of the outputs, if only this layer is rounded, and gets no more bits.
  bool has_few_samples = false;  ///< It saw fewer input vectors than a vector has elements.
};

struct SnrGoal {
  double floor_db = 0;  ///< A result below it is of no use.
  double aim_db = 0;    ///< Layers get more bits until it is reached.
};

/// With no floor of the user's, it depends on the precision and on whether the output is audio.
SnrGoal snr_goal(std::optional<double> floor_db, Precision precision, bool is_audio);

/// Calibrates once, and then writes the graph as QDQ with more and more bits.
class Quantizer {
 public:
  /// Uses the options' soc, precision, leave_alone and progress. Throws InputError for a graph that
  /// is quantized already, or has no float32 weights.
  Quantizer(Graph graph, const Options& options, SampleRunner samples);
  Quantizer(const Quantizer&) = delete;
  Quantizer& operator=(const Quantizer&) = delete;
  ~Quantizer();

  /// Gives layers more bits, at the least cost in time, until the samples reach this SNR or no
  /// layer can have more.
  void aim_for(const SnrGoal& goal);
  /// After a result that fell short of its floor, which may be a whole package on the emulator.
  /// Each further `attempt` adds more. False if no layer can have more bits.
  bool make_up(double missing_db, std::int32_t attempt);

  /// Kept nodes have their `origin`. The inputs and outputs keep their names and types.
  [[nodiscard]] std::shared_ptr<const Graph> graph() const;
  /// Those that lose the most come first.
  [[nodiscard]] std::vector<QuantizedLayer> layers() const;
  /// The float ops that were not quantized.
  [[nodiscard]] std::vector<Refusal> refusals() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wavefold
