"""Messages, tasks and the variable catalogue."""
