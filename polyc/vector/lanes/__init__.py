"""Running the iterations of a loop in vector lanes or in unrolled copies, under masks."""
