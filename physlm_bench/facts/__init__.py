"""What is true: fact tables and text corpora."""
