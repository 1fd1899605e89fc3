"""One neutral tree ensemble, its exact values, and each library's format."""
