"""A dataset for people to read: exports, statistics and pages."""
