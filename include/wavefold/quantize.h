// wavefold's C++ API for quantizing a float graph. Link wavefold::quantize.
#pragma once

#include "wavefold/wavefold.h"

namespace wavefold {

/// Runs graphs, which have the float graph's inputs, on the caller's real samples.
struct SampleRunner {
  /// Returns the graph's float32 outputs for calibration run number `run`.
  using Session = std::function<std::vector<Bytes>(std::int64_t run)>;

  std::int64_t calibrating_runs = 0;
  std::function<Session(std::shared_ptr<const Graph>)> open;
  /// Returns a graph's SNR against the float graph, over at most `most_runs` runs of the samples
  /// that are held out from calibration.
  std::function<double(std::shared_ptr<const Graph>, std::int64_t most_runs)> snr_db;
};

/// An op with weights, and the ops that follow it up to the next such op.
struct QuantizedLayer {
  std::string layer;
  std::int32_t weight_bits = 8;  ///< Both counts are 0 if the layer stays in float.
  std::int32_t activation_bits = 16;
  /// The SNR of the model's outputs if only this layer is quantized, and gets no extra bits.
  double snr_db = 0;
  /// Calibration gave the layer fewer input vectors than one vector has elements.
  bool has_few_samples = false;
};

struct SnrGoal {
  double floor_db = 0;  ///< A result below this SNR is unusable.
  double aim_db = 0;    ///< Layers get more bits until this SNR is reached.
  /// Leading layers stay in fp16 if 16-bit activations alone would miss this SNR, or the floor.
  double activations_db = 0;
};

/// Returns the SNR goal. If `floor_db` is unset, the goal depends on the precision and on whether
/// the output is audio.
SnrGoal snr_goal(std::optional<double> floor_db, Precision precision, bool is_audio);

/// Calibrates once, and then writes the graph as QDQ with more and more bits.
class Quantizer {
 public:
  /// Uses the options' soc, precision, leave_alone and progress. Throws InputError for a graph that
  /// is quantized already, or has no float32 weights. The result also suits `other_socs`.
  Quantizer(Graph graph, const Options& options, SampleRunner samples,
            const std::vector<std::string>& other_socs = {});
  Quantizer(const Quantizer&) = delete;
  Quantizer& operator=(const Quantizer&) = delete;
  ~Quantizer();

  /// Gives layers more bits, at the least cost in time, until the samples reach this SNR or no
  /// layer can have more.
  void aim_for(const SnrGoal& goal);
  /// Adds bits after a result missed its SNR floor by `missing_db`. The result may be a whole
  /// package, run on the emulator. Each further `attempt` adds more bits. Returns false if no layer
  /// can have more bits.
  bool make_up(double missing_db, std::int32_t attempt);

  /// The quantized graph. Nodes kept from the float graph have `origin` set, and the inputs and
  /// outputs keep their names and types.
  [[nodiscard]] std::shared_ptr<const Graph> graph() const;
  /// The quantized layers, the lowest SNR first.
  [[nodiscard]] std::vector<QuantizedLayer> layers() const;
  /// The float ops that were not quantized.
  [[nodiscard]] std::vector<Refusal> refusals() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wavefold
