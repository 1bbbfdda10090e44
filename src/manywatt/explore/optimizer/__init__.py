"""The models and the acquisition function that choose the next design."""
