"""Learning: classifiers, their inputs, folds, validation and the model file."""
