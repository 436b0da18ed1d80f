"""The public classes: thin views of the plain data below, which can also compile and draw."""
