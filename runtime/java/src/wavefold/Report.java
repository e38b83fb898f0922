package wavefold;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;

/** What ran, where, and for how long. */
public final class Report {
  /** One ONNX file. */
  public static final class Part {
    public final String file;
    /** "cpu", "npu" or "emulator". Empty until the part is loaded. */
    public final String ranOn;
    /** How many ops fell back to the CPU. */
    public final long opsOffChip;

    public final long calls;
    public final long callsToFirstOutput;
    /** The total time of this part's calls. */
    public final double microseconds;

    Part(String file, String ranOn, long opsOffChip, long calls, long first, double microseconds) {
      this.file = file;
      this.ranOn = ranOn;
      this.opsOffChip = opsOffChip;
      this.calls = calls;
      this.callsToFirstOutput = first;
      this.microseconds = microseconds;
    }

    @Override
    public String toString() {
      return String.format(
          Locale.ROOT, "%s on %s: %d calls, %.0f us", file, ranOn, calls, microseconds);
    }
  }

  final List<Part> parts = new ArrayList<>();
  final List<String> notices = new ArrayList<>();
  String fallbackReason;

  Report() {}

  public List<Part> getParts() {
    return Collections.unmodifiableList(parts);
  }

  public List<String> getNotices() {
    return Collections.unmodifiableList(notices);
  }

  /** Null, unless the CPU did the work of NPU parts. */
  public String getFallbackReason() {
    return fallbackReason;
  }

  @Override
  public String toString() {
    return parts + (fallbackReason == null ? "" : " " + fallbackReason) + " " + notices;
  }
}
