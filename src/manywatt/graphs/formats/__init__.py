"""The graph formats. Each has `read_<format>(file, options) -> RawGraph`; some also write."""
