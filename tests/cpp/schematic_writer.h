// Writes small schematics for tests, in the compiler's format.
#pragma once

#include <sstream>

#include "htp/schematic.h"

namespace wavefold {

class SchematicWriter {
 public:
  struct Piece {
    std::uint32_t source = 0;
    std::string kernel;
    Dims dims = {};
    std::string unit = "hmx";
    Index count = 1;
    int split_axis = -1;
    Index dram_bytes = 0;
    bool in_tiles = true;
  };

  SchematicWriter& source(std::uint32_t id, const std::string& op, const std::string& name,
                          const Dims& dims, const std::vector<std::uint32_t>& inputs = {}) {
    write_op(before_, id, "q::" + op, dims, inputs, -1);
    if (!name.empty()) names_ << hex(id) << ": '" << name << "',\n";
    return *this;
  }

  SchematicWriter& pieces(const Piece& piece) {
    const auto [batch, height, width, depth] = piece.dims;
    const Index stored = piece.in_tiles
                             ? round_up(height, 8) * round_up(width, 4) * round_up(depth, 32)
                             : height * width * depth;
    for (Index i = 0; i < piece.count; ++i) {
      const std::uint64_t id = schedule(piece.source, "q::" + piece.kernel, piece.dram_bytes,
                                        2 * batch * stored, piece.unit);
      write_op(after_, id, "q::" + piece.kernel, piece.dims, {}, piece.split_axis);
    }
    return *this;
  }

  /// A transfer that is scheduled but is no op of the graph.
  SchematicWriter& spill(std::uint32_t source, Index bytes) {
    schedule(source, "@Spill", bytes, 0, "dma");
    return *this;
  }

  [[nodiscard]] std::string text() const {
    std::ostringstream constant;
    write_op(constant, 1, "$Const", {1, 1, 1, 4}, {}, -1);
    return "# python_pprint_graph_summary\ngraph_before_optimization = {\n" + constant.str() +
           before_.str() + "}\nunknown_section = [\n\t1,\n]\ngraph_after_optimization = {\n" +
           constant.str() + after_.str() + "}\nbandwidth_information = [\n" + traffic_.str() +
           "]\ngraph_res_flags0 = {\n" + flags_.str() + "}\nqnn_name_translations = {\n" +
           names_.str() + "}\nopdesc_map ={\n" + schedule_.str() + "}\n";
  }

 private:
  static std::string hex(std::uint64_t id) {
    std::ostringstream text;
    text << "0x" << std::hex << id;
    return text.str();
  }

  static void write_op(std::ostream& out, std::uint64_t id, const std::string& operation,
                       const Dims& dims, const std::vector<std::uint32_t>& inputs, int split_axis) {
    out << '\t' << hex(id) << ": {\n\t\t'operation':'" << operation << "',\n";
    if (split_axis >= 0) out << "\t\t'splithist' : [ 0x1, 1, ((" << split_axis << ",8,0),)],\n";
    for (const std::uint32_t input : inputs) out << "\t\t\t(" << hex(input) << ",0),\n";
    out << "\t\t\t'dtype': 'Float16', 'rank': 4,\n\t\t\t\t'dims': [" << dims[0] << ',' << dims[1]
        << ',' << dims[2] << ',' << dims[3] << "],\n\t},\n";
  }

  std::uint64_t schedule(std::uint32_t source, const std::string& kernel, Index dram_bytes,
                         Index vtcm_bytes, const std::string& unit) {
    const std::uint64_t id = (++serial_ << 32U) | source;
    traffic_ << R"({"opid" : )" << hex(id) << R"( , "dram_read": )" << dram_bytes
             << R"( , "dram_write": 0 , "vtcm_read": 0 , "vtcm_write": )" << vtcm_bytes << "},\n";
    flags_ << "\t\t" << hex(id) << ": {\n\t\t\t'flags': ('uses_" << unit << "',),\n\t\t},\n";
    schedule_ << "  '#1': opdesc( " << hex(id) << ", \"" << kernel << "\",\n  ),\n";
    return id;
  }

  std::ostringstream before_, after_, traffic_, flags_, names_, schedule_;
  std::uint64_t serial_ = 0;
};

/// An input, its Transpose, and an Hx1 conv that is fused with the activation after it.
inline SchematicWriter example_schematic() {
  SchematicWriter writer;
  writer.source(2, "Input", "", {1, 64, 200, 1})
      .source(3, "Output", "", {}, {0x1b})
      .source(0x11, "QNN_Transpose", "Transpose", {1, 200, 1, 64}, {2, 1})
      .source(0x17, "QNN_Conv2d", "wfnode0__token_1", {1, 200, 1, 64}, {0x11, 1})
      .source(0x1b, "QNN_Prelu", "wfnode1_", {1, 200, 1, 64}, {0x17})
      .pieces({2, "*InputSlice", {1, 64, 200, 1}, "dma", 1, -1, 1000, false})
      .pieces({0x11, "Transpose_impl", {1, 200, 1, 64}, "hvx"})
      .pieces({0x1b, "ConvLayer.opt.weights_to_vtcm", {5, 1, 64, 64}, "dma", 1, -1, 200, false})
      .pieces({0x1b, "ConvLayer.fp16.s1.tcm", {1, 8, 1, 64}, "hmx", 25, 1})
      .pieces({0x99, "Mystery", {1, 1, 1, 1}, "hvx", 1, -1, 4})
      .spill(0x1b, 30);
  return writer;
}

}  // namespace wavefold
