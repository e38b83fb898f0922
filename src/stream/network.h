// A region that can be written again for any stretch of time: as a stream, or as windows.
#pragma once

#include "lengths/open_model.h"
#include "stream/timing.h"

namespace wavefold {

/// A tensor through which a signal enters or leaves.
struct Terminal {
  SignalId signal = -1;
  TensorId tensor = kNoTensor;
  Index time_axis = 0;
  bool channels_last = false;
  bool bins_last = false;
};

struct Network {
  std::shared_ptr<const Graph> source;
  Region region;
  Timing timing;
  std::vector<Terminal> inputs;
  std::vector<Terminal> outputs;
  /// The source's nodes that compute the steps' side inputs, such as gains from a style vector.
  Graph beside;
  /// The shortest clock length that the original may accept. It can be below Timing::shortest.
  Index shortest_taken = 1;
  /// Whether every input that the original accepts is proven to have the shape that its law gives.
  bool inputs_follow_laws = false;
  bool will_be_quantized = false;

  [[nodiscard]] const Terminal& clock() const;
  [[nodiscard]] bool has_norm_over_time() const;
  [[nodiscard]] bool is_recurrent() const;
  [[nodiscard]] Clock described_clock() const;
  /// The layer names of the network's convolutions.
  [[nodiscard]] std::vector<std::string> convs() const;
};

/// Why the step cannot run on a signal whose ends are known only at run time. Empty if it can.
std::string why_not_at_any_length(const Region& region, const Step& step);

/// What a network replaces: a part of a model, a whole model at every length, or a whole model only
/// at lengths that differ by whole hops from the length that was read.
enum class Extent : std::uint8_t { Stretch, WholeModel, WholeModelInHops };

/// Makes a network of `region`, which was found in `read`, a graph with the model's tensors. The
/// nodes in `may_lie_beside` join the network if its steps need them. Returns a reason instead if
/// the region cannot run as a network along the open axis.
std::variant<Network, std::string> network_of(const OpenModel& model, const Graph& read,
                                              Region region,
                                              const std::vector<bool>& may_lie_beside,
                                              Extent extent = Extent::Stretch);

}  // namespace wavefold
