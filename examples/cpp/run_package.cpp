// Runs a package, takes its first output piece by piece as it arrives, and writes a WAV file.
//
//   run_package DIR OUT.wav NAME=FILE.npy... [--npu QNN_PLUGIN]
//
// Save each input with numpy.save, in the type that the model takes.
#include <wavefold/runtime_ort.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>

namespace rt = wavefold::runtime;

namespace {

rt::Tensor read_npy(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string header;
  std::getline(file.ignore(10), header);  // after the magic, the version and the header's length
  const std::map<std::string, rt::Type> types{{"'<f4'", rt::Type::kFloat32},
                                              {"'<f2'", rt::Type::kFloat16},
                                              {"'<i8'", rt::Type::kInt64},
                                              {"'<i4'", rt::Type::kInt32},
                                              {"'|b1'", rt::Type::kBool}};
  for (const auto& [description, type] : types) {
    if (header.find(description + ", 'fortran_order': False") == std::string::npos) continue;
    std::istringstream sizes(header.substr(header.find('(') + 1));
    rt::Shape shape;
    for (rt::Index size = 0; sizes >> size; sizes.ignore()) shape.push_back(size);
    rt::Tensor tensor = rt::zeros(type, shape);
    if (file.read(reinterpret_cast<char*>(tensor.bytes.data()), std::ssize(tensor.bytes))) {
      return tensor;
    }
  }
  throw rt::InputError("cannot read '" + path + "' as an .npy file of a common type, in C order");
}

/// Writes a 16-bit mono WAV file.
class WavFile {
 public:
  WavFile(std::string path, rt::Index rate) : path_(std::move(path)), rate_(rate) {}

  void add(const rt::Tensor& audio) {
    if (audio.type != rt::Type::kFloat32) throw rt::InputError("the output is not float32 audio");
    for (std::size_t at = 0; at < audio.bytes.size(); at += sizeof(float)) {
      float sample = 0;
      std::memcpy(&sample, &audio.bytes[at], sizeof sample);
      if (!std::isfinite(sample)) throw rt::InputError("the output holds NaN or an infinity");
      peak_ = std::max(peak_, std::abs(sample));
      samples_.push_back(sample);
    }
  }

  /// Audio that exceeds full scale by more than a rounding error is scaled down, to avoid clipping.
  void finish() {
    const float scale = peak_ > 1.001F ? peak_ : 1;
    if (scale > 1) std::cout << "Divided the audio by its peak of " << scale << "\n";
    file_.open(path_, std::ios::binary);
    write_header(2 * std::ssize(samples_));
    for (const float sample : samples_) {
      put(std::lrint(std::clamp(sample / scale, -1.0F, 1.0F) * 32767), 2);
    }
    if (!file_.flush()) throw rt::InputError("cannot write the WAV file");
  }

 private:
  void put(rt::Index value, int bytes) {
    for (int i = 0; i < bytes; ++i) file_.put(static_cast<char>(value >> (8 * i)));
  }

  void write_header(rt::Index bytes) {
    file_ << "RIFF";
    put(36 + bytes, 4);
    file_ << "WAVEfmt ";
    put(16, 4);         // the size of what follows
    put(1, 2);          // PCM
    put(1, 2);          // channels
    put(rate_, 4);      // samples a second
    put(2 * rate_, 4);  // bytes a second
    put(2, 2);          // bytes a sample
    put(16, 2);         // bits a sample
    file_ << "data";
    put(bytes, 4);
  }

  std::string path_;
  rt::Index rate_;
  std::vector<float> samples_;
  float peak_ = 0;
  std::ofstream file_;
};

void run(const std::vector<std::string>& words) {
  if (words.size() < 3) throw rt::InputError("usage: run_package DIR OUT.wav NAME=FILE.npy...");
  rt::OrtOptions options;
  rt::Tensors feeds;
  for (std::size_t i = 2; i < words.size(); ++i) {
    if (words[i] == "--npu" && i + 1 < words.size()) {
      options.device = rt::Device::kNpu;
      options.qnn_plugin = words[++i];
    } else {
      const std::size_t split = words[i].find('=');
      feeds[words[i].substr(0, split)] = read_npy(words[i].substr(split + 1));
    }
  }

  rt::Package voice(words[0], rt::ort_sessions(options));
  WavFile wav(words[1], voice.sample_rate().value_or(22050));
  voice.stream(std::move(feeds), [&](const rt::Tensors& piece) {
    const auto audio = piece.find(voice.outputs().front());
    if (audio != piece.end()) wav.add(audio->second);
    return true;  // false would cancel the rest
  });
  wav.finish();

  const rt::Report report = voice.report();
  for (const auto& [file, calls] : report.calls) std::cout << file << ": " << calls << " calls\n";
  if (report.used_fallback) std::cout << "Ran on the CPU: " << report.fallback_reason << "\n";
  for (const std::string& notice : report.notices) std::cout << "Notice: " << notice << "\n";
}

}  // namespace

int main(int count, char** words) try {
  run({words + 1, words + count});
  return 0;
} catch (const std::exception& error) {
  std::cerr << "run_package: " << error.what() << "\n";
  return 2;
}
