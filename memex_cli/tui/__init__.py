"""The terminal interface. It keeps no state of its own: all that it shows is read from the log."""
