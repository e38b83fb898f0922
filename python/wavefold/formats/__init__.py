"""The kinds of model that wavefold reads and writes."""
