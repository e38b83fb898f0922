// The provider takes an Einsum only in a few forms, each a plain MatMul.
#include "graph/einsum.h"

#include <algorithm>

#include "respell/rows.h"

namespace wavefold {
namespace {

using Sizes = std::map<char, Index>;

/// `x` with its axes in the order of `groups`, and each group merged into one axis.
TensorId arranged(Speller& speller, TensorId x, const std::string& letters,
                  const std::vector<std::string>& groups, const Sizes& sizes) {
  Shape order;
  Shape merged;
  for (const std::string& group : groups) {
    merged.push_back(1);
    for (const char letter : group) {
      order.push_back(static_cast<Index>(letters.find(letter)));
      merged.back() *= sizes.at(letter);
    }
  }
  return speller.reshape(std::ranges::is_sorted(order) ? x : speller.transpose(x, order), merged);
}

bool has(const std::string& letters, char letter) {
  return letters.find(letter) != std::string::npos;
}

}  // namespace

/// Handles a product of two operands with an explicit output, no ellipsis and no diagonal.
bool write_einsum_as_matmul(Speller& speller) {
  const std::vector<std::string> operands = einsum_letters(speller.node());
  if (operands.size() != 3 || !speller.is_plain_float(speller.input(0)) ||
      !speller.is_plain_float(speller.input(1))) {
    return false;
  }
  const std::string& result = operands[2];
  Sizes sizes;
  for (std::size_t side = 0; side < 2; ++side) {
    const Shape shape = speller.shape(speller.input(side));
    if (shape.size() != operands.at(side).size()) return false;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (sizes.try_emplace(operands.at(side)[axis], shape[axis]).first->second != shape[axis])
        return false;
    }
  }
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
  for (const char letter : operands[0])
    (has(result, letter) ? (has(operands[1], letter) ? batch : rows) : summed) += letter;
  for (const char letter : operands[1]) {
    if (!has(operands[0], letter)) columns += letter;
  }
  const std::string made = batch + rows + columns;
  if (!std::ranges::is_permutation(batch + summed + columns, operands[1]) ||
      !std::ranges::is_permutation(made, result))
    return false;
  const TensorId left =
      arranged(speller, speller.input(0), operands[0], {batch, rows, summed}, sizes);
  const TensorId right =
      arranged(speller, speller.input(1), operands[1], {batch, summed, columns}, sizes);
  Shape apart;
  for (const char letter : made) apart.push_back(sizes.at(letter));
  return speller.give(arranged(speller, speller.reshape(speller.matmul(left, right), apart), made,
                               {result}, sizes));
}

}  // namespace wavefold
