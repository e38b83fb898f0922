package wavefold;

import java.io.IOException;
import java.nio.ByteBuffer;

/** Gives files that lie in no folder, such as an APK's assets. */
@FunctionalInterface
public interface FileSource {
  /** The file, from the buffer's position to its limit. Only a direct buffer is not copied. */
  ByteBuffer read(String name) throws IOException;
}
