package wavefold;

/** The NPU is missing, does not start, or refuses a part. On the CPU, prefer the original model. */
public final class NpuException extends WavefoldException {
  private static final long serialVersionUID = 1;

  NpuException(String message) {
    super(message);
  }
}
