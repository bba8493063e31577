"""MLflow as a view of the result files, which are the record."""
