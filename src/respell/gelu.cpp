// x * (1 + erf(x / sqrt(2))) / 2, with its three factors in any order.
#include <algorithm>
#include <numbers>

#include "respell/rows.h"

namespace wavefold {
namespace {

/// The operand of an Add or a Mul whose other operand is this number. Otherwise kNoTensor.
TensorId beside_number(const Speller& speller, const Node* node, double number) {
  if (node == nullptr || node->inputs.size() != 2) return kNoTensor;
  if (node->op == "Div")
    return speller.is_number(node->inputs[1], 1 / number) ? node->inputs[0] : kNoTensor;
  if (speller.is_number(node->inputs[0], number)) return node->inputs[1];
  return speller.is_number(node->inputs[1], number) ? node->inputs[0] : kNoTensor;
}

/// The x of `1 + erf(x / sqrt(2))`, or kNoTensor.
TensorId gated_by(Speller& speller, TensorId gate) {
  const Node* erf = speller.cover(beside_number(speller, speller.cover(gate, {"Add"}), 1), {"Erf"});
  return erf == nullptr ? kNoTensor
                        : beside_number(speller, speller.cover(erf->inputs[0], {"Mul", "Div"}),
                                        1 / std::numbers::sqrt2);
}

}  // namespace

/// The variant says where the factor 1/2 is: on the product, or on its first or second operand.
bool write_gelu(Speller& speller) {
  const bool halves_product = speller.variant() == 0;
  const Node* product = halves_product
                            ? speller.cover(beside_number(speller, &speller.node(), 0.5), {"Mul"})
                            : &speller.node();
  if (product == nullptr || product->op != "Mul" || product->inputs.size() != 2) return false;
  std::vector<TensorId> factors = product->inputs;
  if (!halves_product) {
    TensorId& halved = factors[speller.variant() - 1];
    halved = beside_number(speller, speller.cover(halved, {"Mul", "Div"}), 0.5);
  }
  for (int side = 0; side < 2; ++side, std::ranges::reverse(factors)) {
    const TensorId x = factors[0];
    const Node* gate = speller.writer_of(factors[1], {"Add"});
    if (x == kNoTensor || speller.writer_of(beside_number(speller, gate, 1), {"Erf"}) == nullptr ||
        gated_by(speller, factors[1]) != x) {
      continue;
    }
    const std::string domain = speller.opset() < kOpsetWithGelu ? "com.microsoft" : "";
    return speller.give(
        speller.compute({.op = "Gelu", .domain = domain, .inputs = {x}}, speller.shape(x)));
  }
  return false;
}

}  // namespace wavefold
