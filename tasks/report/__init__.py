"""Results as tables, plots and parts of pages."""
