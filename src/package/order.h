// Puts the NPU's parts in an order, and gives the CPU the nodes between them.
#pragma once

#include <variant>

#include "padded/parts.h"
#include "stream/network.h"

namespace wavefold {

using NpuPart = std::variant<Network, PaddedPart>;

const Group& nodes_of(const NpuPart& part);
std::vector<TensorId> outputs_of(const NpuPart& part);

struct CpuNodes {
  std::vector<std::int32_t> nodes;
  std::vector<TensorId> inputs;
  std::vector<TensorId> outputs;
};

struct Order {
  std::vector<NpuPart> npu_parts;
  /// One CPU part ahead of each NPU part, and one after the last. A CPU part with no outputs has
  /// nothing to do.
  std::vector<CpuNodes> cpu_parts;
  Marks measures_input;  ///< The Shape nodes that read an input in place of their own operand.
};

/// Orders the parts, working back from the outputs. Each node goes to the first part that needs it,
/// so that no node runs twice. If a tensor is needed outside an NPU part that does not output it,
/// returns that tensor instead.
std::variant<Order, TensorId> in_order(const OpenModel& model, std::vector<NpuPart> parts);

}  // namespace wavefold
