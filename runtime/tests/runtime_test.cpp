#include <algorithm>
#include <array>

#include "../src/cover.h"
#include "../src/onnx_wire.h"
#include "fakes.h"

namespace wavefold::runtime::fakes {
namespace {

using Calls = std::map<std::string, Index>;

TEST_F(PackageTest, EveryKindOfStepGivesTheOriginalAtEveryLength) {
  const std::string lengths = manifest_of("lengths", kLengthPieces);
  const std::string stream = manifest_of("stream", R"({"file": "a", )" + kStep + "}");
  for (const std::string& manifest : {kWindows, lengths, stream}) {
    Package package = open(manifest);
    for (Index length = 0; length < 70; ++length) {
      const Floats expected = original(ramp(length));
      ASSERT_EQ(floats_of(package.run(feeds_of(length)).at("y")), expected);
      ASSERT_EQ(package.report().used_fallback, length < 2 || (manifest == lengths && length > 7));
      Floats streamed;
      package.stream(feeds_of(length), [&](const Tensors& piece) {
        append(streamed, piece.at("y"));
        return true;
      });
      ASSERT_EQ(streamed, expected);
    }
    EXPECT_EQ(std::count(opened.begin(), opened.end(), "a"), 1);
  }
}

TEST_F(PackageTest, WindowsAreTheCheapestThatMayRunThere) {
  Package package = open(kWindows);
  // "c" may not start before hop 6, and only "a" may reach the end.
  package.run(feeds_of(47));
  EXPECT_EQ(package.report().calls, (Calls{{"a", 2}, {"b", 1}, {"c", 2}, {"whole", 0}}));
  package.run(feeds_of(24));
  EXPECT_EQ(package.report().calls, (Calls{{"a", 3}, {"b", 2}, {"c", 0}, {"whole", 0}}));
  EXPECT_EQ(package.report().calls_to_first_output,
            (Calls{{"a", 1}, {"b", 0}, {"c", 0}, {"whole", 0}}));
  EXPECT_EQ(floats_of(package.run(feeds_of(3000)).at("y")), original(ramp(3000)));
}

TEST_F(PackageTest, TheMaskTellsBeforeFromInsideFromAfter) {
  open(kWindows).run(feeds_of(3));
  EXPECT_EQ(seen_by_a.at(0).at("mask").shape, (Shape{1, 2, 6}));
  EXPECT_EQ(floats_of(seen_by_a.at(0).at("mask")), (Floats{0, 1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 1}));
}

TEST_F(PackageTest, TheCallbackCancels) {
  Package package = open(kWindows);
  package.stream(feeds_of(500), [](const Tensors&) { return false; });
  EXPECT_EQ(package.report().calls, (Calls{{"a", 1}, {"b", 0}, {"c", 0}, {"whole", 0}}));
}

TEST_F(PackageTest, ARunOutlivesItsPackage) {
  const auto run = open(kWindows).start(feeds_of(4));
  EXPECT_EQ(floats_of(run->next()->at("y")), original(ramp(4)));
  EXPECT_FALSE(run->next());
}

TEST_F(PackageTest, AContextGivesWayToThePlainFileWithANotice) {
  factory.loads_contexts = true;
  factory.qairt_version = "2.100.0";
  EXPECT_TRUE(open(kWindows).report().notices.empty());
  EXPECT_EQ(opened, (Names{"a_ctx", "b", "c"}));
  unloadable = "a_ctx";
  EXPECT_TRUE(open(kWindows).report().notices.at(0).ends_with("it is for another chip"));
  EXPECT_EQ(opened, (Names{"a_ctx", "a", "b", "c"}));
  factory.qairt_version = "2.9.0";
  EXPECT_TRUE(open(kWindows).report().notices.at(0).ends_with("QAIRT 2.51.0, and this is 2.9.0"));
  EXPECT_EQ(opened, (Names{"a", "b", "c"}));
}

/// The fake sessions write a file to Model::keep_at, as an engine does after a compile.
class CacheTest : public PackageTest {
 protected:
  CacheTest() {
    factory.loads_contexts = true;
    factory.soc = "SM8650-AB";
    factory.cache_folder = folder / "../cache";
    factory.load = [this](const Model& model, const Part& part) {
      const bool is_cached = model.path.extension() == ".onnx";
      opened.push_back(is_cached ? "kept " + model.name : model.name);
      if (model.for_npu && opened.back() == unloadable) throw NpuError("it is refused");
      if (!model.keep_at.empty()) std::ofstream(model.keep_at) << "compiled";
      return std::make_unique<Network>(!part.on_npu);
    };
  }

  Names loads(const std::string& text) {
    notices = open(text).report().notices;
    return opened;
  }

  std::string manifest = replaced(kWindows, "{", R"({"soc": "SM8650", )");
  Names notices;
};

TEST_F(CacheTest, WhatTheDeviceCompilesIsCompiledOnce) {
  unloadable = "a_ctx";
  EXPECT_EQ(loads(manifest), (Names{"a_ctx", "a", "b", "c"}));
  EXPECT_EQ(loads(manifest), (Names{"kept a", "kept b", "kept c"}));
  EXPECT_EQ(notices, Names());
  for (const auto& file : std::filesystem::directory_iterator(factory.cache_folder)) {
    std::ofstream(file.path()) << "compiler";
  }
  EXPECT_EQ(loads(manifest), (Names{"a_ctx", "a", "b", "c"}));
  EXPECT_EQ(loads(replaced(manifest, "3421780262", "1")), (Names{"a_ctx", "a", "b", "c"}));
  factory.compile_settings = "others";
  EXPECT_EQ(loads(manifest), (Names{"a_ctx", "a", "b", "c"}));
}

TEST_F(CacheTest, ItStaysSmallAndLeavesOtherFilesAlone) {
  factory.cache_folder = folder;
  for (int i = 0; i < 20; ++i) {
    factory.compile_settings = std::to_string(i);
    open(manifest);
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 6 + 32);
  factory.cache_folder = folder / "a";
  EXPECT_EQ(loads(manifest), (Names{"a_ctx", "b", "c"}));
  EXPECT_TRUE(notices.at(0).ends_with("cannot be written"));
}

TEST_F(CacheTest, AContextForAnotherChipIsTheLastResort) {
  factory.soc = "SM8750";
  unloadable = "a";
  EXPECT_EQ(loads(manifest), (Names{"a", "a", "a_ctx", "b", "c"}));
  unloadable.clear();
  EXPECT_EQ(loads(manifest), (Names{"a", "kept b", "kept c"}));
  factory.cache_folder.clear();
  EXPECT_EQ(loads(manifest), (Names{"a_ctx", "b", "c"}));
  EXPECT_EQ(notices, Names{"'a_ctx' may be slow: it was compiled for SM8650, and this is SM8750"});
}

TEST_F(CacheTest, TheCpuStandsInForTheNpuButNotForADamagedFile) {
  unloadable = "b";
  EXPECT_THROW(open(manifest), NpuError);
  factory.allow_cpu = true;
  Package package = open(manifest);
  EXPECT_EQ(floats_of(package.run(feeds_of(24)).at("y")), original(ramp(24)));
  EXPECT_EQ(package.report().fallback_reason, "it is refused");
  write("a_ctx", "damaged");
  expect_refusal("'a_ctx' is damaged", [&] { open(manifest); });
}

TEST_F(CacheTest, AReaderIsAskedOnlyForWhatIsLoadedAndGetsItBack) {
  std::map<std::string, std::string> files{
      {"manifest.json", manifest}, {"a_ctx", ""}, {"b", ""}, {"c", ""}, {"whole", "123456780"}};
  const auto owner = std::make_shared<int>();
  const Reader reader = [&](const std::string& name) { return Blob{files.at(name), owner}; };
  Package package(reader, factory);
  expect_refusal("'whole' is damaged", [&] { package.run(feeds_of(1)); });
  files["whole"] = "123456789";
  EXPECT_EQ(floats_of(package.run(feeds_of(1)).at("y")), original(ramp(1)));
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(OnnxWire, NoDamageReadsPastTheEnd) {
  const std::string model = probe_model();
  EXPECT_EQ(with_contexts_inside(model, {}), model);
  for (std::size_t at = 0; at < model.size(); ++at) {
    for (const char byte : {'\x00', '\x2A', '\x7F', '\xFF'}) {
      std::vector<char> damaged(model.begin(), model.end());
      damaged[at] = byte;
      ASSERT_EQ(companions_of({damaged.data(), damaged.size()}), Names());
      ASSERT_EQ(companions_of({damaged.data(), at}), Names());
    }
  }
}

TEST_F(PackageTest, AWrongManifestIsRefused) {
  const std::vector<std::array<const char*, 3>> cases{
      {"{", "[", "is not JSON"},
      {"\"format_version\": 1", "\"format_version\": 3", "upgrade wavefold"},
      {"\"hops\": 7", "\"hops\": 0", "steps[0].pieces[1].hops must be a number from 1"},
      {"\"hops\": 7", "\"hops\": 1e30", "hops must be a number"},
      {"\"hops\": 7", "\"hops\": 7.5", "hops must be a whole number"},
      {"\"hops\": 7", "\"hops\": 8", "does not match its recorded span"},
      {"[[0, 1, 2]]", "[[0, 0, 2]]", "length[0][1] must be a number from 1"},
      {"[[0, 1, 2]]", "[[0, 1, 9999], [0, 1, 99999], [0, 1, 99999]]", "must grow by per_hop"},
      {"[1, 4]", "[60000000, 60000000]", "too large for a tensor"},
      {"\"axis\": 1", "\"axis\": 2", "must be an axis of the shape"},
      {"\"type\": 1", "\"type\": 8", "plain numbers or bool"},
      {R"("clock": "x")", R"("clock": "z")", "clock must be one of the inputs"},
      {"\"gain\"", "\"loss\"", "needs 'gain', which nothing makes"},
      {"\"windows\"", "\"doors\"", "kind must be one of"},
      {R"("fallback": "whole")", R"("fallback": "a_ctx")", "must be one of the parts"},
      {R"("context": "a_ctx")", R"("context": "../a")", "must be one of the files"},
      {R"("files": {)", R"("files": {"../voice/a": {"bytes": 0, "crc32": 0},)", "lies outside"},
      {R"("files": {)", R"("files": {"/a": {"bytes": 0, "crc32": 0},)", "lies outside"},
  };
  for (const auto& row : cases) {
    expect_refusal(row[2], [&] { open(replaced(kWindows, row[0], row[1])).run(feeds_of(50)); });
  }
}

TEST_F(PackageTest, NoDepthOfNestingOverflowsTheStack) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  expect_refusal("it must be an object", [&] { open(deep); });
  expect_refusal("sample_rate must be a number",
                 [&] { open(R"({"format_version": 1, "sample_rate": )" + deep + R"(, "z": 0})"); });
}

TEST_F(PackageTest, AMissingOrDamagedFileIsNamed) {
  const auto load = [&] { open(kWindows).run(feeds_of(1)); };
  write("whole", "123456780");
  open(kWindows).run(feeds_of(9));  // This length does not need the fallback.
  expect_refusal("'whole' is damaged: its checksum is wrong", load);
  write("whole", "1234");
  expect_refusal("'whole' is damaged: it has 4 bytes, not 9", load);
  std::filesystem::remove(folder / "whole");
  expect_refusal("'whole' is missing", load);
  write("../elsewhere", "123456789");
  std::filesystem::create_symlink(folder / "../elsewhere", folder / "whole");
  expect_refusal("'whole' is a link to outside its folder", load);
  expect_refusal("is not a folder with a manifest.json", [&] { Package(folder / "a", factory); });
}

TEST_F(PackageTest, APartIsNeverLoadedFromFilesThatHaveChanged) {
  Package package = open(kWindows);
  write("new", "987654321");
  std::filesystem::rename(folder / "new", folder / "whole");
  EXPECT_EQ(floats_of(package.run(feeds_of(9)).at("y")), original(ramp(9)));
  expect_refusal("'whole' has changed since", [&] { package.run(feeds_of(1)); });
  write("whole", "123456789");
  EXPECT_EQ(floats_of(package.run(feeds_of(1)).at("y")), original(ramp(1)));
  write("a", "over what an engine has mapped");
  expect_refusal("'a' has changed since", [&] { package.run(feeds_of(9)); });
}

TEST_F(PackageTest, AWrongInputIsNamed) {
  Package package = open(replaced(kWindows, R"("fallback": "whole")", R"("fallback": null)"));
  expect_refusal("'x' has 1 samples, but the model needs 2", [&] { package.run(feeds_of(1)); });
  Tensors feeds = feeds_of(5);
  feeds["x"].bytes.pop_back();
  expect_refusal("'x' has 19 bytes", [&] { package.run(feeds); });
  feeds["x"] = zeros(Type::kInt64, {1, 5});
  expect_refusal("is int64 [1, 5], not float32 [1, any]", [&] { package.run(feeds); });
}

/// Tries every window at every place.
double least_cost(const std::vector<Candidate>& candidates, Index done, Index total) {
  std::vector<double> cost_from(total + 100);
  for (Index from = total - 1; from >= done; --from) {
    cost_from[from] = 1e18;
    for (const Candidate& each : candidates) {
      const Index first = std::max(each.earliest, from - each.hops + 1);
      for (Index hop = first; hop <= std::min(from, each.latest); ++hop) {
        cost_from[from] = std::min(cost_from[from], each.cost + cost_from[hop + each.hops]);
      }
    }
  }
  return cost_from[done];
}

/// Negative if the cover leaves a gap, or runs a window where it may not.
double cost_of_cover(const std::vector<Candidate>& candidates, Index done, Index total) {
  double cost = 0;
  for (const Windows& windows : cheapest_cover(candidates, done, total)) {
    const Candidate& each = candidates.at(windows.candidate);
    const Index last = windows.hop + (windows.count - 1) * each.hops;
    if (windows.hop > done || windows.hop < each.earliest || last > each.latest) return -1;
    done = last + each.hops;
    cost += each.cost * static_cast<double>(windows.count);
  }
  return done >= total ? cost : -1;
}

TEST(Cover, CostsWhatAFullSearchFinds) {
  for (Index total = 5; total < 400; ++total) {
    const std::vector<Candidate> candidates{
        {2 + total % 3, 9, 0, total},
        {5 + total % 4, static_cast<double>(10 + total % 7), total % 11, total - 9},
        {9 + total % 5, static_cast<double>(15 + total % 13), total % 17, total - 20}};
    ASSERT_EQ(cost_of_cover(candidates, 3, total), least_cost(candidates, 3, total)) << total;
  }
}

TEST(Cover, OfYearsIsAsShortAsOfSeconds) {
  constexpr Index kTotal = Index{1} << 40;
  const std::vector<Candidate> candidates{{4, 9, 0, kTotal}, {16, 20, 3, kTotal - 17}};
  EXPECT_LT(cheapest_cover(candidates, 4, kTotal).size(), 40U);
  EXPECT_EQ(cost_of_cover(candidates, 4, kTotal), (kTotal / 16 - 1) * 20 + 27);
}

TEST(Stream, GivesTheOriginalHoweverItIsPushed) {
  Stream stream(std::make_unique<Network>(false), kStream);
  EXPECT_EQ(stream.push(feeds_of(7)).at("y").shape, (Shape{1, 6}));
  stream.reset();
  for (Index length = 0; length < 30; ++length) {
    for (const Index size : {1, 3, 4, 11}) {
      const Floats x = ramp(length);
      Floats y;
      for (Index at = 0; at < length; at += size) {
        const Floats some(x.begin() + at, x.begin() + std::min(at + size, length));
        append(y, stream.push({{"x", tensor_of(some)}}).at("y"));
      }
      append(y, stream.flush().at("y"));
      ASSERT_EQ(y, length < 2 ? Floats() : original(x));
    }
  }
}

TEST(Stream, AsksForMoreWhereTheOriginalGivesWhatItCannot) {
  const std::string text =
      replaced(kStream, R"("shortest": 2)", R"("shortest": 7, "empty_below": 3)");
  Stream stream(std::make_unique<Network>(false), text);
  stream.push(feeds_of(2));
  EXPECT_TRUE(stream.flush().at("y").bytes.empty());
  Floats y = floats_of(stream.push(feeds_of(3)).at("y"));
  expect_refusal("needs 7 or more; add 4", [&] { stream.flush(); });
  append(y, stream.push({{"x", tensor_of({4, 5, 6})}}).at("y"));
  expect_refusal("needs 7 or more; add 1", [&] { stream.flush(); });
  append(y, stream.push({{"x", tensor_of({7})}}).at("y"));
  append(y, stream.flush().at("y"));
  EXPECT_EQ(y, original(ramp(7)));
}

TEST(Stream, LearnsTheLengthOnlyAtTheFlush) {
  std::vector<Tensors> seen;
  Stream stream(std::make_unique<Network>(false, &seen), kStream);
  stream.push(feeds_of(5));
  stream.flush();
  EXPECT_EQ(floats_of(seen.at(0).at("mask")), (Floats{1, 1, 1, 1, 0, 0, 0, 0}));
  EXPECT_EQ(floats_of(seen.at(1).at("mask")), (Floats{1, 0, 0, 0, 0, 1, 1, 1}));
}

TEST(Stream, WaitsForEverySignalAndSaysWhatAFlushLacks) {
  // The clock is a second signal, at three times the rate.
  std::string text = replaced(kStream, R"("x", "hop": 1, "remainder": null)",
                              R"("fast", "hop": 3, "remainder": 0)");
  text = replaced(replaced(text, "[[0, 1, 2]]", "[[0, 3, 2]]"), "[]", "[[0, 3, 1]]");
  text = replaced(text, R"("inputs": [)", R"("inputs": [
      {"name": "fast", "axis": 1, "per_hop": 3, "length": [], "type": 1, "shape": [1, 12]},)");
  Stream stream(std::make_unique<Network>(false), text);
  Floats y = floats_of(stream.push(feeds_of(5)).at("y"));
  EXPECT_TRUE(y.empty());
  append(y, stream.push({{"fast", tensor_of(ramp(16))}}).at("y"));
  expect_refusal("does not fit the hop of 3; add 2", [&] { stream.flush(); });
  append(y, stream.push({{"fast", tensor_of(ramp(2))}}).at("y"));
  expect_refusal("'x' needs 6 and has 5; add 1", [&] { stream.flush(); });
  append(y, stream.push({{"x", tensor_of({6})}}).at("y"));
  append(y, stream.flush().at("y"));
  EXPECT_EQ(y, original(ramp(6)));
}

TEST(WindowedModel, JoinsExactly) {
  WindowedModel model(std::make_unique<Network>(true), {{"x", "y", 1, 1, 1, 2, 1, 1}},
                      {{.name = "x", .shape = Shape{1, 8}}, {"gain"}},
                      {{.name = "y", .shape = Shape{1, 16}}});
  for (Index length = 2; length < 40; ++length) {
    ASSERT_EQ(floats_of(model.run(feeds_of(length)).at("y")), original(ramp(length)));
  }
  expect_refusal("shorter than the model's left and right", [&] { model.run(feeds_of(1)); });
}

}  // namespace
}  // namespace wavefold::runtime::fakes
