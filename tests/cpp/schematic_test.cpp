#include <gmock/gmock.h>

#include <random>

#include "fuzz/schematic_target.h"
#include "schematic_writer.h"

namespace wavefold {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string example_with(std::string_view old_text, std::string_view new_text) {
  std::string text = example_schematic().text();
  return text.replace(text.find(old_text), old_text.size(), new_text);
}

TEST(Schematic, GivesEachPiecesKernelShapeUnitAndSplit) {
  const Schematic schematic = read_schematic(example_schematic().text());
  const TiledOp& conv = schematic.ops.at(3);
  EXPECT_EQ(conv.source, 0x1b);
  EXPECT_EQ(conv.kernel, "ConvLayer.fp16.s1.tcm");
  EXPECT_EQ(conv.dims, (Dims{1, 8, 1, 64}));
  EXPECT_EQ(conv.unit, Unit::Matrix);
  EXPECT_THAT(conv.split, testing::ElementsAre(false, true, false, false));
  EXPECT_EQ(conv.written_bytes, 8 * 4 * 64 * 2);
  EXPECT_EQ(schematic.sources.at(3).name, "wfnode0__token_1");
}

TEST(Schematic, ASpillIsTrafficButNoOpAndAConstantIsNeither) {
  const Schematic schematic = read_schematic(example_schematic().text());
  EXPECT_EQ(schematic.op_count, 29);
  EXPECT_EQ(schematic.dram_bytes, 1234);
  EXPECT_EQ(schematic.ops.back().kernel, "@Spill");
}

TEST(Schematic, WindowsLineEndsAreRead) {
  std::string text;
  for (const char letter : example_schematic().text()) {
    text += letter == '\n' ? "\r\n" : std::string(1, letter);
  }
  EXPECT_EQ(read_schematic(text).dram_bytes, 1234);
}

TEST(Schematic, EveryTruncationIsCalledThat) {
  const std::string text = example_schematic().text();
  for (std::size_t size = 0; size + 1 < text.size(); size += size < 1500 ? 1 : 13) {
    ASSERT_THAT([&] { read_schematic(std::string_view(text).substr(0, size)); },
                ThrowsMessage<InputError>(HasSubstr("truncated")))
        << "at " << size << " bytes";
  }
}

TEST(Schematic, AnUnknownFormatIsCalledThat) {
  for (const std::string& text :
       {std::string("\x7f"
                    "ELF and so on"),
        example_with("\"dram_read\"", "\"ddr_read\""),
        example_with("[1,64,200,1]", "[1,-64,200,1]"),
        example_with("[1,64,200,1]", "[9999999,9999999,9999999,1]"),
        example_with("'operation'", "'kind'"), example_with("bandwidth_information", "traffic")}) {
    EXPECT_THAT([&] { read_schematic(text); },
                ThrowsMessage<InputError>(HasSubstr("unknown format")));
  }
}

TEST(Schematic, MutatedTextIsReadOrRefused) {
  const std::string example = example_schematic().text();
  constexpr std::string_view kLetters = "0123456789abx'\"(),[]{}\n\xff";
  std::mt19937 random(1);  // NOLINT: repeatable on purpose
  int read = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string text = example;
    for (int edit = 0; edit < 3; ++edit) {
      text.replace(random() % text.size(), random() % 3, random() % 3,
                   kLetters[random() % kLetters.size()]);
    }
    read += read_and_trace(text) ? 1 : 0;
  }
  EXPECT_THAT(read, testing::AllOf(testing::Gt(100), testing::Lt(900)));
}

}  // namespace
}  // namespace wavefold
