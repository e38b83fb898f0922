// A region that can be written again for any stretch of time: as a stream, or as windows.
#pragma once

#include "stream/timing.h"

namespace wavefold {

/// One model, pinned at two lengths. What differs between the two depends on the length, although
/// each alone shows it as a constant. For a model of fixed length they are the same graph.
struct Pinned {
  Pinned(Graph one, Graph other, bool only_whole_hops);

  Graph first;
  Graph second;
  std::vector<bool> varies;  ///< For each tensor: whether its shape or its known value differs.
  bool whole_hops;  ///< Other lengths than those of whole hops may be padded otherwise.
};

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

/// `region` was read from `read`, which has the tensors of `model.first`, and `other` from the
/// model's second form. The nodes of `may_lie_beside` go with it, if its steps need them. Gives the
/// reason if the two forms do not follow one law.
std::variant<Network, std::string> network_of(const Pinned& model, const Graph& read, Region region,
                                              const Region& other,
                                              const std::vector<bool>& may_lie_beside);

/// The whole model as one network. Throws InputError, with the layer that cannot stream.
Network network_to_stream(const Pinned& model, Precision precision);

}  // namespace wavefold
