package wavefold;

import java.io.IOException;
import java.nio.ByteBuffer;

/** Supplies files that are not in a folder, such as an APK's assets. */
@FunctionalInterface
public interface FileSource {
  /**
   * Returns the file, from the buffer's position to its limit. The contents are copied unless the
   * buffer is direct.
   */
  ByteBuffer read(String name) throws IOException;
}
