"""Values made of arrays and numbers: named tuples, records, objects, and the labelled arrays of pandas and xarray."""
