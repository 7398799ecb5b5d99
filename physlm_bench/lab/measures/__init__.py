"""What is measured of a checkpoint besides the tasks."""
