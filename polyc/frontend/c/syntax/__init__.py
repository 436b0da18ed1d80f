"""From a preprocessed file to the syntax trees, declarations and types of its regions."""
