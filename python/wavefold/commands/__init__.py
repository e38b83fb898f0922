"""One file for each command, written once over `Source`."""
