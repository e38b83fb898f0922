// What the tests and the fitting of the cost model need.
#include "bindings.h"
#include "graph/quantization.h"
#include "graph/validate.h"
#include "htp/faults.h"
#include "htp/work.h"
#include "respell/table.h"
#include "search/forced.h"

namespace wavefold {

namespace nb = nanobind;
using namespace nb::literals;

void bind_testing(nb::module_& module) {
  nb::class_<Forced>(module, "Forced")
      .def_ro("graph", &Forced::graph)
      .def_ro("plan", &Forced::plan)
      .def_ro("refusals", &Forced::refusals)
      .def_ro("respelled", &Forced::respelled);
  module.def("force_random_plan", &force_random_plan, "graph"_a, "seed"_a, "plausible"_a,
             "precision"_a, "tries_every_row"_a = false);
  module.def("respelling_rows", [] {
    std::vector<std::pair<std::string_view, std::string_view>> rows;
    for (const auto round : {rows_for_stored_types(), rows_for_ops(), rows_for_chains()}) {
      for (const Row& row : round) rows.emplace_back(row.ops, row.what);
    }
    return rows;
  });
  module.def("fault_kinds", [] {
    std::vector<std::string_view> kinds;
    for (const Fault& fault : all_faults()) kinds.push_back(fault.kind);
    return kinds;
  });
  module.def(
      "find_faults",
      [](Graph graph) {
        prepare(graph);
        std::vector<std::pair<std::string_view, std::string>> found;
        for (const auto& [fault, node] : find_faults(graph, Precision::Float16))
          found.emplace_back(fault->kind, graph.nodes[node].name);
        return found;
      },
      "graph"_a, "The kind of each known fault of the compiler in the graph, with its node.");
  module.def(
      "with_placeholder_quantization",
      [](Graph graph, Precision precision) {
        prepare(graph);
        return with_placeholder_quantization(std::move(graph), precision);
      },
      "graph"_a, "precision"_a);
  module.def(
      "total_work",
      [](Graph graph, const Target& estimator, Precision precision) {
        prepare(graph);
        std::vector<double> total(kWorkKinds);
        for (const NodeWork& work : count_work(graph, estimator, precision)) {
          for (std::size_t kind = 0; kind < kWorkKinds; ++kind) total[kind] += work.amounts[kind];
        }
        return total;
      },
      "graph"_a, "estimator"_a, "precision"_a);
}

}  // namespace wavefold
