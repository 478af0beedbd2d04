"""Tables in text, spreadsheet and Parquet files, and the files that predictions are written to."""
