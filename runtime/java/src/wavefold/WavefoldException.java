package wavefold;

/** A wrong input or option, or a damaged file. The message names the cause and the remedy. */
public class WavefoldException extends RuntimeException {
  private static final long serialVersionUID = 1;

  WavefoldException(String message) {
    super(message);
  }
}
