#include "respell/speller.h"

#include <algorithm>
#include <cmath>

#include "graph/ops.h"
#include "htp/faults.h"
#include "htp/remedies.h"

namespace wavefold {
namespace {

Shape broadcast(const Builder& builder, const std::vector<TensorId>& operands) {
  Shape result;
  for (const TensorId id : operands) {
    if (id == kNoTensor) continue;
    const Shape own = builder.shape(id);
    if (own.size() > result.size()) result.insert(result.begin(), own.size() - result.size(), 1);
    std::transform(own.rbegin(), own.rend(), result.rbegin(), result.rbegin(),
                   [](Index a, Index b) { return std::max(a, b); });
  }
  return result;
}

Attributes attributes_of(const std::vector<Slide>& slides, Index groups) {
  const auto each = [&](Index Slide::* member) {
    Shape values;
    for (const Slide& slide : slides) values.push_back(slide.*member);
    return values;
  };
  Shape pads = each(&Slide::pad_before);
  std::ranges::copy(each(&Slide::pad_after), std::back_inserter(pads));
  return {{"kernel_shape", each(&Slide::kernel)},
          {"strides", each(&Slide::stride)},
          {"dilations", each(&Slide::dilation)},
          {"pads", pads},
          {"group", groups}};
}

std::vector<TensorId> present(std::vector<TensorId> ids) {
  while (ids.back() == kNoTensor) ids.pop_back();
  return ids;
}

}  // namespace

std::vector<Group> groups_in(Partition& partition, const std::vector<bool>& is_member) {
  std::map<Index, Group> by_first;
  for (std::int32_t node = 0; node < std::ssize(is_member); ++node) {
    if (is_member[node]) by_first[partition.find(node)].push_back(node);
  }
  std::vector<Group> groups;
  groups.reserve(by_first.size());
  for (auto& [first, group] : by_first) groups.push_back(std::move(group));
  return groups;
}

Speller::Speller(Graph& scratch, const Graph& own_source, const std::set<std::string>& left_alone,
                 Precision own_precision)
    : Builder(scratch, marked_names(scratch)),
      source(own_source),
      links(own_source),
      precision(own_precision),
      scratch_(scratch),
      left_alone_(left_alone) {
  avoid_faults(*this, precision);
  for (const Node& each : source.nodes) follow(each);
}

bool Speller::may_change(const Node& candidate) const {
  const auto is_fixed = [&](TensorId id) { return id == kNoTensor || source.tensors[id].shape; };
  const auto is_filled = [&](TensorId id) {
    return id == kNoTensor || (is_fixed(id) && element_count(shape(id)) > 0);
  };
  return candidate.domain.empty() && candidate.captures.empty() &&
         input_at(candidate, 0) != kNoTensor && !is_constant(source, candidate) &&
         (candidate.outputs[0] != kNoTensor || op_of(candidate).family == Family::Recurrent) &&
         is_filled(candidate.inputs[0]) && std::ranges::all_of(candidate.inputs, is_fixed) &&
         std::ranges::all_of(candidate.outputs, is_filled) &&
         !left_alone_.contains(candidate.layer);
}

bool Speller::is_read(const Node& candidate) const {
  return std::ranges::any_of(candidate.outputs, [&](TensorId id) {
    return id != kNoTensor && (links.is_output[id] || !links.readers[id].empty());
  });
}

void Speller::begin(const Group& group, Index own_variant) {
  start_afresh();
  scratch_.nodes.clear();
  group_ = group;
  variant_ = own_variant;
  covered_ = {group.begin(), group.end()};
  given_.clear();
  first_tensor_ = scratch_.tensors.size();
  set_layer(node().layer);
}

bool Speller::finish(Site& site) {
  if (given_.empty()) return false;
  for (const auto& [value, original] : given_) {
    if (type(value) != type(original)) return false;
    site.outputs.push_back(original);
  }
  Graph written{.tensors = std::move(scratch_.tensors),
                .nodes = std::move(scratch_.nodes),
                .outputs = site.outputs};
  for (Node& each : written.nodes) {
    for (auto* ids : {&each.inputs, &each.outputs}) {
      for (TensorId& id : *ids) {
        if (const auto found = given_.find(id); found != given_.end()) id = found->second;
      }
    }
  }
  remove_dead_nodes(written);
  scratch_.tensors = std::move(written.tensors);
  site.replacement = std::move(written.nodes);
  site.layer = node().layer;
  for (const std::int32_t index : covered_) site.originals.push_back(source.nodes[index]);
  return true;
}

Index Speller::axis_of(TensorId x, Index axis) const {
  return first_integers(rank(x)).at(positive_axis(axis, rank(x)));
}

bool Speller::is_plain_float(TensorId id) const {
  return id != kNoTensor && is_float(type(id)) && !quantization(id);
}

std::optional<std::vector<float>> Speller::floats_of(TensorId id) const {
  if (!is_plain_float(id) || !is_plain_constant(id)) return std::nullopt;
  return values(id);
}

bool Speller::is_number(TensorId id, double value) const {
  // An exporter may have rounded the number to the tensor's type.
  const bool is_half = id != kNoTensor && type(id) == ElementType::Float16;
  const double tolerance = std::abs(value) * (is_half ? 4e-4 : 1e-6);
  return id != kNoTensor && element_count(shape(id)) == 1 && floats_of(id) &&
         std::abs(values(id)[0] - value) <= tolerance;
}

const Node* Speller::writer_of(TensorId id, std::initializer_list<std::string_view> ops) const {
  if (id == kNoTensor || id >= std::ssize(links.producer) || links.producer[id] < 0) return nullptr;
  const Node& writer = source.nodes[links.producer[id]];
  return std::ranges::count(ops, writer.op) > 0 && may_change(writer) ? &writer : nullptr;
}

const Node* Speller::cover(TensorId id, std::initializer_list<std::string_view> ops) {
  const Node* writer = writer_of(id, ops);
  if (writer != nullptr) cover(*writer);
  return writer;
}

TensorId Speller::ahead_of_reshapes(TensorId id) {
  while (const Node* writer = cover(id, {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Identity"}))
    id = writer->inputs[0];
  return id;
}

bool Speller::is_read_outside(TensorId id) const {
  return id != kNoTensor &&
         (links.is_output[id] || std::ranges::any_of(links.readers[id], [&](std::int32_t reader) {
            return !std::ranges::binary_search(group_, reader);
          }));
}

void Speller::give(TensorId original, TensorId value) {
  value = reshape(value, shape(original));
  // The tensor is about to take the original's name, so a node of this site must write it.
  while (std::cmp_less(value, first_tensor_) || scratch_.tensors[value].data ||
         given_.contains(value))
    value = emit({.op = "Identity", .inputs = {value}}, type(value), shape(value));
  given_[value] = original;
}

bool Speller::give(TensorId value) {
  give(node().outputs.at(0), value);
  return true;
}

bool Speller::give_all(Node written) {
  for (const TensorId id : node().outputs) {
    written.outputs.push_back(id == kNoTensor ? id : tensor(written.op, type(id), shape(id)));
    if (id == kNoTensor) continue;
    written.name = scratch_.tensors.back().name;
    given_[written.outputs.back()] = id;
  }
  written.inputs = present(std::move(written.inputs));
  written.layer = layer();
  scratch_.nodes.push_back(std::move(written));
  return true;
}

TensorId Speller::floats(std::vector<float> values, const Shape& sizes, TensorId like) {
  return constant(float_weights(std::move(values), sizes), type(like));
}

TensorId Speller::number(double value, TensorId like) {
  return floats({static_cast<float>(value)}, {}, like);
}

TensorId Speller::integer(Index value, TensorId like) {
  const ElementType own = type(like);
  return constant(own == ElementType::Int64
                      ? make_weights(own, std::vector{value}, {})
                      : make_weights(own, std::vector{static_cast<std::int32_t>(value)}, {}),
                  own);
}

TensorId Speller::apply(const std::string& op, const std::vector<TensorId>& operands,
                        Attributes attributes) {
  return compute({.op = op, .inputs = operands, .attributes = std::move(attributes)},
                 broadcast(*this, operands));
}

TensorId Speller::apply_like(const Node& model, std::vector<TensorId> operands, Shape sizes) {
  return compute({.op = model.op,
                  .domain = model.domain,
                  .inputs = present(std::move(operands)),
                  .attributes = model.attributes},
                 std::move(sizes));
}

TensorId Speller::matmul(TensorId left, TensorId right) {
  return compute({.op = "MatMul", .inputs = {left, right}},
                 with_size(shape(left), rank(left) - 1, shape(right).back()));
}

TensorId Speller::gather(TensorId x, const Shape& indices, Index axis) {
  return compute({.op = "Gather", .inputs = {x, integers(indices)}, .attributes = {{"axis", axis}}},
                 with_size(shape(x), axis, std::ssize(indices)), quantization(x));
}

TensorId Speller::extend(TensorId x, Index axis, Padding amounts) {
  const auto [before, after] = amounts;
  x = slice(x, axis, std::max<Index>(-before, 0), size(x, axis) + std::min<Index>(after, 0));
  const Padding added{std::max<Index>(before, 0), std::max<Index>(after, 0)};
  const bool may_stay_stale =
      rank(x) >= 3 && rank(x) <= 4 && axis + 1 == rank(x) && is_unaligned(offsets().along(x, axis));
  return may_stay_stale ? padded_twice(*this, x, axis, added.first, added.second, kNoTensor)
                        : pad(x, axis, added.first, added.second);
}

TensorId Speller::reversed(TensorId x, Index axis) {
  const Index count = size(x, axis);
  return count == 1 ? x : gather(x, Run{count - 1, count, -1}.indices(), axis);
}

TensorId Speller::convolve(TensorId x, TensorId weights, TensorId bias,
                           const std::vector<Slide>& slides, const Shape& sizes) {
  std::vector<Slide> own = slides;
  Shape result{size(x, 0), size(weights, 0)};
  for (Index axis = 0; axis < std::ssize(own); ++axis) {
    Slide& slide = own[axis];
    const Index after = ((sizes.at(axis) - 1) * slide.stride) + slide.extent() - slide.pad_before -
                        shape(x).at(axis + 2);
    // The compiler miscomputes padding that is longer than the kernel reaches.
    const Padding inside{std::clamp<Index>(slide.pad_before, 0, slide.extent() - 1),
                         std::clamp<Index>(after, 0, slide.extent() - 1)};
    const bool skips_end = after < 0 && after > -slide.stride;
    x = extend(x, axis + 2,
               {slide.pad_before - inside.first, skips_end ? 0 : after - inside.second});
    std::tie(slide.pad_before, slide.pad_after) = inside;
    result.push_back(sizes[axis]);
  }
  return compute({.op = "Conv",
                  .inputs = present({x, weights, bias}),
                  .attributes = attributes_of(own, size(x, 1) / size(weights, 1))},
                 result);
}

TensorId Speller::convolve_transposed(TensorId x, TensorId weights, TensorId bias,
                                      const std::vector<Slide>& slides, const Shape& sizes,
                                      Index groups) {
  std::vector<Slide> own = slides;
  Shape result{size(x, 0), size(weights, 1) * groups};
  for (Index axis = 0; axis < std::ssize(own); ++axis) {
    Slide& slide = own[axis];
    const auto surplus = [&] {
      return ((shape(x).at(axis + 2) - 1) * slide.stride) + slide.extent() - slide.pad_before -
             sizes.at(axis);
    };
    if (surplus() < 0) x = extend(x, axis + 2, {0, ceil_div(-surplus(), slide.stride)});
    slide.pad_after = surplus();
    result.push_back(sizes[axis]);
  }
  return compute({.op = "ConvTranspose",
                  .inputs = present({x, weights, bias}),
                  .attributes = attributes_of(own, groups)},
                 result);
}

}  // namespace wavefold
