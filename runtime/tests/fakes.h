// A network that is small enough to write out, as sessions and as a package of empty files.
// Output sample 2t is x[t-1] + 2 x[t] + 4 x[t+1], times the gain, and sample 2t+1 is its negative.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <utility>

#include "wavefold/runtime.h"

namespace wavefold::runtime::fakes {

using Floats = std::vector<float>;

inline Tensor tensor_of(const Floats& values) {
  Tensor tensor = zeros(Type::kFloat32, {1, std::ssize(values)});
  if (!values.empty()) std::memcpy(tensor.bytes.data(), values.data(), tensor.bytes.size());
  return tensor;
}

inline void append(Floats& values, const Tensor& tensor) {
  const std::size_t old = values.size();
  values.resize(old + tensor.bytes.size() / sizeof(float));
  if (values.size() > old) std::memcpy(&values[old], tensor.bytes.data(), tensor.bytes.size());
}

inline Floats floats_of(const Tensor& tensor) {
  Floats values;
  append(values, tensor);
  return values;
}

inline Floats ramp(Index length) {
  Floats values(length);
  for (Index t = 0; t < length; ++t) values[t] = static_cast<float>(t % 1009 + 1);
  return values;
}

inline Floats unpadded(const Floats& x, float gain) {
  Floats y;
  for (std::size_t t = 1; t + 1 < x.size(); ++t) {
    y.push_back(gain * (x[t - 1] + 2 * x[t] + 4 * x[t + 1]));
    y.push_back(-y.back());
  }
  return y;
}

inline Floats original(Floats x, float gain = 3) {
  x.insert(x.begin(), 0);
  x.push_back(0);
  return unpadded(x, gain);
}

inline Tensors feeds_of(Index length) {
  return {{"x", tensor_of(ramp(length))}, {"gain", tensor_of({3})}};
}

/// The network in any of its forms: whole, as a window, or as a stream's step with its state.
class Network : public Session {
 public:
  explicit Network(bool pads, std::vector<Tensors>* seen = nullptr) : pads_(pads), seen_(seen) {}

  Tensors run(const Tensors& inputs) override {
    if (seen_ != nullptr) seen_->push_back(inputs);
    Floats x = inputs.contains("past") ? floats_of(inputs.at("past")) : Floats();
    append(x, inputs.at("x"));
    const float gain = floats_of(inputs.at("gain")).at(0);
    if (pads_) return {{"y", tensor_of(original(x, gain))}};
    return {{"y", tensor_of(unpadded(x, gain))}, {"next", tensor_of({x.end() - 2, x.end()})}};
  }

 private:
  bool pads_;
  std::vector<Tensors>* seen_;
};

inline std::string replaced(std::string text, const std::string& old, const std::string& with) {
  return text.replace(text.find(old), old.size(), with);
}

inline const std::string kTimeline = R"("timeline": {
  "clock": "x", "hop": 1, "remainder": null, "shortest": 2,
  "inputs": [{"name": "x", "axis": 1, "per_hop": 1, "length": [], "type": 1, "shape": [1, 4]}],
  "outputs": [{"name": "y", "axis": 1, "per_hop": 2, "length": [[0, 1, 2]], "type": 1,
               "shape": [1, 8]}]})";

inline const std::string kStep = R"("hops": 4, "spans": {"x": [0, 4], "y": [-2, 8]},
  "mask": {"name": "mask", "begin": 0, "size": 4},
  "state": [{"input": "past", "output": "next", "type": 1, "shape": [1, 2]}])";

inline const std::string kStream =
    R"({"format_version": 1, "step": 4, "delay": 1, "piece": {)" + kStep + "}, " + kTimeline + "}";

inline const std::string kWindowPieces = R"(
  {"file": "a", "hops": 4, "spans": {"x": [-1, 6], "y": [0, 8]},
   "mask": {"name": "mask", "begin": -1, "size": 6}},
  {"file": "b", "hops": 7, "spans": {"x": [-1, 9], "y": [0, 14]}, "inside": [-1, 8]},
  {"file": "c", "hops": 16, "spans": {"x": [-1, 18], "y": [0, 32]}, "inside": [-6, 17]})";

inline const std::string kLengthPieces = R"(
  {"file": "a", "hops": 4, "spans": {"x": [-1, 6], "y": [0, 8]}, "longest": 4},
  {"file": "b", "hops": 7, "spans": {"x": [-1, 9], "y": [0, 14]}, "longest": 7})";

/// The file "whole" holds the text whose CRC-32 is published as that algorithm's check value.
inline std::string manifest_of(const std::string& kind, const std::string& pieces) {
  return R"({"format_version": 1, "qairt_version": "2.51.0", "sample_rate": 8000,
  "inputs": [{"name": "x", "type": 1, "shape": [1, null]}, {"name": "gain", "type": 1}],
  "outputs": ["y"],
  "files": {"whole": {"bytes": 9, "crc32": 3421780262}, "a": {"bytes": 0, "crc32": 0},
            "b": {"bytes": 0, "crc32": 0}, "c": {"bytes": 0, "crc32": 0},
            "a_ctx": {"bytes": 0, "crc32": 0}},
  "parts": [
    {"file": "whole", "device": "cpu", "inputs": ["x", "gain"], "outputs": ["y"]},
    {"file": "a", "device": "npu", "inputs": ["x", "gain"], "outputs": ["y"], "estimate_us": 10,
     "context": "a_ctx"},
    {"file": "b", "device": "npu", "inputs": ["x", "gain"], "outputs": ["y"], "estimate_us": 12},
    {"file": "c", "device": "npu", "inputs": ["x", "gain"], "outputs": ["y"], "estimate_us": 25}],
  "steps": [{"kind": ")" +
         kind + R"(", "fallback": "whole", "pieces": [)" + pieces + "], " + kTimeline + "}]}";
}

inline const std::string kWindows = manifest_of("windows", kWindowPieces);

class PackageTest : public testing::Test {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(folder);
    write("whole", "123456789");
    for (const char* file : {"a", "b", "c", "a_ctx"}) write(file, "");
  }

  void TearDown() override { std::filesystem::remove_all(folder.parent_path()); }

  void write(const std::string& file, const std::string& text) const {
    std::ofstream(folder / file) << text;
  }

  Package open(const std::string& manifest) {
    write("manifest.json", manifest);
    opened.clear();
    return {folder, factory};
  }

  std::filesystem::path folder = std::filesystem::path(testing::TempDir()) /
                                 ("wavefold-" + std::to_string(getpid())) / "voice";
  Names opened;
  std::string unloadable;
  std::vector<Tensors> seen_by_a;
  SessionFactory factory{[this](const std::filesystem::path& path, const Part& part) {
    opened.push_back(path.filename().string());
    if (opened.back() == unloadable) throw InputError("it is for another chip");
    return std::make_unique<Network>(!part.on_npu, part.file == "a" ? &seen_by_a : nullptr);
  }};
};

/// Passes if `action` throws an InputError whose message has `words`.
inline void expect_refusal(const std::string& words, const std::function<void()>& action) {
  std::string message = "nothing was refused";
  try {
    action();
  } catch (const InputError& error) {
    message = error.what();
  }
  EXPECT_NE(message.find(words), std::string::npos) << words << "\n" << message;
}

}  // namespace wavefold::runtime::fakes
