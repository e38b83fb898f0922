// A region that can be written again for any stretch of time: as a stream, or as windows.
#pragma once

#include "stream/pinned.h"
#include "stream/timing.h"

namespace wavefold {

/// A tensor through which a signal enters or leaves.
struct Terminal {
  SignalId signal = -1;
  TensorId tensor = kNoTensor;
  Index time_axis = 0;
  bool channels_last = false;
};

struct Network {
  std::shared_ptr<const Graph> source;
  Region region;
  Timing timing;
  std::vector<Terminal> inputs;
  std::vector<Terminal> outputs;
  /// The source's nodes that compute what the steps read whole, such as gains from a style vector.
  Graph beside;

  [[nodiscard]] const Terminal& clock() const;
  [[nodiscard]] bool has_norm_over_time() const;
  [[nodiscard]] bool is_recurrent() const;
};

/// Why the step cannot run on a signal whose ends are known only at run time. Empty if it can.
std::string why_not_at_any_length(const Region& region, const Step& step);

/// `regions` has one for each of the model's forms. The first was read from `read`, which has that
/// form's tensors. The nodes of `may_lie_beside` go with it, if its steps need them. Gives the
/// reason if the forms do not follow one law.
std::variant<Network, std::string> network_of(const Pinned& model, const Graph& read,
                                              std::vector<Region> regions,
                                              const std::vector<bool>& may_lie_beside);

/// The whole model as one network. Throws InputError, with the layer that cannot stream.
Network network_to_stream(const Pinned& model, Precision precision);

}  // namespace wavefold
