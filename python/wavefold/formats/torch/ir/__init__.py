"""The core's graph as Python objects, and the passes that edit it."""
