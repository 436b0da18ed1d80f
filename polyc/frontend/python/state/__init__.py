"""What a translation keeps track of: abstract values, the draft of the body, and what is known of integers."""
