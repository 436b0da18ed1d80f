"""What compiled code leaves to routines that polyc does not generate."""
