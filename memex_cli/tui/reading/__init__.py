"""Work out what to show from the log. Nothing here draws."""
