"""Work on whole datasets: convert, split and coverage."""
