"""Training corpora, reference models, probing, capacity and replications."""
