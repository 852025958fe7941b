"""What the classifier relies on: annotations, concept heads and the model rulebook."""
