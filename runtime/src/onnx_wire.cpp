#include "onnx_wire.h"

#include "tensors.h"

namespace wavefold::runtime {
namespace {

using Number = std::uint64_t;

// The numbers of fields in onnx.proto.
constexpr Number kModelIrVersion = 1, kModelGraph = 7, kModelOpset = 8, kOpsetVersion = 2;
constexpr Number kGraphNode = 1, kGraphName = 2, kGraphInitializer = 5;
constexpr Number kGraphInput = 11, kGraphOutput = 12;
constexpr Number kNodeInput = 1, kNodeOutput = 2, kNodeOp = 4, kNodeAttribute = 5;
constexpr Number kAttributeName = 1, kAttributeInt = 3, kAttributeText = 4;
constexpr Number kTensorExternalData = 13, kEntryKey = 1, kEntryValue = 2;
constexpr Number kValueName = 1, kValueType = 2, kTypeOfTensor = 1, kElementType = 1, kShape = 2;
constexpr Number kShapeAxis = 1, kAxisSize = 1;
// Protobuf's wire types.
constexpr Number kVarint = 0, kEightBytes = 1, kSized = 2, kFourBytes = 5;

struct WireField {
  Number number = 0;
  Number value = 0;
  std::string_view content;
  std::string_view whole;
};

std::optional<Number> take_varint(std::string_view& rest) {
  Number value = 0;
  for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= Number{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

/// Removes the next field from `rest` and returns it. Returns nothing at the end of the message, or
/// if the bytes are malformed.
std::optional<WireField> take_field(std::string_view& rest) {
  const std::string_view start = rest;
  const Number tag = take_varint(rest).value_or(0);
  const Number type = tag & 7U;
  std::optional<Number> value;
  if (type == kVarint || type == kSized) value = take_varint(rest);
  if (type == kEightBytes || type == kFourBytes) value = type == kEightBytes ? 8 : 4;
  if (tag == 0 || !value) return std::nullopt;
  const Number size = type == kVarint ? 0 : *value;
  if (size > rest.size()) return std::nullopt;
  const std::string_view content = rest.substr(0, size);
  rest.remove_prefix(size);
  return WireField{tag >> 3U, *value, content, start.substr(0, start.size() - rest.size())};
}

std::vector<std::string_view> all_of_field(std::string_view message, Number number) {
  std::vector<std::string_view> contents;
  while (const std::optional<WireField> field = take_field(message)) {
    if (field->number == number) contents.push_back(field->content);
  }
  return contents;
}

/// The last field with this number, since in protobuf the last one wins.
WireField field_of(std::string_view message, Number number) {
  WireField found;
  while (const std::optional<WireField> field = take_field(message)) {
    if (field->number == number) found = *field;
  }
  return found;
}

std::string varint(Number value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
  return bytes + static_cast<char>(value);
}

std::string encoded(Number number, Number value) { return varint(number << 3U) + varint(value); }

std::string encoded(Number number, std::string_view content) {
  return (varint((number << 3U) | kSized) + varint(content.size())).append(content);
}

/// The message, with `change` applied to each of its fields of that number.
template <class Change>
std::string with_changed(std::string_view message, Number number, const Change& change) {
  std::string result;
  while (const std::optional<WireField> field = take_field(message)) {
    if (field->number == number) {
      result += encoded(number, change(field->content));
    } else {
      result += field->whole;
    }
  }
  return result;
}

constexpr std::string_view kEmbedMode = "embed_mode";
constexpr std::string_view kContextBinary = "ep_cache_context";

/// The file that an EPContext node names, or nothing.
std::string_view binary_of(std::string_view node) {
  if (field_of(node, kNodeOp).content != "EPContext") return {};
  std::string_view binary;
  bool is_embedded = true;
  for (const std::string_view attribute : all_of_field(node, kNodeAttribute)) {
    const std::string_view name = field_of(attribute, kAttributeName).content;
    if (name == kEmbedMode) is_embedded = field_of(attribute, kAttributeInt).value != 0;
    if (name == kContextBinary) binary = field_of(attribute, kAttributeText).content;
  }
  return is_embedded ? std::string_view() : binary;
}

std::vector<std::string_view> in_graph(std::string_view model, Number number) {
  return all_of_field(field_of(model, kModelGraph).content, number);
}

std::string with_binary_inside(std::string_view node, const Reader& read) {
  const std::string binary(binary_of(node));
  if (binary.empty()) return std::string(node);
  // A field that is written again overrules the earlier one.
  return with_changed(node, kNodeAttribute, [&](std::string_view attribute) {
    const std::string_view name = field_of(attribute, kAttributeName).content;
    std::string changed(attribute);
    if (name == kEmbedMode) changed += encoded(kAttributeInt, 1);
    if (name == kContextBinary) changed += encoded(kAttributeText, read(binary).bytes);
    return changed;
  });
}

}  // namespace

Names companions_of(std::string_view model) {
  Names names;
  const auto add = [&](std::string_view name) {
    if (!name.empty() && !contains(names, std::string(name))) names.emplace_back(name);
  };
  for (const std::string_view node : in_graph(model, kGraphNode)) add(binary_of(node));
  for (const std::string_view tensor : in_graph(model, kGraphInitializer)) {
    for (const std::string_view entry : all_of_field(tensor, kTensorExternalData)) {
      if (field_of(entry, kEntryKey).content == "location")
        add(field_of(entry, kEntryValue).content);
    }
  }
  return names;
}

bool has_outside_context(std::string_view model) {
  const std::vector<std::string_view> nodes = in_graph(model, kGraphNode);
  return std::any_of(nodes.begin(), nodes.end(),
                     [](std::string_view node) { return !binary_of(node).empty(); });
}

std::string with_contexts_inside(std::string_view model, const Reader& read) {
  return with_changed(model, kModelGraph, [&](std::string_view graph) {
    return with_changed(graph, kGraphNode,
                        [&](std::string_view node) { return with_binary_inside(node, read); });
  });
}

std::string probe_model() {
  const std::string axis = encoded(kShapeAxis, encoded(kAxisSize, 4));
  const std::string tensor =
      encoded(kElementType, static_cast<Number>(Type::kInt32)) + encoded(kShape, axis + axis);
  const std::string type = encoded(kValueType, encoded(kTypeOfTensor, tensor));
  const std::string node = encoded(kNodeInput, "x") + encoded(kNodeInput, "x") +
                           encoded(kNodeOutput, "y") + encoded(kNodeOp, "Add");
  const std::string graph = encoded(kGraphNode, node) + encoded(kGraphName, "probe") +
                            encoded(kGraphInput, encoded(kValueName, "x") + type) +
                            encoded(kGraphOutput, encoded(kValueName, "y") + type);
  return encoded(kModelIrVersion, 8) + encoded(kModelGraph, graph) +
         encoded(kModelOpset, encoded(kOpsetVersion, 13));
}

}  // namespace wavefold::runtime
