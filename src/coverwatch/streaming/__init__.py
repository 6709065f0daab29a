"""The engine: events in, outputs and state changes out. It has no sockets and no clock."""
