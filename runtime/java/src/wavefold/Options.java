package wavefold;

import java.io.File;
import java.util.LinkedHashMap;
import java.util.Map;

/** Where and how a model runs. Each method changes this object, and returns it. */
public final class Options {
  final Map<String, String> values = new LinkedHashMap<>();

  private Options() {}

  public static Options cpu() {
    return new Options();
  }

  /** On the NPU, through a QNN provider that ONNX Runtime has built in or has registered. */
  public static Options npu() {
    return new Options().set("device", "npu");
  }

  /** On the NPU, through the provider's plug-in, by path or by bare file name. */
  public static Options npu(String qnnPlugin) {
    return npu().set("qnn_plugin", qnnPlugin);
  }

  /** Falls back to the CPU where the NPU fails, instead of throwing {@link NpuException}. */
  public Options allowCpu(boolean isAllowed) {
    return set("allow_cpu", String.valueOf(isAllowed));
  }

  /** Keeps compiled models in this folder, so that only the first launch waits for a compile. */
  public Options cacheFolder(File folder) {
    return set("cache_folder", folder.getPath());
  }

  /** "burst", the default, "balanced", "power_saver" and so on. */
  public Options performanceMode(String mode) {
    return set("performance_mode", mode);
  }

  /** The threads for each CPU part. 0, the default, is one for each core. */
  public Options threads(int count) {
    return set("threads", String.valueOf(count));
  }

  /** One of the QNN provider's own options. It overrules wavefold's. */
  public Options qnnOption(String key, String value) {
    return set("qnn." + key, value);
  }

  /** Any option that runtime_c.h lists. */
  public Options set(String key, String value) {
    values.put(key, value);
    return this;
  }

  /** Returns why the NPU cannot be used, or null. The test starts the NPU, and needs no package. */
  public String whyNoNpu() {
    try {
      Native.checkNpu(Native.encode(this));
      return null;
    } catch (NpuException error) {
      return error.getMessage();
    }
  }
}
