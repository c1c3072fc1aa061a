"""Flink SQL jobs with the results that Apache Flink gave, and the runner that compares ours with them."""
