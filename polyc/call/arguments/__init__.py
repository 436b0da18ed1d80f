"""The values of a call: bound to parameters, taken apart into operands, and copied to the heap and back."""
