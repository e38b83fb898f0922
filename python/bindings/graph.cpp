#include <nanobind/ndarray.h>

#include "bindings.h"
#include "graph/validate.h"

namespace wavefold {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using InputBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputBytes = nb::ndarray<nb::numpy, const std::uint8_t, nb::ndim<1>>;

TensorId add_tensor(Graph& graph, std::string name, std::uint8_t type, std::optional<Shape> shape,
                    const std::optional<InputBytes>& data) {
  Tensor tensor;
  tensor.name = std::move(name);
  tensor.type = static_cast<ElementType>(type);
  tensor.shape = std::move(shape);
  if (data) {
    const Bytes bytes{.owner = std::make_shared<InputBytes>(*data),
                      .view = std::as_bytes(std::span(data->data(), data->size()))};
    tensor.data = [bytes] { return Bytes(bytes); };
  }
  graph.tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(graph.tensors.size() - 1);
}

void add_node(Graph& graph, std::string op, std::vector<TensorId> inputs,
              std::vector<TensorId> outputs, std::string name, std::string layer,
              std::string domain, Attributes attributes, std::vector<TensorId> captures,
              std::vector<std::string> hidden_convs) {
  graph.nodes.push_back({.op = std::move(op),
                         .domain = std::move(domain),
                         .name = std::move(name),
                         .layer = std::move(layer),
                         .inputs = std::move(inputs),
                         .outputs = std::move(outputs),
                         .captures = std::move(captures),
                         .attributes = std::move(attributes),
                         .origin = static_cast<std::int32_t>(graph.nodes.size()),
                         .hidden_convs = std::move(hidden_convs)});
}

OutputBytes data_of(const Tensor& tensor) {
  if (!tensor.data) throw InputError("tensor '" + tensor.name + "' is not a constant");
  auto* bytes = new Bytes(tensor.data());
  const nb::capsule owner(bytes, [](void* held) noexcept { delete static_cast<Bytes*>(held); });
  return {bytes->view.data(), {bytes->view.size()}, owner};
}

}  // namespace

void bind_graph(nb::module_& module) {
  module.attr("NO_TENSOR") = kNoTensor;
  module.attr("MAX_NODES") = kMaxNodes;
  module.attr("MAX_TENSOR_ELEMENTS") = kMaxTensorElements;

  nb::class_<Tensor>(module, "Tensor")
      .def_ro("name", &Tensor::name)
      .def_prop_ro("type", [](const Tensor& tensor) { return static_cast<int>(tensor.type); })
      .def_ro("shape", &Tensor::shape)
      .def_prop_ro("is_constant", [](const Tensor& tensor) { return tensor.data != nullptr; })
      .def("data", &data_of, "The constant's raw bytes, computed on each call.");

  nb::class_<Node>(module, "Node")
      .def_ro("op", &Node::op)
      .def_ro("domain", &Node::domain)
      .def_ro("name", &Node::name)
      .def_ro("layer", &Node::layer)
      .def_ro("inputs", &Node::inputs)
      .def_ro("outputs", &Node::outputs)
      .def_ro("captures", &Node::captures)
      .def_ro("attributes", &Node::attributes)
      .def_ro("origin", &Node::origin);

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def_rw("opset", &Graph::opset)
      .def_rw("inputs", &Graph::inputs)
      .def_rw("outputs", &Graph::outputs)
      .def("add_tensor", &add_tensor, "name"_a, "type"_a, "shape"_a.none(), "data"_a = nb::none(),
           "Add a tensor and return its id. `data` is raw bytes, which are shared, not copied.")
      .def("add_node", &add_node, "op"_a, "inputs"_a, "outputs"_a, nb::kw_only(), "name"_a,
           "layer"_a, "domain"_a = "", "attributes"_a = Attributes(),
           "captures"_a = std::vector<TensorId>(), "hidden_convs"_a = std::vector<std::string>())
      .def(
          "tensors", [](const Graph& graph) { return graph.tensors; }, "A copy of every tensor.")
      .def(
          "nodes", [](const Graph& graph) { return graph.nodes; }, "A copy of every node.")
      .def("validate", &validate)
      .def(
          "structure",
          [](const Graph& graph) {
            validate_ids(graph);
            const std::string text = structure_of(graph);
            return nb::bytes(text.data(), text.size());
          },
          "A key that is equal for graphs that differ only in names and weights' values.");
}

}  // namespace wavefold
