// The passes of `stream`.
#include "graph/print.h"
#include "lengths/print.h"
#include "lengths/trials.h"
#include "stream/fp16.h"
#include "stream/optimize_piece.h"
#include "stream/piece.h"
#include "stream/whole_network.h"

namespace wavefold {
namespace {

constexpr double kLongestStreamTrial = 2;
// The search's share of a time limit. The rest is for comparing with a window, and the last check.
constexpr double kShareForSearch = 0.9;

/// A model of fixed length also runs at other lengths if no layer has that length built in. Such a
/// model is read again with an open length, so that it is checked at several lengths.
void open_fixed_length(const OpenGraph& given, Precision precision, Network& network,
                       Trials& trials) {
  Shapes open_shapes;
  for (const Terminal& input : network.inputs) {
    const Tensor& tensor = given.graph.tensors[input.tensor];
    (open_shapes[tensor.name] = *tensor.shape)[input.time_axis] = -1;
  }
  const OpenModel opened(given.graph, open_shapes);
  try {
    network = network_to_stream(opened, precision);
    trials = trials_for(opened.graph, opened.lengths, kLongestStreamTrial);
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it stays as it was read.
  }
}

void require_fp16_range(const Network& network, const std::vector<Observation>& samples) {
  for (const Overflow& overflow : find_overflows(*network.source, network.region, samples)) {
    throw InputError("'" + short_name(overflow.refusal.layer) + "' would be wrong on the chip: " +
                     overflow.refusal.reason + "; scale the input down, or cut with --inputs");
  }
}

std::optional<double> window_time(const Network& network, Index hops, const StreamOptions& how,
                                  const Options& options) {
  if (network.is_recurrent() || options.compiler_use == CompilerUse::Nothing || !how.optimize ||
      (options.wants_to_stop && options.wants_to_stop()))
    return std::nullopt;
  announce(options, "Estimating a window, to compare");
  const Result window =
      how.optimize(window_piece(network, hops, false),
                   with_share_of_time(quick_options(options), 0.5), Scrutiny::None);
  return window.ranking ? window.ranking->after.microseconds : std::nullopt;
}

}  // namespace

Stream stream(const OpenGraph& model, const StreamOptions& how, const Options& options) {
  announce(options, "Making the stream");
  const OpenModel open(model.graph, model.open_shapes);
  dump(options, "derive lengths", [&] { return to_string(open.graph, open.lengths); });
  Network network = network_to_stream(open, options.precision);
  if (options.precision == Precision::Float16) {
    require_runnable_on(find_chip(options.soc), network);
    require_fp16_range(network, model.samples);
  }
  Stream result{.trials = trials_for(open.graph, open.lengths, kLongestStreamTrial)};
  if (!result.trials.has_open_length)
    open_fixed_length(model, options.precision, network, result.trials);

  network.will_be_quantized = options.precision != Precision::Float16;
  result.clock = network.described_clock();
  result.piece = stream_piece(network, how.step);
  result.delay = delay_of(network, result.piece);
  dump(options, "add state", [&] { return to_string(result.piece.graph); });
  if (how.laid_out) how.laid_out(result);

  result.piece.optimized = optimize_piece(
      how.optimize, result.piece, with_share_of_time(options, kShareForSearch), Scrutiny::Emulator);
  result.window_microseconds = window_time(network, result.piece.hops, how, options);
  return result;
}

}  // namespace wavefold
