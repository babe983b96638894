from sdc.tasks.report.findings import widest_gap

headline = widest_gap
