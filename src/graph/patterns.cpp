#include "graph/patterns.h"

#include <algorithm>

namespace wavefold {
namespace {

bool is_separator(char letter) { return letter == '/' || letter == '.'; }

/// Whether the pattern matches the name, or the name up to a separator.
bool covers(std::string_view pattern, std::string_view name) {
  // ends[i]: the pattern so far matches the name's first i letters.
  std::vector<bool> ends(name.size() + 1);
  ends[0] = true;
  for (const char letter : pattern) {
    std::vector<bool> next(ends.size());
    next[0] = letter == '*' && ends[0];
    for (std::size_t i = 1; i < next.size(); ++i) {
      next[i] = letter == '*' ? ends[i] || next[i - 1]
                              : ends[i - 1] && (letter == '?' || letter == name[i - 1]);
    }
    ends = std::move(next);
  }
  for (std::size_t i = 1; i < name.size(); ++i) {
    if (ends[i] && (is_separator(name[i]) || is_separator(pattern.back()))) return true;
  }
  return ends.back();
}

[[noreturn]] void refuse(const Graph& graph, const std::string& pattern) {
  const auto holds_it = [&](const Node& node) {
    return node.layer.find(pattern) != std::string::npos;
  };
  const auto near = std::ranges::find_if(graph.nodes, holds_it);
  throw InputError("--leave-alone '" + pattern + "' matches no layer; " +
                   (near == graph.nodes.end() || pattern.empty()
                        ? "`wavefold explain --json` lists their names"
                        : "did you mean '" + near->layer + "', or '*" + pattern + "*'?"));
}

}  // namespace

std::vector<bool> nodes_matching(const Graph& graph, const std::vector<std::string>& patterns) {
  std::vector<bool> matches(graph.nodes.size());
  for (const std::string& pattern : patterns) {
    const auto is_covered = [&](const std::string& layer) { return covers(pattern, layer); };
    bool is_used = false;
    for (std::size_t index = 0; index < matches.size(); ++index) {
      const Node& node = graph.nodes[index];
      if (is_covered(node.layer) || std::ranges::any_of(node.hidden_convs, is_covered))
        matches[index] = is_used = true;
    }
    if (!is_used) refuse(graph, pattern);
  }
  return matches;
}

}  // namespace wavefold
