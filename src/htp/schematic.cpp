#include "htp/schematic.h"

#include <algorithm>
#include <unordered_map>

#include "htp/schematic_text.h"

namespace wavefold {
namespace {

constexpr std::string_view kFirstLine = "# python_pprint_graph_summary";
constexpr std::string_view kLastSection = "opdesc_map";
constexpr double kMaxElements = 0x1p36;

/// The low 32 bits of a tiled op's id are the id of its source op.
std::uint32_t source_of(std::uint64_t id) { return static_cast<std::uint32_t>(id); }

/// One op of the graph before or after tiling.
struct Entry {
  std::uint64_t id = 0;
  std::string_view operation;
  std::vector<std::uint32_t> inputs;
  std::optional<Dims> dims;  ///< Of the first output.
  Index element_bytes = 0;
  std::array<bool, 4> split = {};
};

/// Reads a shape into the last of four axes. Any further leading axes are merged into the batch.
Dims read_dims(SchematicText& text) {
  Dims dims = {1, 1, 1, 1};
  double elements = 1;
  if (!text.seek("[")) text.fail("a shape");
  while (!text.take("]")) {
    const Index size = text.number();
    elements *= static_cast<double>(std::max<Index>(size, 1));
    if (elements > kMaxElements) text.fail("a smaller shape");
    dims = {dims[0] * dims[1], dims[2], dims[3], size};
    text.take(",");
  }
  return dims;
}

/// The axes along which an op was split. A split history has the form
/// `[op, serial, ((axis, size, index), ...)]`.
std::array<bool, 4> read_splits(SchematicText& text) {
  std::array<bool, 4> split = {};
  text.seek("(");
  while (text.seek("(")) {
    const Index axis = text.number();
    if (axis < std::ssize(split)) split[axis] = true;
  }
  return split;
}

Index bytes_of(std::string_view type) {
  if (type.ends_with("16")) return 2;
  return type.ends_with('8') ? 1 : 4;
}

void read_field(SchematicText& text, Entry& entry) {
  if (text.take("(0x")) {
    entry.inputs.push_back(source_of(text.hex()));
  } else if (text.take("'operation'")) {
    entry.operation = text.quoted('\'');
  } else if (text.take("'splithist'")) {
    entry.split = read_splits(text);
  } else if (!entry.dims && text.take("'dtype'")) {
    entry.element_bytes = bytes_of(text.quoted('\''));
  } else if (!entry.dims && text.take("'dims'")) {
    entry.dims = read_dims(text);
  }
}

std::string without_package(std::string_view operation) {
  const std::size_t at = operation.rfind("::");
  return std::string(at == std::string_view::npos ? operation : operation.substr(at + 2));
}

class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text) {}

  Schematic read() && {
    using Section = std::pair<std::string_view, void (Reader::*)()>;
    std::vector<Section> wanted = {{"graph_before_optimization", &Reader::read_sources},
                                   {"graph_after_optimization", &Reader::read_pieces},
                                   {"bandwidth_information", &Reader::read_traffic},
                                   {"graph_res_flags0", &Reader::read_units},
                                   {"qnn_name_translations", &Reader::read_names},
                                   {kLastSection, &Reader::read_scheduled_kernels}};
    while (const auto name = text_.next_section()) {
      const auto section = std::ranges::find(wanted, *name, &Section::first);
      if (section == wanted.end()) {
        while (text_.next_line()) continue;
        continue;
      }
      (this->*section->second)();
      wanted.erase(section);
    }
    if (!wanted.empty()) {
      const std::string detail = "it has no section " + std::string(wanted.front().first);
      // A file that lacks the last section was cut short. Otherwise its format is different.
      if (wanted.back().first == kLastSection) fail_truncated(detail);
      fail_unknown_format(detail);
    }
    for (SourceOp& source : schematic_.sources) source.name = names_[source.id];
    std::ranges::stable_sort(schematic_.sources, {}, &SourceOp::id);
    return std::move(schematic_);
  }

 private:
  /// Calls `add` for each op of a graph, except for constants.
  template <typename Add>
  void read_graph(Add add) {
    std::optional<Entry> entry;
    const auto finish = [&] {
      if (!entry) return;
      if (entry->operation.empty()) text_.fail("an operation");
      if (!entry->operation.starts_with('$')) add(*entry);
    };
    while (text_.next_line()) {
      if (text_.take("0x")) {
        finish();
        entry = Entry{.id = text_.hex()};
      } else if (entry) {
        read_field(text_, *entry);
      }
    }
    finish();
  }

  void read_sources() {
    read_graph([&](const Entry& entry) {
      schematic_.sources.push_back({.id = source_of(entry.id),
                                    .op = without_package(entry.operation),
                                    .dims = entry.dims.value_or(Dims{}),
                                    .inputs = entry.inputs});
    });
  }

  void read_pieces() {
    read_graph([&](const Entry& entry) {
      TiledOp& op = op_with(entry.id);
      if (op.in_graph) text_.fail("each op once");
      op.in_graph = true;
      op.kernel = without_package(entry.operation);
      op.dims = entry.dims.value_or(Dims{});
      op.element_bytes = entry.element_bytes;
      op.split = entry.split;
      ++schematic_.op_count;
    });
  }

  void read_traffic() {
    while (text_.next_line()) {
      if (!text_.take("{")) continue;
      if (!text_.seek("0x")) text_.fail("an op's id");
      TiledOp& op = op_with(text_.hex());
      const Index read = text_.number_after("\"dram_read\"");
      const Index written = text_.number_after("\"dram_write\"");
      op.dram_bytes += read + written;
      op.written_bytes += written + text_.number_after("\"vtcm_write\"");
      schematic_.dram_bytes += read + written;
    }
  }

  void read_units() {
    TiledOp* op = nullptr;
    while (text_.next_line()) {
      if (text_.take("0x")) op = find_op(text_.hex());
      if (op == nullptr || !text_.seek("'uses_")) continue;
      if (text_.take("hmx")) op->unit = Unit::Matrix;
      if (text_.take("hvx")) op->unit = Unit::Vector;
      if (text_.take("dma")) op->unit = Unit::Dma;
    }
  }

  void read_names() {
    while (text_.next_line()) {
      if (!text_.take("0x")) continue;
      const std::uint32_t id = source_of(text_.hex());
      if (!text_.seek("'")) text_.fail("a quoted name");
      // A name is the user's text, so it may hold a quote.
      names_[id] = text_.rest_of_line().substr(0, text_.rest_of_line().rfind('\''));
    }
  }

  void read_scheduled_kernels() {
    while (text_.next_line()) {
      if (!text_.take("'#") || !text_.seek("opdesc( 0x")) continue;
      TiledOp* op = find_op(text_.hex());
      if (op != nullptr && !op->in_graph) op->kernel = without_package(text_.quoted('"'));
    }
  }

  TiledOp& op_with(std::uint64_t id) {
    const auto [found, added] = positions_.try_emplace(id, schematic_.ops.size());
    if (added) schematic_.ops.push_back({.source = source_of(id)});
    return schematic_.ops[found->second];
  }

  TiledOp* find_op(std::uint64_t id) {
    const auto found = positions_.find(id);
    return found == positions_.end() ? nullptr : &schematic_.ops[found->second];
  }

  SchematicText text_;
  Schematic schematic_;
  std::unordered_map<std::uint64_t, std::size_t> positions_;
  std::unordered_map<std::uint32_t, std::string_view> names_;
};

}  // namespace

Schematic read_schematic(std::string_view text) {
  if (text.size() < kFirstLine.size() && kFirstLine.starts_with(text)) {
    fail_truncated("it ends before its first section");
  }
  if (!text.starts_with(kFirstLine)) fail_unknown_format("it does not begin with a graph summary");
  return Reader(text).read();
}

}  // namespace wavefold
