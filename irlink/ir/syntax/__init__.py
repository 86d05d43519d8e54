"""Text to records: tokens, types, headers and operations. Nothing here knows a module."""
