"""The paper's experiments, as declarative recipes."""
