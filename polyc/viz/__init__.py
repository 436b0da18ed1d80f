"""Pictures of programs, schedules and graphs: interactive as HTML, and still as SVG, PDF or PNG."""
