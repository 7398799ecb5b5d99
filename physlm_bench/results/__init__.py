"""Run folders, statistics, reports and leaderboards."""
