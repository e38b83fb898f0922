// The passes of quantizing.
#include <algorithm>
#include <cmath>

#include "graph/builder.h"
#include "graph/passes.h"
#include "graph/patterns.h"
#include "graph/validate.h"
#include "htp/chips.h"
#include "quantize/fold.h"
#include "quantize/keys.h"
#include "quantize/qdq.h"
#include "quantize/upgrades.h"
#include "respell/respell.h"

namespace wavefold {
namespace {

// A margin, since the chip rounds slightly differently from the CPU, and real inputs differ from
// the samples.
constexpr double kMarginDb = 1;
// The multiply-accumulates that measuring one layer's noise may take.
constexpr Index kMacsToMeasure = 10'000'000'000;
constexpr Index kEveryRun = std::numeric_limits<std::int32_t>::max();

double noise_of(double snr_db) { return std::pow(10, -snr_db / 10); }
double snr_of(double noise) { return -10 * std::log10(std::max(noise, 1e-20)); }

/// Prefers respellings that use Gelu, because the chip has a quantized Gelu but no quantized Erf.
void choose_for_integers(const Graph& graph, std::vector<Spellings>& places) {
  choose_by_merit(graph, places);
  for (Spellings& spellings : places) {
    if (std::ranges::count(spellings[0].replacement, "Gelu", &Node::op) > 0)
      spellings[0].is_better = true;
  }
}

/// The float graph in the form that quantizes best.
struct Prepared {
  Roles roles;
  MaskedScores masked;
};

Prepared read_for_quantizing(Graph graph, const Options& options, const SampleRunner& samples) {
  prepare(graph);
  if (std::ranges::any_of(graph.nodes, [](const Node& node) {
        return is_quantize(node) || is_op(node, "QLinearConv") ||
               is_op(node, "DynamicQuantizeLinear");
      })) {
    throw InputError("the model is quantized already; leave out --quantize, or give the float one");
  }
  graph = respell(graph, options, options.precision, choose_for_integers).graph;
  announce(options, "Calibrating");
  graph = with_centred_keys(std::move(graph), samples, options.precision);
  MaskedScores masked = moderate_masks(graph, samples);
  const std::vector<bool> left_alone = nodes_matching(graph, options.leave_alone);
  Roles roles(fold_constants(std::move(graph), left_alone));
  if (roles.layers.empty()) {
    throw InputError(
        "there is no layer with float32 weights to quantize; give a float32 model, or leave out "
        "--quantize");
  }
  return {std::move(roles), std::move(masked)};
}

/// Roughly a node's time, in multiply-accumulates. The cost model is not used, because it would
/// price the current layout, which the optimizer is about to change.
double work_of_node(const Roles& roles, Index index) {
  constexpr double kPerWeight = 60;
  constexpr double kPerElement = 100;
  const Node& node = roles.graph.nodes[index];
  const auto count = [&](TensorId id) {
    return roles.is_real(id) ? static_cast<double>(element_count(*roles.graph.tensors[id].shape))
                             : 0;
  };
  if (roles.of_node[index] == Role::Stays || roles.of_node[index] == Role::Moves) return 0;
  return static_cast<double>(macs(roles.graph, node)) +
         (kPerElement * (count(node.inputs[0]) + count(node.outputs[0])) / 2) +
         (has_weights(roles.of_node[index]) ? kPerWeight * count(node.inputs[1]) : 0);
}

/// The bit widths that a layer can have, from the fewest bits to the most.
std::vector<Bits> rungs_for(const Options& options) {
  std::vector<Bits> rungs{{8, 16}, {16, 16}};
  if (options.precision == Precision::W8A8) rungs.insert(rungs.begin(), {8, 8});
  return rungs;
}

using Chips = std::vector<Chip>;

/// A newer chip runs what is quantized for an older one, but not the other way round.
const Chip& oldest_of(const Chips& chips) {
  return *std::ranges::min_element(chips, {}, &Chip::architecture);
}

/// How many leading layers may run in fp16. Only leading layers can, because ONNX Runtime quantizes
/// a float convolution that lies between quantized layers.
Index most_layers_in_float(const Roles& roles, const Grids& grids, const Chips& chips) {
  // With a larger share of its layers in float, a model would hardly be quantized.
  constexpr Index kLayersForEachInFloat = 4;
  if (std::ranges::any_of(chips, [](const Chip& chip) { return chip.lacks(kFp16); })) return 0;
  Index most = std::ssize(roles.layers) / kLayersForEachInFloat;
  for (Index index = 0; index < std::ssize(roles.graph.nodes); ++index) {
    const Node& node = roles.graph.nodes[index];
    const auto overflows = [&](TensorId id) { return roles.is_real(id) && !grids.fits_fp16(id); };
    if (std::ranges::any_of(node.inputs, overflows) || std::ranges::any_of(node.outputs, overflows))
      most = std::min(most, roles.layer_of_node[index]);
  }
  return most;
}

}  // namespace

SnrGoal snr_goal(std::optional<double> floor_db, Precision precision, bool is_audio) {
  if (floor_db && !std::isfinite(*floor_db))
    throw InputError("--min-snr must be a number of decibels, such as 30");
  if (floor_db) return {*floor_db, *floor_db + kMarginDb};
  // A few layers make most of the noise in a vocoder, so aiming above the floor costs little.
  if (is_audio && precision == Precision::W8A16) return {.floor_db = 25, .aim_db = 35};
  // The noise of activations stays the same when the signal fades, so silence can lose 20 dB more
  // than the samples show. A recogniser then makes up letters.
  constexpr double kRoomForSilenceDb = 20;
  constexpr double kFloorDb = 20;
  return {.floor_db = kFloorDb,
          .aim_db = kFloorDb + kMarginDb,
          .activations_db = precision == Precision::W8A16 ? kFloorDb + kRoomForSilenceDb : 0};
}

struct Quantizer::State {
  State(Prepared prepared, const Options& given, SampleRunner runner, const Chips& chips)
      : options{.progress = given.progress},
        samples(std::move(runner)),
        rungs(rungs_for(given)),
        roles(std::move(prepared.roles)),
        architecture(oldest_of(chips).architecture),
        calibration(calibrate(roles, prepared.masked, samples, architecture, options)),
        most_in_float(most_layers_in_float(roles, calibration.grids, chips)),
        rung_of(roles.layers.size()) {
    widen_gains();
    least_noise = least_noise_with(0);
    write();
    measure_layers();
  }

  [[nodiscard]] std::shared_ptr<const Graph> written(const std::vector<Bits>& bits,
                                                     BiasesFor biases = BiasesFor::Cpu) const {
    return std::make_shared<const Graph>(write_qdq(roles, calibration, bits, architecture, biases));
  }

  /// Gives norms 16-bit gains. A norm's gains share one scale, which leaves small gains few steps,
  /// and with 16-bit activations, 16-bit gains take no more time.
  void widen_gains() {
    for (std::size_t layer = 0; layer < rung_of.size(); ++layer) {
      const Index node = roles.layers[layer];
      if (rungs[0].activations == 16 && roles.of_node[node] == Role::Norms &&
          takes_16_bit_weights(roles.graph, roles.graph.nodes[node], architecture)) {
        rung_of[layer] = std::ssize(rungs) - 1;
      }
    }
  }

  [[nodiscard]] Bits bits_of(Index layer) const {
    return layer < in_float ? Bits() : rungs[rung_of[layer]];
  }

  /// The noise with this many leading layers in float, and the most bits in every other layer.
  [[nodiscard]] double least_noise_with(Index layers_in_float) const {
    std::vector bits(rung_of.size(), rungs.back());
    std::fill_n(bits.begin(), layers_in_float, Bits());
    return noise_of(samples.snr_db(written(bits), kEveryRun));
  }

  /// No upgrade removes the noise of 16-bit activations. If that noise takes over half of what
  /// `wanted_db` allows, leaves the fewest leading layers in float that bring it down. A front end
  /// on raw audio often needs fp16's relative precision for the quiet passages.
  bool leave_in_float(double wanted_db) {
    constexpr double kWithinOneDb = 1.26;
    const double allowed = noise_of(wanted_db) / 2;
    if (least_noise <= allowed || in_float == most_in_float) return false;
    double reached = least_noise_with(most_in_float);
    if (reached > least_noise / 2) return false;
    const double target = std::max(allowed, reached * kWithinOneDb);
    Index too_few = in_float;
    for (in_float = most_in_float; in_float - too_few > 1;) {
      const Index middle = (too_few + in_float) / 2;
      const double own = least_noise_with(middle);
      (own > target ? too_few : in_float) = middle;
      if (own <= target) reached = own;
    }
    least_noise = reached;
    std::fill_n(rung_of.begin(), in_float, std::ssize(rungs) - 1);
    write();
    return true;
  }

  void write() {
    std::vector<Bits> bits;
    bits.reserve(rung_of.size());
    for (Index layer = 0; layer < std::ssize(rung_of); ++layer) bits.push_back(bits_of(layer));
    result = written(bits, BiasesFor::Chip);
    noise = noise_of(samples.snr_db(written(bits), kEveryRun));
  }

  /// Estimates the noise that each upgrade would remove, as the output noise when only that layer's
  /// weights, or only its activations, are quantized.
  void measure_layers() {
    // The noise of 16-bit activations seldom matters, and measuring it doubles the time.
    constexpr double kShareThatMatters = 0.25;
    const std::size_t count = roles.layers.size();
    std::vector<double> work(count);
    Index all_macs = 1;
    for (Index index = 0; index < std::ssize(roles.graph.nodes); ++index) {
      work[roles.layer_of_node[index]] += work_of_node(roles, index);
      all_macs += macs(roles.graph, roles.graph.nodes[index]);
    }
    for (std::size_t layer = 0; layer < count; ++layer) {
      announce(options, "Measuring what rounding costs: layer " + std::to_string(layer + 1) +
                            " of " + std::to_string(count));
      double& all = noise_of_layer.emplace_back();
      const auto noise_alone = [&](Bits own) {
        std::vector<Bits> bits(count);
        bits[layer] = own;
        const double alone =
            noise_of(samples.snr_db(written(bits), ceil_div(kMacsToMeasure, all_macs)));
        all += alone;
        return alone;
      };
      std::vector<Upgrade>& ladder = ladders.emplace_back();
      if (rungs[0].activations == 8) {
        ladder.push_back({noise_alone({0, 8}), work[layer] / 2});
      } else if (least_noise > kShareThatMatters * noise) {
        noise_alone({0, 16});
      }
      if (rungs[rung_of[layer]].weights == 16) {
        ladder.emplace_back();
      } else {
        ladder.push_back({noise_alone({8, 0}), work_of_node(roles, roles.layers[layer])});
      }
    }
  }

  /// Gives layers more bits to approach `wanted_noise`. Returns false if no layer can have more.
  bool upgrade_towards(double wanted_noise) {
    std::vector<std::vector<Upgrade>> open;
    double removable = 0;
    for (std::size_t layer = 0; layer < ladders.size(); ++layer) {
      open.emplace_back(ladders[layer].begin() + rung_of[layer], ladders[layer].end());
      for (const Upgrade& upgrade : open.back()) removable += upgrade.noise;
    }
    // Each layer's noise was measured on fewer runs than `noise`, so only the layers' relative
    // shares are used.
    const double needed = wanted_noise > least_noise
                              ? removable * (noise - wanted_noise) / (noise - least_noise)
                              : HUGE_VAL;
    const std::vector<Index> steps = cheapest_upgrades(open, needed);
    if (std::ranges::max(steps) == 0) return false;
    std::ranges::transform(rung_of, steps, rung_of.begin(), std::plus());
    write();
    return true;
  }

  bool reach(double wanted_db) {
    announce(options, "Choosing the layers that get more bits");
    bool has_changed = false;
    while (noise > noise_of(wanted_db) && upgrade_towards(noise_of(wanted_db))) has_changed = true;
    return has_changed;
  }

  const Options options;
  const SampleRunner samples;
  const std::vector<Bits> rungs;
  const Roles roles;
  const std::int32_t architecture;
  const Calibration calibration;
  const Index most_in_float;
  Index in_float = 0;  ///< The number of leading layers that are not quantized.
  std::vector<std::vector<Upgrade>> ladders;
  std::vector<double> noise_of_layer;
  std::vector<Index> rung_of;
  std::shared_ptr<const Graph> result;
  double noise = 0;        ///< With the bits of `result`, as a share of the outputs' power.
  double least_noise = 0;  ///< With the most bits in every layer.
};

Quantizer::Quantizer(Graph graph, const Options& options, SampleRunner samples,
                     const std::vector<std::string>& other_socs) {
  if (samples.calibrating_runs < 1) throw InputError("quantizing needs real samples");
  Chips chips{find_chip(options.soc)};
  for (const std::string& soc : other_socs) chips.push_back(find_chip(soc));
  if (options.precision == Precision::Float16) throw InputError("quantize to w8a16 or w8a8");
  Prepared prepared = read_for_quantizing(std::move(graph), options, samples);
  state_ = std::make_unique<State>(std::move(prepared), options, std::move(samples), chips);
}

Quantizer::~Quantizer() = default;

void Quantizer::aim_for(const SnrGoal& goal) {
  state_->leave_in_float(std::max(goal.floor_db + kMarginDb, goal.activations_db));
  // Stop 1 dB short of the best SNR, since the last decibel takes more upgrades than all the rest.
  const double worthwhile_db = snr_of(state_->least_noise) - 1;
  state_->reach(std::max(goal.floor_db, std::min(goal.aim_db, worthwhile_db)));
}

bool Quantizer::make_up(double missing_db, std::int32_t attempt) {
  // An attempt can take minutes, and can gain less than planned because some noise survives every
  // upgrade. Each retry therefore aims higher, and the last takes every upgrade.
  constexpr std::int32_t kAttemptsBeforeAll = 2;
  const double wanted_db = attempt >= kAttemptsBeforeAll
                               ? HUGE_VAL
                               : snr_of(state_->noise) + ((missing_db + kMarginDb) * (attempt + 1));
  const bool has_more_in_float = state_->leave_in_float(wanted_db);
  return state_->reach(wanted_db) || has_more_in_float;
}

std::shared_ptr<const Graph> Quantizer::graph() const { return state_->result; }

std::vector<QuantizedLayer> Quantizer::layers() const {
  const State& state = *state_;
  std::vector<QuantizedLayer> layers;
  for (std::size_t layer = 0; layer < state.ladders.size(); ++layer) {
    const Index node = state.roles.layers[layer];
    const Bits bits = state.bits_of(static_cast<Index>(layer));

    layers.push_back({source_layer(state.roles.graph.nodes[node].layer), bits.weights,
                      bits.activations, snr_of(state.noise_of_layer[layer]),
                      state.calibration.has_few_samples[node]});
  }
  std::ranges::stable_sort(layers, {}, &QuantizedLayer::snr_db);
  return layers;
}

std::vector<Refusal> Quantizer::refusals() const { return state_->roles.refusals; }

}  // namespace wavefold
