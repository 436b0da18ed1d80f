"""What an export writes as text: C headers, Fortran modules and readable C."""
