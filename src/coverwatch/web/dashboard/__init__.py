"""The live dashboard: pages made on the server, JSON routes and metrics."""
