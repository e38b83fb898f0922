#include "lengths/print.h"

#include <algorithm>

namespace wavefold {
namespace {

std::string size_text(const Length& size) {
  if (const auto constant = size.constant()) return std::to_string(*constant);
  if (!size.is_known()) return "?";
  std::string text;
  for (const Index value : {1000, 1001, 100'000})
    text += (text.empty() ? "" : ", ") + std::to_string(size.at(value)) + " at " +
            std::to_string(value);
  return "(symbol " + std::to_string(size.symbol()) + ": " + text + ")";
}

}  // namespace

std::string to_string(const Graph& graph, const Lengths& lengths) {
  std::string text;
  for (std::size_t id = 0; id < graph.tensors.size(); ++id) {
    const auto& sizes = lengths.facts[id].sizes;
    if (!sizes || std::ranges::none_of(*sizes, &Length::varies)) continue;
    text += graph.tensors[id].name;
    for (const Length& size : *sizes) text += " " + size_text(size);
    text += '\n';
  }
  return text;
}

}  // namespace wavefold
