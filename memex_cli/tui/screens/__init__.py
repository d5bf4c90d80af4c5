"""Each fills the terminal or floats above another, and has its stylesheet beside it."""
