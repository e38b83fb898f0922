# Reads the version from the Python package, which is the one place where it is written.
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../python/wavefold/__init__.py wavefold_version
  REGEX "^__version__ = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" wavefold_version "${wavefold_version}")
