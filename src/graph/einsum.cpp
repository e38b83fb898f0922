#include "graph/einsum.h"

#include <algorithm>
#include <cctype>

namespace wavefold {

std::vector<std::string> einsum_letters(const Node& node) {
  auto equation = attribute<std::string>(node, "equation", "");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  if (!is_op(node, "Einsum") || arrow == std::string::npos) return {};
  std::vector<std::string> terms(1);
  for (const char letter : equation.replace(arrow, 2, ",")) {
    if (letter == ',') {
      terms.emplace_back();
    } else if (std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
               std::ranges::count(terms.back(), letter) == 0) {
      terms.back() += letter;
    } else {
      return {};
    }
  }
  return terms.size() == node.inputs.size() + 1 ? terms : std::vector<std::string>();
}

}  // namespace wavefold
