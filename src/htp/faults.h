// Legal graphs that QAIRT 2.51 gets wrong. Each fault is one row of the table in faults.cpp, with
// a case in tests/python/core/test_compiler_faults.py.
#pragma once

#include "htp/remedies.h"

namespace wavefold {

enum class Harm : std::uint8_t { WrongResults, Imprecise, NoCompile };

/// What a detector may read around a node. The node's own outputs may not exist yet.
struct Surroundings {
  const Graph& graph;
  Producer producer;
  const SliceOffsets& offsets;
  Precision precision;
};

struct Fault {
  std::string_view kind;
  Harm harm;
  std::string_view what;    ///< Completes "Qualcomm's compiler ...".
  std::string_view remedy;  ///< What wavefold writes instead.
  bool (*shows_in)(const Surroundings&, const Node&);
  /// Changes the node's inputs so that the fault is not triggered. Null if only another layout or
  /// another spelling avoids the fault; the lowering then chooses one with the predicates in
  /// remedies.h.
  void (*avoid)(Builder&, const Surroundings&, Node&) = nullptr;
  /// No layout avoids the fault, so it does not count against a plan.
  bool is_in_every_layout = false;
};

std::span<const Fault> all_faults();

struct FoundFault {
  const Fault* fault;
  std::int32_t node;
};

/// The faults that a graph triggers. The graph must be validated, with its quantization annotated.
std::vector<FoundFault> find_faults(const Graph& graph, Precision precision);

/// Like `find_faults`, but only the faults that give wrong results.
std::vector<FoundFault> find_miscomputed(const Graph& graph, Precision precision);

/// Makes the builder check every op that it writes against the table of faults, so that no rewrite
/// can overlook a fault.
void avoid_faults(Builder& builder, Precision precision);

}  // namespace wavefold
