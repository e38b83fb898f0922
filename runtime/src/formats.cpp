#include "formats.h"

#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <utility>

#include "tensors.h"
#include "text.h"

namespace wavefold::runtime {
namespace {

// nlohmann-json parses and destroys a document without recursion, but copies a document
// recursively. A document is therefore never copied, so that no depth of nesting can overflow the
// stack.
using Json = nlohmann::json;

constexpr Index kManifestVersion = 2;
constexpr Index kStreamVersion = 1;
// These limits are far beyond any real model, and small enough that their products cannot overflow.
constexpr Index kMostSamples = Index{1} << 26;
constexpr Index kMostPerHop = Index{1} << 20;
constexpr Index kMostElements = Index{1} << 29;
constexpr Index kMostAxes = 32;
constexpr Index kLargestWhole = Index{1} << 53;

/// A JSON value together with its path in the document, for error messages.
class Field {
 public:
  Field(const Json& json, const char* document, std::string path = {})
      : json_(&json), document_(document), path_(std::move(path)) {}

  void require(bool holds, const std::string& complaint) const {
    if (holds) return;
    throw InputError(std::string(document_) + " is damaged: " + (path_.empty() ? "it" : path_) +
                     " " + complaint + "; make it again");
  }

  /// A missing member reads as null.
  Field operator[](const std::string& key) const {
    static const Json kNull;
    require(json_->is_object(), "must be an object");
    const auto found = json_->find(key);
    return {found == json_->end() ? kNull : *found, document_,
            path_.empty() ? key : path_ + "." + key};
  }

  explicit operator bool() const { return !json_->is_null(); }

  bool is_list() const { return json_->is_array(); }

  bool flag() const {
    require(json_->is_boolean(), "must be true or false");
    return json_->get<bool>();
  }

  Names keys() const {
    require(json_->is_object(), "must be an object");
    Names keys;
    for (const auto& item : json_->items()) keys.push_back(item.key());
    return keys;
  }

  std::vector<Field> list() const {
    require(json_->is_array(), "must be a list");
    std::vector<Field> items;
    items.reserve(json_->size());
    for (const Json& item : *json_) {
      items.emplace_back(item, document_, path_ + "[" + std::to_string(items.size()) + "]");
    }
    return items;
  }

  std::vector<Field> list(std::size_t size) const {
    require(list().size() == size, "must be a list of " + std::to_string(size));
    return list();
  }

  std::string text() const {
    std::string name = json_->is_string() ? json_->get<std::string>() : "";
    require(!name.empty(), "must be a name");
    return name;
  }

  Names names() const {
    Names names;
    for (const Field& item : list()) names.push_back(item.text());
    return names;
  }

  double number(Index least, Index most) const {
    const double value = json_->is_number() ? json_->get<double>() : std::nan("");
    require(value >= static_cast<double>(least) && value <= static_cast<double>(most),
            "must be a number from " + std::to_string(least) + " to " + std::to_string(most));
    return value;
  }

  Index whole(Index least, Index most = kMostSamples) const {
    const double value = number(least, most);
    require(value == std::floor(value), "must be a whole number");
    return static_cast<Index>(value);
  }

 private:
  const Json* json_;
  const char* document_;
  std::string path_;
};

Json read_document(std::string_view text, const char* document, Index newest) {
  Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const Field root(json, document);
  root.require(!json.is_discarded(), "is not JSON");
  const Index version = root["format_version"].whole(1, kLargestWhole);
  if (version > newest) {
    throw InputError(std::string(document) + " has format version " + std::to_string(version) +
                     ", and this runtime reads up to " + std::to_string(newest) +
                     "; upgrade wavefold");
  }
  return json;
}

Type read_type(const Field& field) {
  field.require(is_type(field.whole(0)), "must be ONNX's code for plain numbers or bool");
  return static_cast<Type>(field.whole(0));
}

void require_modest(const Field& field, const Shape& shape) {
  Index elements = 1;
  for (const Index size : shape) {
    elements *= std::max<Index>(size, 1);
    field.require(elements <= kMostElements, "is too large for a tensor");
  }
}

Shape read_shape(const Field& field) {
  Shape shape;
  for (const Field& size : field.list()) shape.push_back(size.whole(0));
  require_modest(field, shape);
  return shape;
}

Law read_law(const Field& field) {
  Law law;
  for (const Field& stage : field.list()) {
    const std::vector<Field> terms = stage.list(3);
    law.push_back({terms[0].whole(-kMostSamples), terms[1].whole(1), terms[2].whole(1)});
  }
  return law;
}

/// A law never decreases, so each tensor is largest in the longest piece.
std::vector<PaddedTensor> read_padded_tensors(const Field& field, Index longest) {
  std::vector<PaddedTensor> tensors;
  for (const Field& item : field.list()) {
    PaddedTensor tensor{item["name"].text(), read_type(item["type"])};
    for (const Field& size : item["shape"].list()) {
      if (size.is_list()) {
        const Law& law = tensor.laws[std::ssize(tensor.fixed)] = read_law(size);
        size.require(length_by(law, longest) <= kMostElements, "is too large for a tensor");
      }
      tensor.fixed.push_back(size.is_list() ? -1 : size.whole(0));
    }
    require_modest(item["shape"], tensor.shape_at(longest));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

Padding read_padding(const Field& field, Index longest) {
  Padding padding{.inputs = read_padded_tensors(field["inputs"], longest),
                  .masks = read_padded_tensors(field["masks"], longest),
                  .outputs = read_padded_tensors(field["outputs"], longest)};
  if (const Field clock = field["clock"]) {
    padding.clock = clock["name"].text();
    padding.axis = clock["axis"].whole(0, kMostAxes);
    padding.shortest = clock["shortest"].whole(0);
  }
  return padding;
}

Signal read_signal(const Field& field, Index hop, bool is_shaped) {
  Signal signal{field["name"].text(), field["axis"].whole(0, kMostAxes),
                field["per_hop"].whole(1, kMostPerHop), read_law(field["length"])};
  // A law that grows at another rate than its signal could ask for an endless number of steps.
  constexpr Index kHops = 4 * kMostSamples;
  const Index drift = length_by(signal.length, kHops * hop) - kHops * signal.per_hop;
  field["length"].require(std::abs(drift) <= kMostSamples, "must grow by per_hop in each hop");
  if (is_shaped) {
    signal.type = read_type(field["type"]);
    signal.shape = read_shape(field["shape"]);
    field["axis"].require(signal.axis < std::ssize(signal.shape), "must be an axis of the shape");
  }
  return signal;
}

std::vector<Signal> read_signals(const Field& field, Index hop, bool are_shaped) {
  std::vector<Signal> signals;
  for (const Field& item : field.list()) {
    item.require(!contains(names_of(signals), item["name"].text()), "must have a name of its own");
    signals.push_back(read_signal(item, hop, are_shaped));
  }
  field.require(!signals.empty(), "must not be empty");
  return signals;
}

Timeline read_timeline(const Field& field, Step::Kind kind) {
  Timeline timeline;
  timeline.hop = field["hop"].whole(1, kMostPerHop);
  if (field["remainder"]) timeline.remainder = field["remainder"].whole(0, timeline.hop - 1);
  timeline.shortest = field["shortest"].whole(0);
  timeline.empty_below = field["empty_below"] ? field["empty_below"].whole(0) : timeline.shortest;
  timeline.inputs = read_signals(field["inputs"], timeline.hop, true);
  timeline.outputs = read_signals(field["outputs"], timeline.hop, kind == Step::Kind::kStream);
  const Names names = names_of(timeline.inputs);
  timeline.clock = std::find(names.begin(), names.end(), field["clock"].text()) - names.begin();
  field["clock"].require(timeline.clock < names.size(), "must be one of the inputs");
  return timeline;
}

Span read_span(const Field& begin, const Field& size) {
  return {begin.whole(-kMostSamples), size.whole(1)};
}

void read_spans(const Field& field, const Timeline& timeline, Step::Kind kind, Piece& piece) {
  const auto read = [&](const Signal& signal) {
    const std::vector<Field> terms = field[signal.name].list(2);
    return piece.spans[signal.name] = read_span(terms[0], terms[1]);
  };
  const bool streams = kind == Step::Kind::kStream;
  for (const Signal& signal : timeline.inputs) {
    if (!field[signal.name]) continue;
    const Span span = read(signal);
    require_modest(field[signal.name], with_size(signal.shape, signal.axis, span.size));
    field[signal.name].require(
        !streams || (span.begin == 0 && span.size == piece.hops * signal.per_hop),
        "must be one step, from 0");
  }
  for (const Signal& signal : timeline.outputs) {
    const Span span = read(signal);
    field[signal.name].require(
        !streams || (span.begin <= 0 && span.size == piece.hops * signal.per_hop),
        "must be one step, from 0 or before");
  }
}

Piece read_piece(const Field& field, const Timeline& timeline, Step::Kind kind) {
  Piece piece;
  piece.hops = field["hops"].whole(1, kMostSamples / timeline.hop);
  read_spans(field["spans"], timeline, kind, piece);
  if (const Field mask = field["mask"]) {
    piece.mask = mask["name"].text();
    piece.mask_span = read_span(mask["begin"], mask["size"]);
  }
  if (field["inside"]) {
    const std::vector<Field> ends = field["inside"].list(2);
    piece.inside = {ends[0].whole(-kMostSamples), ends[1].whole(-kMostSamples)};
  }
  if (kind == Step::Kind::kLengths) piece.longest = field["longest"].whole(0);
  if (kind != Step::Kind::kStream) return piece;
  for (const Field& state : field["state"].list()) {
    piece.state.push_back({state["input"].text(), state["output"].text(), read_type(state["type"]),
                           read_shape(state["shape"])});
  }
  return piece;
}

Port read_port(const Field& field) {
  Port port{field["name"].text(), read_type(field["type"])};
  if (!field["shape"]) return port;
  port.shape.emplace();
  for (const Field& size : field["shape"].list()) port.shape->push_back(size ? size.whole(0) : -1);
  return port;
}

Part read_part(const Field& field, const Manifest& manifest) {
  const auto file = [&](const Field& name) {
    name.require(manifest.files.contains(name.text()), "must be one of the files");
    return name.text();
  };
  const std::string device = field["device"].text();
  field["device"].require(device == "npu" || device == "cpu", "must be npu or cpu");
  const bool has_file = device == "cpu" || !manifest.is_slim;
  Part part{has_file ? file(field["file"]) : field["file"].text(), device == "npu",
            field["inputs"].names(), field["outputs"].names()};
  part.has_file = has_file;
  if (field["context"] || !has_file) part.context = file(field["context"]);
  if (const Field others = field["other_contexts"]) {
    for (const std::string& soc : others.keys()) part.other_contexts[soc] = file(others[soc]);
  }
  if (field["estimate_us"]) part.estimate_us = field["estimate_us"].number(0, kLargestWhole);
  return part;
}

/// The runtime does not use these fields, but the tools that check a package do.
void require_sound_notes(const Field& root) {
  constexpr Index kMostDecibels = 1000;
  if (root["other_socs"]) root["other_socs"].names();
  if (root["values"]) root["values"].keys();
  if (const Field rounding = root["rounding"]) {
    rounding["to"].text();
    rounding["least_snr_db"].number(-kMostDecibels, kMostDecibels);
  }
}

/// Reads the steps in order, and checks that each step reads only tensors that exist by then.
class StepReader {
 public:
  explicit StepReader(const Manifest& manifest)
      : parts_(&manifest.parts), made_(names_of(manifest.inputs)) {}

  void require_made(const Field& field, const Names& names) const {
    for (const std::string& name : names) {
      field.require(contains(made_, name), "needs " + in_quotes(name) + ", which nothing makes");
    }
  }

  Step read(const Field& field) {
    const Names kinds{"call", "windows", "lengths", "stream", "padded"};
    const auto kind = std::find(kinds.begin(), kinds.end(), field["kind"].text());
    field["kind"].require(kind != kinds.end(), "must be one of " + listed(kinds));
    Step step{static_cast<Step::Kind>(kind - kinds.begin())};
    const bool is_call = step.kind == Step::Kind::kCall;
    const bool is_padded = step.kind == Step::Kind::kPadded;
    if (field["rounded_after"]) field["rounded_after"].names();
    if (is_padded) read_padded_pieces(field, step);
    if (!is_padded && !is_call) read_pieces(field, step);
    Names outputs = is_padded ? names_of(step.padding.outputs) : names_of(step.timeline.outputs);
    if (const Field whole = field[is_call ? "part" : "fallback"]; whole || is_call) {
      const Part& part = part_of(whole, outputs);
      require_made(whole, part.inputs);
      step.whole = part.file;
      if (is_call) outputs = part.outputs;
    }
    made_.insert(made_.end(), outputs.begin(), outputs.end());
    return step;
  }

 private:
  const Part& part_of(const Field& file, const Names& outputs) const {
    file.require(parts_->contains(file.text()), "must be one of the parts");
    const Part& part = parts_->at(file.text());
    for (const std::string& name : outputs) {
      file.require(contains(part.outputs, name), "must give " + in_quotes(name));
    }
    return part;
  }

  void read_padded_pieces(const Field& field, Step& step) const {
    Index longest = 0;
    const std::vector<Field> pieces = field["pieces"].list();
    field["pieces"].require(!pieces.empty(), "must not be empty");
    for (const Field& item : pieces) longest = std::max(longest, item["longest"].whole(0));
    step.padding = read_padding(field, longest);
    Names fed = names_of(step.padding.inputs);
    require_made(field["inputs"], fed);
    if (field["clock"]) require_made(field["clock"], {step.padding.clock});
    for (const PaddedTensor& mask : step.padding.masks) fed.push_back(mask.name);
    for (const Field& item : pieces) {
      const Part& part = part_of(item["file"], names_of(step.padding.outputs));
      item["file"].require(
          std::is_permutation(fed.begin(), fed.end(), part.inputs.begin(), part.inputs.end()),
          "must take the step's inputs and masks");
      step.pieces.push_back({.file = part.file, .longest = item["longest"].whole(0)});
    }
  }

  void read_pieces(const Field& field, Step& step) const {
    step.timeline = read_timeline(field["timeline"], step.kind);
    require_made(field["timeline"], names_of(step.timeline.inputs));
    const Field pieces = field["pieces"];
    for (const Field& item : step.kind == Step::Kind::kStream ? pieces.list(1) : pieces.list()) {
      Piece piece = read_piece(item, step.timeline, step.kind);
      const Part& part = part_of(item["file"], names_of(step.timeline.outputs));
      piece.file = part.file;
      for (const std::string& name : part.inputs) {
        if (!piece.is_fed(step.timeline, name)) require_made(item, {name});
      }
      step.pieces.push_back(std::move(piece));
    }
    pieces.require(!step.pieces.empty() && !step.pieces.front().inside,
                   "must begin with a piece that may run anywhere");
  }

  const std::map<std::string, Part>* parts_;
  Names made_;
};

}  // namespace

Manifest read_manifest(std::string_view text) {
  constexpr const char* kDocument = "the package's manifest.json";
  const Json json = read_document(text, kDocument, kManifestVersion);
  const Field root(json, kDocument);
  Manifest manifest;
  if (root["soc"]) manifest.soc = root["soc"].text();
  if (root["qairt_version"]) manifest.qairt_version = root["qairt_version"].text();
  if (root["slim"]) manifest.is_slim = root["slim"].flag();
  require_sound_notes(root);
  if (root["sample_rate"]) manifest.sample_rate = root["sample_rate"].whole(1);
  for (const Field& input : root["inputs"].list()) manifest.inputs.push_back(read_port(input));
  for (const std::string& name : root["files"].keys()) {
    const Field file = root["files"][name];
    manifest.files[name] = {file["bytes"].whole(0, kLargestWhole),
                            file["crc32"].whole(0, UINT32_MAX)};
  }
  for (const Field& part : root["parts"].list()) {
    part.require(manifest.parts.emplace(part["file"].text(), read_part(part, manifest)).second,
                 "must have a file of its own");
  }
  StepReader reader(manifest);
  for (const Field& step : root["steps"].list()) manifest.steps.push_back(reader.read(step));
  root["steps"].require(!manifest.steps.empty(), "must not be empty");
  manifest.outputs = root["outputs"].names();
  root["outputs"].require(!manifest.outputs.empty(), "must not be empty");
  reader.require_made(root["outputs"], manifest.outputs);
  return manifest;
}

StreamFormat read_stream_format(std::string_view text) {
  constexpr const char* kDocument = "the stream's metadata";
  const Json json = read_document(text, kDocument, kStreamVersion);
  const Field root(json, kDocument);
  StreamFormat format{root["step"].whole(1), root["delay"].whole(0),
                      read_timeline(root["timeline"], Step::Kind::kStream)};
  format.piece = read_piece(root["piece"], format.timeline, Step::Kind::kStream);
  return format;
}

}  // namespace wavefold::runtime
