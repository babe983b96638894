"""The report stage: one page that opens from disk."""
